//! Opening a module when a sample first needs it.

use std::{ffi::OsStr, fs::File, os::unix::ffi::OsStrExt, path::Path};

use hashbrown::HashSet;
use sigring_probe::shm::{
    Channel,
    module::{Description, MAX_WORDS},
    rows::Span,
};

use super::{
    event::{Event, Frame, Sink},
    files::Files,
    python::Interpreters,
    unmapped_rules,
};

/// Gives the files that processes have handed over since the last call, with their ids.
pub type ReceivedFiles<'a> = &'a dyn Fn() -> Vec<(u32, File)>;

pub struct Modules<'a> {
    channel: Channel<'a>,
    inbox: ReceivedFiles<'a>,
    files: Files,
    /// Those whose unmapped rules were read.
    with_rules: HashSet<u32>,
    rows_used: usize,
    /// How many modules' rows did not fit.
    pub without_rows: u64,
    /// `None` if Python's frames are not wanted.
    pub interpreters: Option<Interpreters>,
}

impl<'a> Modules<'a> {
    pub fn new(channel: Channel<'a>, inbox: ReceivedFiles<'a>) -> Self {
        Self {
            channel,
            inbox,
            files: Files::new(),
            with_rules: HashSet::new(),
            rows_used: 0,
            without_rows: 0,
            interpreters: None,
        }
    }

    pub fn empty_inbox(&mut self) {
        (self.inbox)().into_iter().for_each(|(pid, file)| self.files.receive(pid, file));
    }

    /// Notes that a process runs a module. False if there is no such module.
    fn use_in(&mut self, pid: u32, module: u32, sink: &mut dyn Sink) -> bool {
        self.files.is_open_for(module, pid) || self.open(pid, module, sink).is_some()
    }

    /// Fills `resolved` with a stack of process `pid`, once `sink` knows its modules and Python functions.
    /// A frame with an id that stands for nothing becomes unknown.
    #[inline]
    pub fn resolve(
        &mut self,
        pid: u32,
        frames: impl Iterator<Item = Frame>,
        resolved: &mut Vec<Frame>,
        sink: &mut dyn Sink,
    ) {
        let mut last_module = None;
        resolved.clear();
        resolved.extend(frames.map(|frame| match frame {
            Frame::Module { module, .. } if last_module != Some(module) => {
                if !self.use_in(pid, module, sink) {
                    return Frame::Unknown;
                }
                last_module = Some(module);
                frame
            }
            Frame::Python { function: Some(id), .. } if !self.name_python(id, sink) => {
                Frame::Unknown
            }
            _ => frame,
        }));
    }

    /// See [`Interpreters::name`].
    fn name_python(&mut self, function: u32, sink: &mut dyn Sink) -> bool {
        self.interpreters.as_mut().is_some_and(|it| it.name(&self.channel, function, sink))
    }

    #[cold]
    fn open(&mut self, pid: u32, module: u32, sink: &mut dyn Sink) -> Option<()> {
        let entry = self.channel.modules.get(module)?;
        let bytes: Vec<u8> = entry.frames().take(MAX_WORDS).flat_map(u64::to_le_bytes).collect();
        let description = Description::read(&bytes)?;
        self.empty_inbox();
        let file = self.files.open(module, &description, pid);
        let state = self.channel.module(module);
        state.set_open(true);
        let path = Path::new(OsStr::from_bytes(description.path));
        if let (Ok(file), true) = (&file, self.with_rules.insert(module)) {
            if let Some(interpreters) = &mut self.interpreters {
                interpreters.admit(&self.channel, module, (path, file), sink);
            }
            let rows = unmapped_rules::read(file, &description).into_iter();
            let rows: Vec<_> = rows.map(|(address, rule)| (address, rule.to_bits())).collect();
            self.without_rows += u64::from(!self.publish(&state.rules, &rows));
        }
        sink.take(Event::ModuleOpened { module, path, build_id: description.build_id, file });
        Some(())
    }

    /// Says whether there was room.
    pub fn publish(&mut self, span: &Span, rows: &[(u32, u64)]) -> bool {
        let fits = self.channel.rows.publish(span, self.rows_used, rows);
        self.rows_used += if fits { rows.len() } else { 0 };
        fits
    }

    /// See [`Files::review`].
    pub fn review(&mut self, is_member: impl Fn(u32) -> bool) {
        self.empty_inbox();
        self.files.review(is_member);
    }

    pub fn release(&mut self, sink: &mut dyn Sink) {
        let modules = self.files.release();
        self.close(modules, sink);
    }

    /// See [`Files::trim`].
    pub fn trim(&mut self, sink: &mut dyn Sink) {
        let modules = self.files.trim();
        self.close(modules, sink);
    }

    fn close(&self, modules: Vec<u32>, sink: &mut dyn Sink) {
        for module in modules {
            self.channel.module(module).set_open(false);
            sink.take(Event::ModuleClosed { module });
        }
    }
}
