//! Which code each process had mapped in each epoch, from its notes and from `/proc`.

use std::{
    collections::BTreeMap, fs, io, num::NonZeroU32, rc::Rc, sync::atomic::Ordering::Relaxed,
};

use hashbrown::HashMap;
use sigring_core::ring::record::Consumer;

use super::{maps::Maps, split_header};
use crate::sampler::probe::wire::{Control, NOTE_BYTES, Note, PID_BITS};

/// Bounds the work that addresses in no module can cause.
const REREADS_PER_ROUND: u32 = 16;
const ROUNDS_BETWEEN_PRUNINGS: u32 = 32;

#[derive(Default)]
struct Process {
    epochs: BTreeMap<u32, Rc<Maps>>,
    /// The program now running, as its first note describes it.
    start: Option<(Note, Rc<Maps>)>,
    /// At the last pruning. Every sample from before then has been read by the next one.
    newest_epoch: u32,
    was_gone: bool,
}

impl Process {
    fn learn(&mut self, epoch: u32, maps: Maps) -> Rc<Maps> {
        let updated = match self.epochs.get(&epoch) {
            Some(known) => known.updated(&maps).map_or_else(|| Rc::clone(known), Rc::new),
            None => Rc::new(maps),
        };
        self.epochs.insert(epoch, Rc::clone(&updated));
        self.was_gone = false;
        updated
    }

    /// For an epoch that nobody saw: only what was there both before and after it is certain.
    fn infer(&self, epoch: u32) -> Maps {
        let before = self.epochs.range(..epoch).next_back().map(|(_, maps)| maps);
        let after = self.epochs.range(epoch..).next().map(|(_, maps)| maps);
        let after = after.filter(|after| before.is_some_and(|before| after.has_program_of(before)));
        let pair = before.zip(after.or(self.start.as_ref().map(|(_, maps)| maps)));
        pair.map(|(before, after)| before.shared_with(after)).unwrap_or_default()
    }
}

pub struct Processes<'a> {
    control: &'a Control,
    notes: Consumer<'a>,
    buffer: Box<[u8]>,
    by_pid: HashMap<u32, Process>,
    /// Images that an exec has ended since lanes were last reclaimed.
    replaced: Vec<u32>,
    round: u32,
    rereads: u32,
    /// Whether any note has come.
    pub has_joined: bool,
    malformed: u64,
}

impl<'a> Processes<'a> {
    pub fn new(control: &'a Control, notes: Consumer<'a>) -> Self {
        let buffer = vec![0; size_of::<Note>() + NOTE_BYTES].into();
        let (by_pid, replaced) = Default::default();
        Self {
            control,
            notes,
            buffer,
            by_pid,
            replaced,
            round: 0,
            rereads: 0,
            has_joined: false,
            malformed: 0,
        }
    }

    /// Call before each drain of the samples.
    pub fn begin_round(&mut self) {
        self.rereads = 0;
        self.round = self.round.wrapping_add(1);
        if self.round.is_multiple_of(ROUNDS_BETWEEN_PRUNINGS) {
            self.prune();
        }
        self.read_notes();
    }

    fn prune(&mut self) {
        self.by_pid.retain(|pid, process| {
            if let Some((&oldest_needed, _)) =
                process.epochs.range(..process.newest_epoch).next_back()
            {
                process.epochs = process.epochs.split_off(&oldest_needed);
            }
            process.newest_epoch = process.epochs.last_key_value().map_or(0, |(epoch, _)| *epoch);
            !std::mem::replace(&mut process.was_gone, is_gone(*pid))
        });
    }

    fn read_notes(&mut self) {
        self.notes.drain(|record| {
            let len = record.copy_to(&mut self.buffer);
            let Some((note, text)) = self.buffer.get(..len).and_then(split_header::<Note>) else {
                self.malformed += 1;
                return;
            };
            self.has_joined = true;
            let process = self.by_pid.entry(pid_of(note.image)).or_default();
            let maps = process.learn(note.epoch, Maps::parse(text));
            // Lanes deliver notes in any order, so the epochs say which image is the later.
            match process.start.as_ref().map(|(start, _)| *start) {
                Some(start) if start.image == note.image && start.epoch <= note.epoch => {}
                Some(start) if start.image != note.image && start.epoch > note.epoch => {
                    self.replaced.push(note.image)
                }
                start => {
                    self.replaced.extend(
                        start.map(|start| start.image).filter(|image| *image != note.image),
                    );
                    process.start = Some((note, maps));
                }
            }
        });
    }

    /// What is known of an epoch so far.
    pub fn maps(&self, pid: u32, epoch: u32) -> Option<Rc<Maps>> {
        self.by_pid.get(&pid)?.epochs.get(&epoch).cloned()
    }

    /// The best that can be known of an epoch in which `address` was not found.
    pub fn search(&mut self, pid: u32, epoch: u32, address: u64) -> Rc<Maps> {
        let has_address = |maps: &Rc<Maps>| maps.find(address).is_some();
        self.read_notes();
        if !self.maps(pid, epoch).is_some_and(|maps| has_address(&maps))
            && self.rereads < REREADS_PER_ROUND
        {
            self.rereads += 1;
            self.reread(pid);
            // If the code has just gone, the note about it was sent first.
            self.read_notes();
        }
        self.maps(pid, epoch).unwrap_or_else(|| {
            Rc::new(self.by_pid.get(&pid).map(|process| process.infer(epoch)).unwrap_or_default())
        })
    }

    /// Reads the maps of the epoch that the process is in now.
    pub fn reread(&mut self, pid: u32) {
        let current = || self.control.process(pid).epoch.load(Relaxed);
        let epoch = current();
        let Some(maps) = read_maps(pid).filter(|_| current() == epoch) else { return };
        let process = self.by_pid.entry(pid).or_default();
        // After an exec, the epoch ends only once the new program has loaded.
        if process.start.as_ref().is_none_or(|(_, start)| maps.has_program_of(start)) {
            process.learn(epoch, maps);
        }
    }

    /// Frees the lanes of programs that were killed or replaced in the middle of a record.
    pub fn reclaim_lanes(&mut self, samples: &mut Consumer<'_>) {
        let replaced = std::mem::take(&mut self.replaced);
        // The in-process sampler writes with no owner, and outlives its collector.
        let has_ended = |image: NonZeroU32| {
            image != NonZeroU32::MAX
                && (replaced.contains(&image.get()) || is_gone(pid_of(image.get())))
        };
        // SAFETY: an image has ended once its process is dead, or has started another program.
        unsafe {
            samples.reclaim(has_ended);
            self.notes.reclaim(has_ended);
        }
    }

    pub fn damaged(&self) -> u64 {
        self.malformed + self.notes.damaged()
    }

    #[cfg(feature = "record")]
    pub fn running(&self) -> usize {
        self.by_pid.keys().filter(|pid| !is_gone(**pid)).count()
    }
}

fn pid_of(image: u32) -> u32 {
    image & ((1 << PID_BITS) - 1)
}

/// Asks a thread, because the process's own file is empty once its main thread has ended.
fn read_maps(pid: u32) -> Option<Maps> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let texts = threads.take(4).filter_map(|thread| fs::read(thread.path().join("maps")).ok());
    texts.map(|text| Maps::parse(&text)).find(|maps| !maps.is_empty())
}

/// Whether no thread of this process can run again. One that nobody has waited for is gone too.
fn is_gone(pid: u32) -> bool {
    let Ok(id @ 1..) = libc::pid_t::try_from(pid) else { return true };
    // SAFETY: signal zero is not sent.
    if unsafe { libc::kill(id, 0) } != 0 {
        return io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let mut fields = after_name.trim_ascii_start().split(|byte| *byte == b' ');
    let (state, threads) = (fields.next(), fields.nth(16));
    state == Some(b"Z") && threads == Some(b"1")
}
