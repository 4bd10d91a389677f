//! Events for the time that the wall sampler has accounted for.

use super::{
    Collector,
    event::{Event, Sample, Sink},
};
use crate::wall::{Span, WallSampler};

impl Collector<'_> {
    /// Passes on every thread's time up to now, also that of waits which go on. Call after a drain.
    pub fn flush_waits(&mut self, sink: &mut dyn Sink) {
        self.pass_spans_on(WallSampler::flush, sink);
    }

    pub(super) fn pass_spans_on(
        &mut self,
        take: impl FnOnce(&WallSampler) -> Vec<Span>,
        sink: &mut dyn Sink,
    ) {
        let spans = self.wall.as_ref().map(take).unwrap_or_default();
        for Span { pid, tid, name, state, stack, time, nanos, waits, cause } in spans {
            let Some(member) = self.processes.members.get(&pid) else { continue };
            self.modules.resolve(pid, stack.frames.iter().copied(), &mut self.frames, sink);
            let sample = Sample {
                process: &member.process,
                tid,
                thread_name: name,
                time,
                nanos,
                frames: &self.frames,
                ending: stack.ending,
                labels: &stack.labels,
            };
            sink.take(Event::Span { sample, state, waits, cause });
            self.modules.trim(sink);
        }
    }
}
