//! What the kernel and the collector have counted, for a profile's coverage.

use std::time::Duration;

use sigring_profile::{Coverage, ThreadStates, counted};

use crate::{collector::Losses, usage::CpuTime};

/// Totals since the start.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub used: CpuTime,
    pub losses: Losses,
    /// Since the start of the profile that ends with this account.
    pub thread_states: Option<ThreadStates>,
}

type Count = fn(&Losses) -> u64;

/// A count, its noun, and the sentence in which the two replace `{}`.
type Remark = (Count, &'static str, &'static str);

/// These leave CPU time without samples.
const OBSTACLES: [Remark; 4] = [
    (
        |it| it.damaged,
        "time",
        "the shared ring was found damaged {}: the program wrote over it, so the counts may be wrong. Look for a stray write",
    ),
    (
        |it| it.threads_without_clock,
        "thread",
        "the kernel refused any clock to {}. Raise `ulimit -i`, which limits timers, or run fewer threads",
    ),
    (
        |it| it.threads_without_signal,
        "time",
        "a thread's sampling was paused {}, because the program needs SIGURG for itself, and SIGWINCH is in use by it or by its terminal. \
         If it is the terminal, run the program without one, as under `setsid`",
    ),
    (
        |it| it.sandboxed_processes,
        "process",
        "{} went unsampled under a seccomp filter, which could have killed for the sampler's system calls. \
         Turn the sandbox off, or have it return errors",
    ),
];

const REMARKS: [Remark; 4] = [
    (
        |it| it.lost_notices,
        "record",
        "a timeline may lack starts and ends of threads: their ring was full, and lost {}",
    ),
    (
        |it| it.threads_on_timer,
        "thread",
        "the kernel refused a perf event to {}, so the timer was the clock there",
    ),
    (
        |it| it.modules_without_rows,
        "module",
        "there was no room for the .debug_frame of {}, so frame pointers were followed there",
    ),
    (
        |it| it.modules_without_id,
        "time",
        "the table of modules was full {}, so some code counts as generated",
    ),
];

impl Account {
    /// Enters what has happened since `earlier`.
    pub fn enter(&self, earlier: &Self, coverage: &mut Coverage) {
        let CpuTime { user, system } = self.used.since(earlier.used);
        (coverage.user_time, coverage.system_time) = (user, system);
        let new = |count: Count| count(&self.losses).saturating_sub(count(&earlier.losses));
        let unattributed = Duration::from_nanos(new(|it| it.unattributed_system_time));
        coverage.unattributed_system_time =
            if coverage.samples_system_time { unattributed.min(system) } else { system };
        coverage.thread_states = self.thread_states;
        coverage.lost = new(|it| it.lost_samples);
        let sentence = |(count, noun, text): Remark| {
            (new(count) > 0).then(|| text.replace("{}", &counted(new(count), noun)))
        };
        coverage.remarks.extend(REMARKS.into_iter().filter_map(sentence));
        coverage.evidence.obstacles.extend(OBSTACLES.into_iter().filter_map(sentence));
    }
}
