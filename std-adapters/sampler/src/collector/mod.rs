//! The far end of the rings: it turns records into events for a sink, and knows no output. Nothing
//! that it reads there is trusted.

pub mod event;
mod files;
mod modules;
mod processes;
pub mod python;
mod spans;
mod unmapped_rules;
mod vdso;

use std::{
    mem,
    num::NonZeroU32,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sigring_core::ring::record::{Consumer, Record, RecordRingView};
use sigring_futex as futex;
use sigring_probe::{
    labels,
    shm::{
        Channel,
        record::{Header, MAX_FRAMES, kind, pid_of},
    },
    sys::{self, NANOS_PER_SECOND},
};

use super::{procfs, throttle::CpuThrottle, wall::WallSampler};
use event::{Ending, Event, Frame, Sample, Sink};
pub use files::max_held_files;
use modules::Modules;
pub use modules::ReceivedFiles;
use processes::Processes;
pub use processes::TrackedProcess;

/// No real sample stands for more.
const LONGEST_SAMPLE: u64 = 600 * NANOS_PER_SECOND;
/// Wakes the collector, long before one lane is full.
const BATCH_BYTES: usize = 64 << 10;
const BETWEEN_REVIEWS: Duration = Duration::from_millis(200);
const REVIEW_SHARE: u32 = 500;
const MAX_NOTICE_WORDS: usize = 3;

/// What has gone wrong since the start.
#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub lost_samples: u64,
    pub lost_notices: u64,
    pub damaged: u64,
    pub threads_on_timer: u64,
    pub threads_without_clock: u64,
    pub threads_without_signal: u64,
    pub sandboxed_processes: u64,
    pub unattributed_system_time: u64,
    pub modules_without_rows: u64,
    pub modules_without_id: u64,
}

pub struct Collector<'a> {
    channel: Channel<'a>,
    notices: Consumer<'a>,
    samples: Consumer<'a>,
    buffer: Box<[u8]>,
    frames: Vec<Frame>,
    labels: Vec<u64>,
    processes: Processes,
    modules: Modules<'a>,
    reviews: CpuThrottle,
    malformed: u64,
    /// Set it before the first drain, to have waiting time too.
    pub wall: Option<WallSampler>,
}

impl<'a> Collector<'a> {
    /// Claims the rings of a new channel. `cursors` will hold the read positions.
    pub fn new(channel: Channel<'a>, cursors: &'a mut Vec<u32>, inbox: ReceivedFiles<'a>) -> Self {
        let notice_lanes = channel.notices.geometry().lanes;
        cursors.resize(notice_lanes + channel.samples.geometry().lanes, 0);
        let (notice_cursors, sample_cursors) = cursors.split_at_mut(notice_lanes);
        let claim = |ring: RecordRingView<'a>, cursors| {
            ring.consumer().expect("a new ring has no consumer").with_private_cursors(cursors)
        };
        Self {
            channel,
            notices: claim(channel.notices, notice_cursors),
            samples: claim(channel.samples, sample_cursors),
            buffer: vec![
                0;
                size_of::<Header>()
                    + (MAX_FRAMES + labels::MAX_APPENDED) * size_of::<u64>()
            ]
            .into(),
            frames: Vec::new(),
            labels: Vec::new(),
            processes: Processes::default(),
            modules: Modules::new(channel, inbox),
            reviews: CpuThrottle::new(REVIEW_SHARE),
            malformed: 0,
            wall: None,
        }
    }

    /// Has samples show Python's functions, in place of the interpreter's own frames or beside them.
    pub fn read_python(&mut self, keeps_native_frames: bool) {
        self.modules.interpreters = Some(python::Interpreters::new(keeps_native_frames));
    }

    /// Sleeps until there is enough to drain, somebody asks for the collector, or `deadline`. Says
    /// whether it was one of the first two.
    pub fn sleep(&self, deadline: Instant) -> bool {
        self.sleep_for(BATCH_BYTES, deadline.saturating_duration_since(Instant::now()))
    }

    /// Like [`sleep`](Self::sleep), but the first sample ends it.
    pub fn sleep_lightly(&self, timeout: Duration) -> bool {
        self.sleep_for(1, timeout)
    }

    fn sleep_for(&self, bytes: usize, timeout: Duration) -> bool {
        let waiting = || self.samples.unread_bytes().saturating_add(self.notices.unread_bytes());
        futex::sleep(self.channel.wakeup, bytes, Some(timeout), waiting)
    }

    /// Takes in what the rings hold. `ended` are processes that were found gone before this call,
    /// each with the last time at which it was there.
    pub fn drain(&mut self, ended: &[(u32, u64)], sink: &mut dyn Sink) {
        let began = sys::now();
        let has_reviewed = self.reviews.run(|| {
            self.modules.review(|pid| self.processes.members.contains_key(&pid));
            BETWEEN_REVIEWS
        });
        self.drain_notices(sink);
        self.drain_samples(sink);
        self.reclaim_lanes();
        self.pass_spans_on(|wall| wall.take_spans(began, ended), sink);
        ended.iter().for_each(|(pid, alive_at)| self.processes.end(*pid, *alive_at, sink));
        if has_reviewed {
            self.modules.release(sink);
        }
        self.modules.empty_inbox();
        self.modules.trim(sink);
    }

    fn drain_notices(&mut self, sink: &mut dyn Sink) {
        let mut headers = Vec::new();
        self.notices.drain(|record| match read(&record, &mut self.buffer) {
            Some((header, words)) if words.len() <= MAX_NOTICE_WORDS => {
                headers
                    .push((header, Vec::from_iter(words.iter().copied().map(u64::from_ne_bytes))));
            }
            _ => self.malformed += 1,
        });
        // Lanes deliver them in any order.
        headers.sort_by_key(|(header, _)| header.time);
        for (header, words) in &headers {
            if !self.processes.take_notice(header, sink) {
                self.malformed += 1;
            } else if let Some(wall) = &self.wall {
                wall.take_notice(&self.processes.writer_of(header, sink).process, header, words);
            }
        }
        self.wall.iter_mut().for_each(|wall| wall.find_threads(!headers.is_empty()));
    }

    fn drain_samples(&mut self, sink: &mut dyn Sink) {
        self.samples.drain(|record| {
            let sample = read(&record, &mut self.buffer)
                .and_then(|(header, words)| Some((header, labels::split(words)?)));
            let sample = sample.filter(|(header, [words, _])| {
                header.kind == kind::SAMPLE && header.nanos <= LONGEST_SAMPLE && !words.is_empty()
            });
            let ending = sample.and_then(|(header, _)| Ending::from_number(header.detail));
            let Some(((header, [words, labels]), ending)) = sample.zip(ending) else {
                self.malformed += 1;
                return;
            };
            let member = self.processes.writer_of(&header, sink);
            member.sampled += header.nanos;

            let frames = words.iter().map(|word| Frame::from_word(u64::from_ne_bytes(*word)));
            self.modules.resolve(member.process.pid, frames, &mut self.frames, sink);
            self.labels.clear();
            self.labels.extend(labels.iter().copied().map(u64::from_ne_bytes));
            let Header { tid, time, nanos, name: thread_name, .. } = header;
            let (process, frames) = (&member.process, &self.frames[..]);
            let sample = Sample {
                process,
                tid,
                thread_name,
                time,
                nanos,
                frames,
                ending,
                labels: &self.labels,
            };
            self.wall.iter().for_each(|wall| wall.see_sample(&sample));
            sink.take(Event::Sample(sample));
            self.modules.trim(sink);
        });
    }

    /// Frees the lanes of programs that were killed or replaced in the middle of a record.
    fn reclaim_lanes(&mut self) {
        let replaced = mem::take(&mut self.processes.replaced);
        // The in-process sampler writes with no owner, and outlives its collector.
        let has_ended = |image: NonZeroU32| {
            image != NonZeroU32::MAX
                && (replaced.contains(&image.get()) || procfs::is_gone(pid_of(image.get())))
        };
        // SAFETY: an image has ended once its process is dead, or has started another program.
        unsafe {
            self.samples.reclaim(has_ended);
            self.notices.reclaim(has_ended);
        }
    }

    /// Tells handlers which targets each address of a module is in, and says whether there was room.
    pub fn publish_targets(&mut self, module: u32, rows: &[(u32, u64)]) -> bool {
        self.modules.publish(&self.channel.module(module).targets, rows)
    }

    /// The processes that have joined and not ended.
    pub fn members(&self) -> &hashbrown::HashMap<u32, TrackedProcess> {
        &self.processes.members
    }

    pub fn has_any_joined(&self) -> bool {
        self.processes.has_joined
    }

    pub fn losses(&self) -> Losses {
        let Channel { control, samples, notices, modules, .. } = self.channel;
        Losses {
            lost_samples: samples.dropped(),
            lost_notices: notices.dropped(),
            damaged: self.malformed + self.samples.damaged() + self.notices.damaged(),
            threads_on_timer: control.threads_on_timer.load(Relaxed).into(),
            threads_without_clock: control.threads_without_clock.load(Relaxed).into(),
            threads_without_signal: control.threads_without_signal.load(Relaxed).into(),
            sandboxed_processes: control.sandboxed_processes.load(Relaxed).into(),
            unattributed_system_time: control.unattributed_system_time.load(Relaxed),
            modules_without_rows: self.modules.without_rows,
            modules_without_id: modules.dropped(),
        }
    }
}

/// A copy of a record's header, and of the words after it.
fn read<'b>(record: &Record<'_>, buffer: &'b mut [u8]) -> Option<(Header, &'b [[u8; 8]])> {
    let len = record.copy_to(buffer);
    let (header, rest) = buffer.get(..len)?.split_at_checked(size_of::<Header>())?;
    // SAFETY: `header` is long enough, and any bytes are a valid `Header`.
    Some((unsafe { header.as_ptr().cast::<Header>().read_unaligned() }, rest.as_chunks().0))
}
