//! Opening a module when a sample first needs it.

use std::{ffi::OsStr, fs::File, os::unix::ffi::OsStrExt, path::Path};

use hashbrown::HashSet;

use super::{
    event::{Event, Sink},
    files::Files,
    unmapped_rules,
};
use crate::sampler::probe::wire::{
    Channel,
    module::{Description, MOST_WORDS},
};

/// Gives the files that processes have handed over since the last call, with their ids.
pub type Inbox<'a> = &'a dyn Fn() -> Vec<(u32, File)>;

pub struct Modules<'a> {
    channel: Channel<'a>,
    inbox: Inbox<'a>,
    files: Files,
    /// Those whose unmapped rules were read, and how many rows they take together.
    with_rows: (HashSet<u32>, usize),
    /// How many modules' rows did not fit.
    pub without_rows: u64,
}

impl<'a> Modules<'a> {
    pub fn new(channel: Channel<'a>, inbox: Inbox<'a>) -> Self {
        Self {
            channel,
            inbox,
            files: Files::default(),
            with_rows: Default::default(),
            without_rows: 0,
        }
    }

    fn empty_inbox(&mut self) {
        (self.inbox)().into_iter().for_each(|(pid, file)| self.files.receive(pid, file));
    }

    /// Notes that a process runs a module. False if there is no such module.
    pub fn use_in(&mut self, pid: u32, module: u32, sink: &mut dyn Sink) -> bool {
        self.files.is_open_for(module, pid) || self.open(pid, module, sink).is_some()
    }

    #[cold]
    fn open(&mut self, pid: u32, module: u32, sink: &mut dyn Sink) -> Option<()> {
        let entry = self.channel.modules.get(module)?;
        let bytes: Vec<u8> = entry.frames().take(MOST_WORDS).flat_map(u64::to_le_bytes).collect();
        let description = Description::read(&bytes)?;
        self.empty_inbox();
        let file = self.files.open(module, &description, pid);
        let state = self.channel.module(module);
        state.set_open(true);
        let (known, used) = &mut self.with_rows;
        if let (Ok(file), true) = (&file, known.insert(module)) {
            let rows = unmapped_rules::read(file, description.is_go);
            match self.channel.rows.publish(&state.rows, *used, &rows) {
                true => *used += rows.len(),
                false => self.without_rows += 1,
            }
        }
        let path = Path::new(OsStr::from_bytes(description.path));
        sink.take(Event::ModuleOpened { module, path, build_id: description.build_id, file });
        Some(())
    }

    /// See [`Files::review`].
    pub fn review(&mut self, is_member: impl Fn(u32) -> bool) {
        self.empty_inbox();
        self.files.review(is_member);
    }

    pub fn release(&mut self, sink: &mut dyn Sink) {
        for module in self.files.release() {
            self.channel.module(module).set_open(false);
            sink.take(Event::ModuleClosed { module });
        }
    }
}
