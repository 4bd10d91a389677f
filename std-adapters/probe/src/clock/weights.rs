//! How much CPU time each of a thread's samples stands for. It is only arithmetic on [`CpuTimes`].

use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

use super::Settings;

/// Short system calls add up to a tick, on average, before one is hit, and to so many more once in a
/// thousand times.
const UNLUCKY_TICKS: u64 = 6;

/// The kernel's accounts of one thread, in nanoseconds.
pub trait CpuTimes {
    fn exact(&self) -> u64;
    /// A tick's length for each scheduler tick that found the thread in user mode.
    fn user(&self) -> u64;
    /// The same for every tick that found it running.
    fn user_and_system(&self) -> u64;
    /// How often it has gone to sleep.
    fn sleeps(&self) -> u64;
}

/// Which time a thread's CPU timer takes samples of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerRole {
    AllTime,
    /// A perf event has the user time.
    SystemTime,
    /// It must not fire in the kernel.
    UserTime,
    /// Both of those: it only keeps the accounts.
    Nothing,
}

/// What one signal of the timer's stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charge {
    /// `None` if it needs no sample.
    pub sample: Option<u64>,
    /// System time that can have no sample.
    pub unattributed: u64,
}

/// The nanoseconds by which a process's short threads were charged too little, or too much.
///
/// A thread shorter than a tick meets one by chance, and on a busy machine less often than its time
/// deserves. The first samples of the threads after it make up the difference.
#[derive(Default)]
pub struct WeightCarry(AtomicI64);

impl WeightCarry {
    /// Changes `nanos` by as much of the carry as one sample can bear.
    fn add_to(&self, nanos: u64) -> u64 {
        let part = self.0.load(Relaxed).clamp(-(nanos as i64) / 2, 4 * nanos as i64);
        self.0.fetch_sub(part, Relaxed);
        nanos.saturating_add_signed(part)
    }
}

/// After `reset`, only the thread's own handler changes it, so the atomics order nothing.
#[cfg_attr(test, derive(Default))]
pub struct Weights {
    /// The CPU time up to which samples have been charged.
    charged: AtomicU64,
    /// What that was at the timer's last signal.
    charged_before: AtomicU64,
    /// How many perf signals to pass over. They also count time that a host or an interrupt took.
    surplus: AtomicU64,
    /// The CPU time at the start, plus what the timer's samples have stood for.
    credited: AtomicU64,
    /// The user and the system time at the timer's last signal.
    user: AtomicU64,
    system: AtomicU64,
    /// How often the thread had slept, when that was last asked.
    sleeps: AtomicU64,
    timer_has_charged: AtomicBool,
}

impl Weights {
    /// Returns the thread's CPU time.
    pub fn reset(&self, times: &impl CpuTimes) -> u64 {
        let (now, user) = (times.exact(), times.user());
        for time in [&self.charged, &self.charged_before, &self.credited] {
            time.store(now, Relaxed);
        }
        self.surplus.store(0, Relaxed);
        self.sleeps.store(0, Relaxed);
        self.timer_has_charged.store(false, Relaxed);
        self.user.store(user, Relaxed);
        self.system.store(times.user_and_system().saturating_sub(user), Relaxed);
        now
    }

    /// The weight of a perf event's signal.
    #[inline]
    pub fn charge_period(&self, settings: &Settings) -> Option<u64> {
        if let Some(surplus) = self.surplus.load(Relaxed).checked_sub(1) {
            self.surplus.store(surplus, Relaxed);
            return None;
        }
        self.charged.store(self.charged.load(Relaxed) + settings.period, Relaxed);
        Some(settings.period)
    }

    /// Keeps time that the sampler itself took out of the samples to come.
    pub fn discount(&self, nanos: u64, settings: &Settings) {
        self.charged.fetch_add(nanos, Relaxed);
        // The perf signals of that time have merged into one, which is pending.
        self.surplus.fetch_add(u64::from(nanos >= settings.period), Relaxed);
    }

    /// `is_after_call` if the signal came as a system call returned.
    pub fn charge_timer(
        &self,
        role: TimerRole,
        is_after_call: bool,
        times: &impl CpuTimes,
        settings: &Settings,
        carry: &WeightCarry,
    ) -> Charge {
        let (user, now) = (times.user(), times.exact());
        let in_user = user.saturating_sub(self.user.swap(user, Relaxed));
        let in_kernel = || {
            let system = times.user_and_system().saturating_sub(user);
            system.saturating_sub(self.system.swap(system, Relaxed))
        };
        self.count_surplus(now, settings);
        if self.was_blocked(in_user, role, settings) {
            // Where that time went is unknown, so it is left missing, and not charged to the call
            // that opened the signal.
            self.charged.store(now, Relaxed);
            return Charge::default();
        }
        let sample = match role {
            TimerRole::AllTime => Some(self.charge_all(
                now,
                (in_user, in_kernel),
                is_after_call,
                times,
                settings,
                carry,
            )),
            TimerRole::SystemTime => match in_kernel() {
                // A fault or an interrupt is not charged with the time of going to sleep.
                ticks @ 1.. if !is_after_call && self.has_slept(times) => {
                    let owed = now.saturating_sub(self.charged.load(Relaxed)).min(ticks);
                    self.charged.fetch_add(owed, Relaxed);
                    (owed > 0).then_some(owed)
                }
                ticks => self.charge_system(now, ticks, settings),
            },
            TimerRole::UserTime | TimerRole::Nothing => {
                let sample = (role == TimerRole::UserTime).then(|| in_user.max(settings.period));
                return Charge { sample, unattributed: in_kernel() };
            }
        };
        self.credited.fetch_add(sample.unwrap_or(0), Relaxed);
        Charge { sample, unattributed: 0 }
    }

    /// Since this was last asked.
    fn has_slept(&self, times: &impl CpuTimes) -> bool {
        let sleeps = times.sleeps();
        self.sleeps.swap(sleeps, Relaxed) != sleeps
    }

    fn count_surplus(&self, now: u64, settings: &Settings) {
        // A first signal that comes early is rightly up to a period ahead.
        let ahead = self.charged.load(Relaxed).saturating_sub(now + settings.period);
        self.surplus.store(ahead / settings.period, Relaxed);
    }

    /// Whether more user time has passed since the timer's last signal than an open one allows.
    fn was_blocked(&self, in_user: u64, role: TimerRole, settings: &Settings) -> bool {
        let mut slack = 4 * settings.tick;
        if role == TimerRole::SystemTime {
            // Here every tick sends one, and an open signal would have let perf's through too.
            let charged = self.charged.load(Relaxed);
            let between = charged.saturating_sub(self.charged_before.swap(charged, Relaxed));
            slack = slack.min(2 * settings.tick + between);
        }
        in_user > settings.period + slack
    }

    /// The weight comes from the exact clock, which keeps the total right when signals merge.
    fn charge_all(
        &self,
        now: u64,
        (in_user, in_kernel): (u64, impl FnOnce() -> u64),
        is_after_call: bool,
        times: &impl CpuTimes,
        settings: &Settings,
        carry: &WeightCarry,
    ) -> u64 {
        let owed = now.saturating_sub(self.charged.fetch_max(now, Relaxed));
        if !self.timer_has_charged.swap(true, Relaxed) {
            // The first sample also stands for the time after the thread's last one.
            return carry.add_to(owed.max(settings.tick).max(settings.period));
        }
        let explained = in_user + in_user / 8;
        if owed <= explained {
            return owed;
        }
        let in_kernel = in_kernel();
        let (weight, most_left) = match (in_user > 0, in_kernel > 0, self.has_slept(times)) {
            // Going to sleep and waking run mostly with interrupts off, where no tick finds the thread.
            // So its user code gets little more than its ticks. The rest waits for a tick in a
            // system call, or goes missing.
            (true, false, true) => (explained, UNLUCKY_TICKS * settings.tick),
            (_, true, true) if !is_after_call => {
                ((explained + in_kernel).min(owed), UNLUCKY_TICKS * settings.tick)
            }
            // A long call's signal comes late, when it returns. The call has the user time since the
            // last tick, so the next sample gets as much of the call's.
            (false, true, false) => {
                (in_kernel.clamp(owed.saturating_sub(settings.tick), owed), settings.tick)
            }
            _ => return owed,
        };
        self.charged.fetch_sub((owed - weight).min(most_left), Relaxed);
        weight
    }

    /// `None` if no tick has landed in the kernel. Otherwise it drops what is uncharged beyond what
    /// such ticks can explain: that is from perf signals that merged, elsewhere.
    fn charge_system(&self, now: u64, in_kernel: u64, settings: &Settings) -> Option<u64> {
        (in_kernel > 0).then_some(())?;
        let explained = in_kernel + settings.period + UNLUCKY_TICKS * settings.tick;
        let mut owed = now.saturating_sub(self.charged.load(Relaxed)).min(explained);
        if !self.timer_has_charged.swap(true, Relaxed) {
            // The first sample also stands for the time after the thread's last one.
            owed = owed.max(settings.tick);
        } else if owed < settings.period / 2 {
            return None;
        }
        self.charged.store(now, Relaxed);
        Some(owed)
    }

    /// For a thread that ends, and whose timer had all of its time.
    pub fn settle(&self, times: &impl CpuTimes, settings: &Settings, carry: &WeightCarry) {
        let now = times.exact();
        // What a long thread leaves unsampled is unlike the start of the next one.
        if now < 2 * settings.tick.max(settings.period) {
            carry.0.fetch_add(now as i64 - self.credited.load(Relaxed) as i64, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests;
