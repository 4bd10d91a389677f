//! Events for the time that the wall sampler has accounted for.

use super::{
    Collector,
    event::{Event, Frame, Sample, Sink},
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
            self.frames.clear();
            self.frames.extend(stack.frames.iter().map(|frame| match *frame {
                Frame::Module { module, .. } if !self.modules.use_in(pid, module, sink) => {
                    Frame::Unknown
                }
                Frame::Python { function: Some(id), .. } if !self.modules.name_python(id, sink) => {
                    Frame::Unknown
                }
                frame => frame,
            }));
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
