//! What one thread owes, and the limits on what it can make the others owe.
//!
//! In a phase with the speed-up *s*, neither what a thread earns nor what it forecasts goes beyond *s*
//! times the phase's length, and making up for lost time adds at most a quarter of that length.

use core::{mem, sync::atomic::Ordering::Relaxed};

use sigring_core::delay::{Experiment, LocalDelay};

use super::forecast::Published;
use crate::shm::causal::Causal;

/// A smaller forecast is not worth a write to shared memory.
const SMALLEST_FORECAST: u64 = 10_000;
/// Lost time is made up for up to this part of a phase, and this much at its start. A pause that is too
/// long makes the other threads pause, so with no limit crowded threads would keep each other pausing.
const MAKE_UP: (u64, u64) = (4, 5_000_000);
/// Delay comes in lumps, so this much of a hidden wait or a spin is set against later debts.
const MAX_KEPT_HIDDEN: u64 = 6_000_000;

pub struct Debt<'a> {
    causal: &'a Causal,
    pub delay: LocalDelay,
    /// What the thread expects to earn in this stretch.
    expected: u64,
    published: Option<Published>,
    /// Time in which the thread may have been waiting for another, and the phase that it is from.
    hidden_waits: u64,
    spins: u64,
    phase: u32,
}

impl<'a> Debt<'a> {
    pub fn new(causal: &'a Causal, delay: LocalDelay) -> Self {
        Self { causal, delay, expected: 0, published: None, hidden_waits: 0, spins: 0, phase: 0 }
    }

    /// For time in the target that has just ended.
    pub fn earn(&mut self, experiment: Experiment, nanos: u64, now: u64) {
        let nanos = nanos.min(self.causal.phase_age(now));
        self.causal.account.earn(&mut self.delay, experiment.saving(nanos));
    }

    /// For time that the thread was blocked until another woke it.
    pub fn forgive(&mut self, nanos: u64) {
        self.causal.account.forgive(&mut self.delay, nanos);
    }

    /// Has the other threads pause for time that this one has lost through no doing of the program's.
    pub fn make_up(&mut self, nanos: u64, now: u64) {
        if self.causal.is_measuring.load(Relaxed) != 0 {
            let allowed = self.causal.phase_age(now) / MAKE_UP.0 + MAKE_UP.1;
            let nanos = nanos.min(allowed.saturating_sub(self.causal.made_up.load(Relaxed)));
            self.causal.made_up.fetch_add(nanos, Relaxed);
            self.causal.account.earn(&mut self.delay, nanos);
        }
    }

    pub fn paid(&mut self, nanos: u64) {
        self.causal.account.earn(&mut self.delay, nanos);
    }

    pub fn add_hidden(&mut self, waits: u64, spins: u64) {
        self.forget_earlier_phase();
        self.hidden_waits = self.hidden_waits.saturating_add(waits);
        self.spins = self.spins.saturating_add(spins);
    }

    fn forget_earlier_phase(&mut self) {
        let phase = self.causal.phase.load(Relaxed);
        if mem::replace(&mut self.phase, phase) != phase {
            (self.hidden_waits, self.spins) = (0, 0);
        }
    }

    pub fn expect(&mut self, saving: u64) {
        self.expected = saving;
    }

    /// Tells the others what the thread expects to have earned in `length` from now.
    pub fn publish(&mut self, experiment: Experiment, length: u64, now: u64) {
        if self.expected >= SMALLEST_FORECAST {
            let causal = self.causal;
            let limit = experiment
                .saving(causal.phase_age(now).saturating_add(length))
                .saturating_add(causal.total_before.load(Relaxed))
                .saturating_add(causal.made_up.load(Relaxed));
            let total = self.delay.nanos().saturating_add(self.expected);
            self.published = causal.forecast.publish(total.min(limit));
        }
    }

    /// The stretch has ended.
    pub fn withdraw(&mut self) {
        self.expected = 0;
        self.published.take().inspect(|it| self.causal.forecast.withdraw(*it));
    }

    /// How long to pause now. In mid-stretch, what the thread is about to earn is set against all of it.
    #[inline]
    pub fn due(&mut self, is_mid_stretch: bool) -> u64 {
        let owed = self.causal.account.owed(&mut self.delay);
        let owed = if is_mid_stretch { owed.saturating_sub(self.expected) } else { owed };
        let own = self.delay.nanos().saturating_add(self.expected);
        let foreseen = self.causal.forecast.total().saturating_sub(own);
        if foreseen > owed.saturating_add(1) {
            self.causal.forecast.honour();
        }
        let due = owed.max(foreseen);
        if self.hidden_waits | self.spins == 0 { due } else { self.less_hidden(due) }
    }

    /// Nobody knows whether a hidden wait was for another thread. So the phases treat it in both ways,
    /// and the profiler compares their results.
    #[cold]
    fn less_hidden(&mut self, due: u64) -> u64 {
        self.forget_earlier_phase();
        let (causal, mut left) = (self.causal, due);
        for (time, owed) in [
            (&mut self.hidden_waits, &causal.owed_in_hidden_waits),
            (&mut self.spins, &causal.owed_in_spins),
        ] {
            let covered = left.min(*time);
            if covered > 0 {
                owed.fetch_add(covered, Relaxed);
            }
            (left, *time) = (left - covered, (*time - covered).min(MAX_KEPT_HIDDEN));
        }
        if causal.forgives_hidden.load(Relaxed) == 0 {
            return due;
        }
        self.paid(due - left);
        left
    }
}
