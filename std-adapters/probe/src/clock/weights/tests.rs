//! The weights on a simulated kernel, which steps through a thread's life a microsecond at a time.

use super::*;
use crate::clock::{Source, TimerSafety};

const SETTINGS: Settings =
    Settings { source: Source::Perf, safety: TimerSafety::Deferred, period: 1003, tick: 4000 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Doing {
    User,
    Kernel,
    /// In the kernel, for a fault or an interrupt.
    Interrupted,
    /// In the kernel, with interrupts off until it is off the core.
    Switching,
    Asleep,
    /// In user mode, with our signal blocked.
    Blocking,
    /// In user mode as perf sees it, while a virtual machine's host has the core.
    Stolen,
}
use Doing::*;

#[derive(Default)]
struct Thread {
    exact: u64,
    user: u64,
    ticked: u64,
    sleeps: u64,
}

impl CpuTimes for Thread {
    fn exact(&self) -> u64 {
        self.exact
    }

    fn user(&self) -> u64 {
        self.user
    }

    fn user_and_system(&self) -> u64 {
        self.ticked
    }

    fn sleeps(&self) -> u64 {
        self.sleeps
    }
}

/// Repeats `phases`, and gives the time charged to each as a percentage of its own, and then the
/// unattributed time as a percentage of the first one's.
fn simulate(role: TimerRole, phases: &[(Doing, u64)], rounds: u64) -> (Vec<u64>, u64) {
    let (weights, carry) = (Weights::default(), WeightCarry::default());
    let (mut thread, mut charged, mut unattributed) = (Thread::default(), vec![0; phases.len()], 0);
    let (mut wall, mut on_core, mut pending) = (0, 0, [false; 2]);
    let has_perf = matches!(role, TimerRole::SystemTime | TimerRole::Nothing);
    let ticks_in_kernel = matches!(role, TimerRole::AllTime | TimerRole::SystemTime);
    let (mut spent, mut random) = (vec![0; phases.len()], 1u64);
    weights.reset(&thread);
    for (index, &(doing, length)) in (0..rounds).flat_map(|_| phases.iter().enumerate()) {
        // Up to a quarter longer, so that the loop does not keep step with a clock.
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let length = length + (random >> 33) % (length / 4 + 1);
        spent[index] += length;
        thread.sleeps += u64::from(doing == Asleep);
        for left in (0..length).rev() {
            wall += 1;
            on_core += u64::from(doing != Asleep);
            thread.exact += u64::from(!matches!(doing, Asleep | Stolen));
            let in_user = matches!(doing, User | Blocking);
            if wall % SETTINGS.tick == 0 && (in_user || matches!(doing, Kernel | Interrupted)) {
                thread.ticked += SETTINGS.tick;
                thread.user += SETTINGS.tick * u64::from(in_user);
                pending[0] |= in_user || ticks_in_kernel;
            }
            pending[1] |=
                has_perf && on_core % SETTINGS.period == 0 && (in_user || doing == Stolen);
            if matches!(doing, User | Stolen) || matches!(doing, Kernel | Interrupted) && left == 0
            {
                let [timer, perf] = core::mem::take(&mut pending);
                if timer {
                    let charge =
                        weights.charge_timer(role, doing == Kernel, &thread, &SETTINGS, &carry);
                    charged[index] += charge.sample.unwrap_or(0);
                    unattributed += charge.unattributed;
                } else if perf {
                    charged[index] += weights.charge_period(&SETTINGS).unwrap_or(0);
                }
            }
        }
    }
    let percents = charged.iter().zip(&spent).map(|(charged, spent)| 100 * charged / spent);
    (percents.collect(), 100 * unattributed / spent[0])
}

#[track_caller]
fn assert_near(found: &[u64], wanted: &[u64], points: u64) {
    let is_near = found.iter().zip(wanted).all(|(found, wanted)| found.abs_diff(*wanted) <= points);
    assert!(is_near, "{found:?} for {wanted:?}");
}

#[test]
fn user_code_and_system_calls_get_their_own_time() {
    for role in [TimerRole::AllTime, TimerRole::SystemTime] {
        for phases in [[(User, 701), (Kernel, 310)], [(User, 50_021), (Kernel, 30_011)]] {
            let rounds = 20_000_000 / (phases[0].1 + phases[1].1);
            assert_near(&simulate(role, &phases, rounds).0, &[100, 100], 4);
        }
    }
}

#[test]
fn a_timer_that_keeps_out_of_the_kernel_gives_system_time_as_a_total() {
    for role in [TimerRole::UserTime, TimerRole::Nothing] {
        let (shares, unattributed) = simulate(role, &[(Kernel, 310), (User, 701)], 20_000);
        assert_near(&[shares[0], shares[1], unattributed], &[0, 100, 100], 5);
    }
}

#[test]
fn short_work_is_not_charged_with_the_sleeps_around_it() {
    let phases = [(User, 15), (Kernel, 2), (Switching, 23), (Asleep, 239)];
    assert_near(&simulate(TimerRole::AllTime, &phases, 150_000).0[..1], &[110], 15);
}

#[test]
fn an_interrupt_in_short_work_is_not_charged_with_the_sleeps_around_it() {
    let phases = [(Interrupted, 2), (User, 15), (Kernel, 2), (Switching, 23), (Asleep, 239)];
    for role in [TimerRole::AllTime, TimerRole::SystemTime] {
        assert_near(&simulate(role, &phases, 150_000).0[..2], &[100, 105], 25);
    }
}

#[test]
fn time_with_the_signal_blocked_is_not_charged_to_the_call_that_opens_it() {
    for role in [TimerRole::AllTime, TimerRole::SystemTime] {
        let (shares, _) = simulate(role, &[(User, 99_991), (Blocking, 60_000), (Kernel, 1)], 10);
        assert_near(&shares[1..], &[0, 0], 0);
        assert_near(&shares[..1], &[100], 4);
    }
}

#[test]
fn perf_signals_for_time_that_the_thread_never_had_are_taken_back() {
    let (shares, _) = simulate(TimerRole::SystemTime, &[(User, 9_000), (Stolen, 3_011)], 100);
    assert_near(&[shares[0] + shares[1] / 3], &[100], 2);
}

#[test]
fn a_system_call_is_not_charged_with_a_backlog_of_merged_perf_signals() {
    let weights = Weights::default();
    assert_eq!(weights.charge_system(100_000, 100_000, &SETTINGS), Some(100_000));
    assert_eq!(weights.charge_system(196_000, 0, &SETTINGS), None);
    assert_eq!(weights.charge_system(200_000, 4_000, &SETTINGS), Some(29_003));
}

#[test]
fn three_ticks_were_blocked_only_if_no_perf_signal_came_in_them() {
    let weights = Weights::default();
    (0..12).for_each(|_| _ = weights.charge_period(&SETTINGS));
    assert!(!weights.was_blocked(12_000, TimerRole::SystemTime, &SETTINGS));
    assert!(weights.was_blocked(12_000, TimerRole::SystemTime, &SETTINGS));
    assert!(!weights.was_blocked(12_000, TimerRole::AllTime, &SETTINGS));
    assert!(weights.was_blocked(20_000, TimerRole::AllTime, &SETTINGS));
}
