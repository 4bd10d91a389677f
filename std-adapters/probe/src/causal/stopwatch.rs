//! Splitting a thread's time into time on a core and off it, with few system calls.

use core::mem;

use super::{Host, Switches};

/// From this length on, the thread may have been off its core, and the CPU clock is worth reading.
pub const LONG: u64 = 50_000;
/// The same inside a call that may block.
const LONG_CALL: u64 = 4_000;
/// From this length on, being preempted or held up by the host is worth noting.
pub const LONG_ABSENCE: u64 = 200_000;

/// Why a thread was off its core.
#[derive(Clone, Copy)]
pub enum Absence {
    Blocked,
    Preempted,
    /// The kernel did not switch, so a virtual machine's host took the time.
    Stolen,
}

#[derive(Clone, Copy, Default)]
pub struct Lap {
    pub busy: u64,
    pub absent: u64,
}

/// The clock, and about the thread's CPU time and switches, when the lap began.
pub struct Stopwatch {
    began: u64,
    cpu: u64,
    switches: Switches,
}

impl Stopwatch {
    pub fn start(host: &impl Host) -> Self {
        Self { began: host.now(), cpu: host.cpu_time(), switches: host.switches() }
    }

    /// When the last lap or pause ended.
    pub fn began(&self) -> u64 {
        self.began
    }

    #[inline]
    fn split(&mut self, host: &impl Host, shortest: u64) -> Lap {
        let ended = host.now();
        let wall = ended.saturating_sub(mem::replace(&mut self.began, ended));
        if wall < shortest {
            self.cpu += wall;
            return Lap { busy: wall, absent: 0 };
        }
        let cpu = host.cpu_time();
        // A forked child's clock starts again.
        let used = cpu.checked_sub(mem::replace(&mut self.cpu, cpu));
        let busy = used.map_or(wall, |used| used.min(wall));
        Lap { busy, absent: wall - busy }
    }

    /// Ends a lap in the program's own code.
    #[inline]
    pub fn lap(&mut self, host: &impl Host) -> (Lap, Option<Absence>) {
        let lap = self.split(host, LONG);
        if lap.absent < LONG {
            return (lap, None);
        }
        let now = host.switches();
        let before = mem::replace(&mut self.switches, now);
        // A forked child counts from zero again.
        let absence = if now.voluntary != before.voluntary {
            Some(Absence::Blocked)
        } else if lap.absent < LONG_ABSENCE {
            None
        } else if now.forced != before.forced {
            Some(Absence::Preempted)
        } else {
            Some(Absence::Stolen)
        };
        (lap, absence)
    }

    /// Ends a lap in a call that explains any absence.
    #[inline]
    pub fn lap_in_call(&mut self, host: &impl Host) -> Lap {
        let lap = self.split(host, LONG_CALL);
        if lap.absent >= LONG_CALL {
            self.switches = host.switches();
        }
        lap
    }

    /// Leaves `pause` out of the lap, and returns how long it took.
    pub fn leave_out(&mut self, host: &impl Host, is_long: bool, pause: impl FnOnce()) -> u64 {
        let (start, before) = (host.now(), is_long.then(|| (host.cpu_time(), host.switches())));
        pause();
        // Only the pause's own part is taken out: the lap may have had a wait before it.
        let used = before.map(|(cpu, earlier)| {
            let later = host.switches();
            self.switches.voluntary += later.voluntary - earlier.voluntary;
            self.switches.forced += later.forced - earlier.forced;
            host.cpu_time().saturating_sub(cpu)
        });
        let paused = host.now().saturating_sub(start);
        self.cpu += used.unwrap_or(paused.min(LONG));
        self.began += paused;
        paused
    }
}
