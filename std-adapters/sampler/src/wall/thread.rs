//! One thread's time, as looks from outside and its own samples divide it.

use std::{collections::VecDeque, mem, sync::Arc};

use sigring_probe::{schedstat::SchedStat, sys};

use super::{
    Span, Stack,
    exit::Exit,
    ledger::{Ledger, Reading, Switches},
    name::ThreadName,
    observer::{Observation, Observer},
    recent::RecentWaits,
    schedule::WaitStats,
    shortfall::Cause,
    task::Task,
    walker::{Hints, Outcome},
};
use crate::collector::event::{Sample, ThreadState};

/// So much time waiting for a core is worth asking the kernel why.
const WORTH_SPLITTING: u64 = 500_000;
/// The most CPU time that one sleep is taken to hide from the clocks, which cannot fire while the kernel
/// switches threads.
const MAX_CPU_PER_SLEEP: u64 = 20_000;
/// A shorter wait must give its end to the next, as the last gave its own, or it would gain by being seen.
const LONG_WAIT: u64 = 64_000_000;
/// Looks miss blocked time of so many mean gaps in a row once in 20,000 times.
const MAX_GAPS_BY_CHANCE: u64 = 10;
/// For a thread that takes no samples.
const MAX_PREEMPTIONS: usize = 256;

/// A wait that a look has found.
struct Wait {
    stack: Arc<Stack>,
    /// Of its frames.
    hash: u64,
    /// Why it has no stack.
    cause: Option<Cause>,
    found_at: u64,
    /// It has been charged up to the first time, and went on at least until the second.
    charged_to: u64,
    seen_at: u64,
    is_over: bool,
}

pub struct Thread {
    /// It keeps no file open, unlike the observer's.
    pub task: Task,
    /// Its id in its own namespace.
    local_tid: u32,
    name: ThreadName,
    ledger: Ledger,
    /// `None` during a look.
    pub observer: Option<Observer>,
    /// Whether it has started another program since a look last began.
    has_execed: bool,
    /// The last one.
    wait: Option<Wait>,
    recent: RecentWaits,
    /// How many looks have found no wait, and since when.
    misses: (u64, u64),
    /// A moving average over the looks.
    blocked_share: f32,
    /// The same of the time between its turns on a core, and the reading at which that was last taken.
    usual_wait: (u64, Reading),
    /// The CPU time that its samples stand for, and what was charged for lack of them.
    sampled: u64,
    /// How often it had got a core at the last flush.
    flushed_slices: u64,
    last_sample: Option<Arc<Stack>>,
    /// Times and lengths that wait for the stack of the next sample.
    preemptions: VecDeque<(u64, u64)>,
    pub exit: Exit,
}

impl Thread {
    /// `first` is its birth, or the start of the sampling if that was later.
    pub fn new(
        task: Task,
        local_tid: u32,
        name: [u8; 16],
        first: Reading,
        switches: Switches,
    ) -> Self {
        Self {
            task: Task::new(task.pid, task.tid),
            local_tid,
            name: ThreadName::new(name, sys::now()),
            ledger: Ledger::new(first, switches),
            observer: Some(Observer::new(task, local_tid)),
            has_execed: false,
            wait: None,
            recent: RecentWaits::default(),
            misses: (0, first.time),
            blocked_share: 1.0,
            usual_wait: (0, first),
            sampled: 0,
            flushed_slices: first.stat.slices,
            last_sample: None,
            preemptions: VecDeque::new(),
            exit: Exit::default(),
        }
    }

    fn present_wait(&self) -> Option<&Wait> {
        self.wait.as_ref().filter(|it| !it.is_over)
    }

    pub fn wait_stats(&self) -> WaitStats {
        WaitStats {
            age: self.ledger.age(),
            present_wait: self
                .present_wait()
                .map_or((0, 0), |it| (it.seen_at - it.found_at, it.hash)),
            usual_wait: self.usual_wait.0,
            blocked_share: self.blocked_share,
        }
    }

    /// It falls at once, and rises slowly.
    fn update_usual_wait(&mut self, now: Reading) {
        let (usual, before) = self.usual_wait;
        let off_core =
            now.time.saturating_sub(before.time + now.stat.run.saturating_sub(before.stat.run));
        let slices = now.stat.slices.saturating_sub(before.stat.slices);
        if let Some(wait) = off_core.checked_div(slices) {
            self.usual_wait =
                (if slices > 2 { wait.min(usual) } else { usual } * 3 / 4 + wait / 4, now);
        }
    }

    /// Lends its observer, with the argument for [`Observer::look`].
    pub fn begin_look(&mut self) -> Option<(Observer, Option<Reading>)> {
        let mut observer = self.observer.take()?;
        if mem::take(&mut self.has_execed) {
            observer.hints = Hints::default();
        }
        Some((observer, self.present_wait().map(|_| self.ledger.last)))
    }

    pub fn record(&mut self, observation: Observation, out: &mut Vec<Span>) {
        let is_blocked = !matches!(observation, Observation::Running(_));
        let is_over = matches!(observation, Observation::Blocked(_, Outcome::Moved(_)));
        let (now, found) = match observation {
            Observation::Unreadable { gone_at } => return self.exit.gone_at = gone_at,
            Observation::Zombie(now) => {
                return (self.exit.zombie, self.exit.gone_at) = (Some(now.stat), Some(now.time));
            }
            Observation::SameWait(now, stack) => return self.extend_wait(now, stack),
            Observation::Running(now) => (now, None),
            Observation::Hidden(now, error) => {
                (now, Some((Arc::new(Stack::unknown()), Some(Cause::Hidden(error)))))
            }
            Observation::Blocked(now, Outcome::Walked(stack)) => {
                (now, Some((self.recent.add(stack), None)))
            }
            Observation::Blocked(now, Outcome::Refused(stack, error)) => {
                (now, Some((Arc::new(stack), Some(Cause::Unreadable(error)))))
            }
            Observation::Blocked(now, Outcome::Moved(stack)) => {
                (now, self.recent.recognize(&stack).map(|stack| (stack, None)))
            }
        };
        self.blocked_share += (f32::from(is_blocked) - self.blocked_share) / 16.0;
        // With one turn on a core since, it cannot have been in another wait.
        let is_next_turn = !is_blocked && now.stat.slices == self.ledger.last.stat.slices + 1;
        let is_long = self.wait_stats().present_wait.0 >= LONG_WAIT;
        self.wait
            .iter_mut()
            .filter(|_| is_next_turn && is_long)
            .for_each(|it| it.seen_at = now.time);
        self.ledger.advance(now, is_blocked);
        self.name.renew(&self.task, now.time, self.ledger.age(), true);
        self.end_wait(out);
        if self.ledger.unsplit_delay() >= WORTH_SPLITTING {
            self.charge_delay(out);
        }
        if let Some((stack, cause)) = found {
            self.update_usual_wait(now);
            let time = now.time;
            let hash =
                stack.frames.iter().fold(0, |hash: u64, it| hash.rotate_left(7) ^ it.to_word());
            self.wait = Some(Wait {
                stack,
                hash,
                cause,
                found_at: time,
                charged_to: time,
                seen_at: time,
                is_over,
            });
            self.charge_rest(1, out);
        } else {
            self.misses.0 += 1;
        }
    }

    /// `stack` is from a second walk.
    fn extend_wait(&mut self, now: Reading, stack: Option<Stack>) {
        let Some(wait) = &mut self.wait else { return };
        if let Some(stack) = stack {
            (wait.stack, wait.cause) = (Arc::new(stack), None);
        }
        (wait.seen_at, self.misses) = (now.time, (0, now.time));
        self.ledger.advance(now, true);
        self.name.renew(&self.task, now.time, self.ledger.age(), false);
    }

    fn span(&self, state: ThreadState, stack: Option<&Arc<Stack>>, time: u64, nanos: u64) -> Span {
        let stack = stack.map_or_else(|| Arc::new(Stack::unknown()), Arc::clone);
        let (pid, tid, name) = (self.task.pid, self.local_tid, self.name.bytes);
        Span { pid, tid, name, state, stack, time, nanos, waits: 0, cause: None }
    }

    fn blocked_span(&self, time: u64, nanos: u64) -> Span {
        let cause = self.wait.as_ref().map_or(Some(Cause::Unseen), |it| it.cause);
        let stack = self.wait.as_ref().map(|it| &it.stack);
        Span { cause, ..self.span(ThreadState::Blocked, stack, time, nanos) }
    }

    /// Charges the present wait as far as it has been seen.
    fn charge_wait(&mut self, out: &mut Vec<Span>) {
        let Some(wait) = self.wait.as_mut().filter(|it| it.seen_at > it.charged_to) else { return };
        // It may have been woken, and have waited for a core, while it seemed to rest.
        let nanos = self.ledger.take_blocked(wait.seen_at - wait.charged_to);
        let end = wait.charged_to + nanos;
        wait.charged_to = wait.seen_at;
        out.push(self.blocked_span(end, nanos));
    }

    fn end_wait(&mut self, out: &mut Vec<Span>) {
        self.charge_wait(out);
        self.wait.iter_mut().for_each(|wait| wait.is_over = true);
    }

    /// Charges the last wait with the blocked time that no look has seen.
    fn charge_rest(&mut self, waits: u64, out: &mut Vec<Span>) {
        let ((mut blocked, stolen), now) = (self.ledger.take_rest(), self.ledger.last.time);
        let (misses, since) = mem::replace(&mut self.misses, (0, now));
        let gap = now.saturating_sub(since) / (misses + 1);
        if misses > 0 && blocked > MAX_GAPS_BY_CHANCE * gap {
            // Those waits were shorter than a look, so they were most likely not this one.
            let unseen = self.span(ThreadState::Blocked, None, now - gap, blocked - gap);
            out.push(Span { cause: Some(Cause::Unseen), ..unseen });
            blocked = gap;
        }
        out.push(Span { waits, ..self.blocked_span(self.ledger.last.time, blocked) });
        self.note_preemption(stolen, out);
    }

    fn charge_delay(&mut self, out: &mut Vec<Span>) {
        let mut delay = self.ledger.take_delay(self.task.switches());
        match &self.wait {
            Some(Wait { stack, .. }) => {
                out.push(self.span(
                    ThreadState::Runnable,
                    Some(stack),
                    self.ledger.last.time,
                    delay.woken,
                ));
            }
            None => delay.preempted += delay.woken,
        }
        self.note_preemption(delay.preempted, out);
    }

    fn note_preemption(&mut self, nanos: u64, out: &mut Vec<Span>) {
        self.preemptions.extend((nanos > 0).then_some((self.ledger.last.time, nanos)));
        if self.preemptions.len() > MAX_PREEMPTIONS {
            self.charge_preemptions(u64::MAX, out);
        }
    }

    fn charge_preemptions(&mut self, until: u64, out: &mut Vec<Span>) {
        while let Some((time, nanos)) = self.preemptions.pop_front_if(|(time, _)| *time <= until) {
            out.push(self.span(ThreadState::Runnable, self.last_sample.as_ref(), time, nanos));
        }
    }

    pub fn see_sample(&mut self, sample: &Sample<'_>, out: &mut Vec<Span>) {
        let (frames, labels) = (sample.frames.into(), sample.labels.into());
        self.last_sample = Some(Arc::new(Stack { frames, ending: sample.ending, labels }));
        self.sampled += sample.nanos;
        if sample.time > self.name.read_at {
            self.name.set(sample.thread_name, sample.time);
        }
        self.charge_preemptions(sample.time, out);
    }

    /// `report` is its name and its statistics, if the notice is its own.
    pub fn note_end(&mut self, time: u64, report: Option<([u8; 16], SchedStat)>) {
        if let Some((name, stat)) = report
            && self.exit.accept(&self.ledger.first, Reading { time, stat })
        {
            self.name.set(name, time);
        } else if self.task.is_gone() {
            self.exit.notice(time);
        }
    }

    pub fn note_exec(&mut self, name: [u8; 16], time: u64) {
        self.name.set(name, time);
        self.has_execed = true;
    }

    /// Charges all its time up to the last look. `excess` is what samples of threads that have ended stood
    /// for beyond their CPU time, as a short thread's one sample does for others that had none.
    pub fn flush(&mut self, excess: &mut u64, out: &mut Vec<Span>) {
        self.charge_wait(out);
        if self.ledger.unsplit_delay() > 0 || self.present_wait().is_none() {
            self.charge_delay(out);
        }
        self.charge_rest(0, out);
        self.charge_preemptions(u64::MAX, out);
        let unsampled = self.ledger.run().saturating_sub(self.sampled);
        let made_up = unsampled.min(*excess);
        (self.sampled, *excess) = (self.sampled + unsampled, *excess - made_up);
        let (time, mut rest) = (self.ledger.last.time, unsampled - made_up);
        let slices = self.ledger.last.stat.slices;
        let switches = slices.saturating_sub(mem::replace(&mut self.flushed_slices, slices));
        for (stack, nanos) in
            self.recent.divide(rest.min(switches.saturating_mul(MAX_CPU_PER_SLEEP)))
        {
            out.push(self.span(ThreadState::Unsampled, Some(&stack), time, nanos));
            rest -= nanos;
        }
        out.push(self.span(ThreadState::Unsampled, None, time, rest));
    }

    /// Charges the rest of its life. `process_end` is the last time at which its process was seen, if
    /// that has ended.
    pub fn finish(mut self, process_end: Option<u64>, excess: &mut u64, out: &mut Vec<Span>) {
        let last = self.ledger.last;
        let (end, final_reading) = self.exit.estimate(last.time, process_end);
        match (final_reading, self.wait.as_mut().filter(|it| !it.is_over)) {
            (Some(reading), _) => self.ledger.advance(reading, false),
            (None, Some(wait)) => {
                wait.seen_at = end;
                self.ledger.advance(Reading { time: end, ..last }, true);
            }
            (None, None) => {
                let stat = SchedStat { run: last.stat.run + (end - last.time), ..last.stat };
                self.ledger.advance(Reading { time: end, stat }, false);
            }
        }
        self.flush(excess, out);
        *excess += self.sampled - self.ledger.run();
    }
}
