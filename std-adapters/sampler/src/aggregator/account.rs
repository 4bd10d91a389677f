//! What the kernel and the collector have counted, for a profile's coverage.

use std::time::Duration;

use sigring_profile::{Coverage, ThreadStates};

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

const REMARKS: [(Count, &str); 8] = [
    (
        |it| it.damaged,
        "times the shared ring was found damaged: the program wrote over it, so samples are missing and the counts may be wrong",
    ),
    (
        |it| it.lost_notices,
        "starts and ends of threads found their ring full, so a timeline may lack them",
    ),
    (|it| it.threads_on_timer, "of the threads were refused a perf event, and used the timer"),
    (|it| it.threads_without_clock, "of the threads were refused any clock, and went unsampled"),
    (
        |it| it.threads_without_signal,
        "times a thread's sampling was paused, because the program needs SIGURG for itself, and SIGWINCH is in use by it or by its terminal",
    ),
    (
        |it| it.sandboxed_processes,
        "of the processes went unsampled under a seccomp filter, which could have killed them for the sampler's system calls",
    ),
    (
        |it| it.modules_without_rows,
        "modules' .debug_frame found no room, so their stacks go by frame pointers",
    ),
    (
        |it| it.modules_without_id,
        "times the table of modules was full, so their code counts as generated",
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
        let remarks = REMARKS.into_iter().filter(|(count, _)| new(*count) > 0);
        coverage.remarks.extend(remarks.map(|(count, what)| format!("{} {what}", new(count))));
    }
}
