//! Timing a program from start to end, with one experiment a run.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use sigring_sampler::Error;

use super::{input::RepeatedInput, is_past, review, runner::Runner};
use crate::causal::{Measurement, Setup, Study, plan::slowdown_limit};

/// Without a time limit, the program is run again until both are reached.
const RERUN_TIME: Duration = Duration::from_secs(30);
const RERUN_COUNT: u32 = 24;
/// A program that is too short to sample is run this often before giving up.
const MAX_UNSAMPLED_RUNS: usize = 20;
/// One run does different work if it is off by the first factor, and so do three in a row by the second.
const WORK_FACTORS: [f64; 2] = [3.0, 1.5];
const ODD_RUNS_IN_A_ROW: u32 = 3;
/// Nanoseconds of work by which any two runs may differ.
const WORK_NOISE: f64 = 5e6;

/// Compares each run's time on a core and asleep with the first run's.
struct WorkCheck {
    first: f64,
    odd_runs: u32,
}

impl WorkCheck {
    /// Threads that spin or poll do more of that while others pause, by up to `slowdown`.
    fn is_different(&mut self, work: f64, slowdown: f64) -> bool {
        let [is_far_off, is_off] = WORK_FACTORS.map(|factor| {
            work > self.first * factor * slowdown + WORK_NOISE
                || self.first > work * factor + WORK_NOISE
        });
        self.odd_runs = if is_off { self.odd_runs + 1 } else { 0 };
        is_far_off || self.odd_runs >= ODD_RUNS_IN_A_ROW
    }
}

/// The first run, which has ended, has only shown where the time goes.
pub fn run(
    runner: &mut Runner<'_>,
    study: &mut Study,
    mut input: RepeatedInput,
    setup: &Setup,
    started: Instant,
) -> Result<(), Error> {
    let (status, one_run) = (runner.status, started.elapsed());
    let mut check = WorkCheck { first: runner.read().work as f64, odd_runs: 0 };
    let deadline =
        started.checked_add(setup.duration.unwrap_or(RERUN_TIME.max(one_run * RERUN_COUNT)));
    runner.launcher.command.stdout(Stdio::null()).stderr(Stdio::null());
    let obstacle = 'runs: loop {
        review(runner, study);
        let mut block = study.next_block(false);
        if block.is_empty() && study.blocks() >= MAX_UNSAMPLED_RUNS {
            return Ok(());
        }
        block.resize(block.len().max(1), None);
        for experiment in block {
            if is_past(deadline) || runner.is_interrupted {
                return Ok(());
            } else if runner.has_left_processes() {
                break 'runs "it left a process running".into();
            }
            let input = match input.again() {
                Ok(input) => input,
                Err(cause) => break 'runs format!("its input cannot be repeated: {cause}"),
            };
            runner.begin(study.phase_for(experiment));
            let first = runner.read();
            runner.start(Some(input))?;
            let was_cut_short =
                runner.wait(Instant::now() + slowdown_limit(one_run, experiment))?;
            if was_cut_short {
                runner.suspend_experiments();
            }
            let last = runner.wait_for_end()?;
            let slowdown = 100.0 / f64::from(100 - experiment.map_or(0, |it| it.speedup));
            if runner.is_interrupted {
                return Ok(());
            } else if runner.status != status {
                break 'runs "it ended in another way than at first".into();
            } else if check.is_different(last.work.saturating_sub(first.work) as f64, slowdown) {
                break 'runs "it did a different amount of work than at first".to_owned();
            }
            study.add(experiment, Measurement { visits: 1, was_cut_short, ..last.since(&first) });
        }
    };
    runner.samples.remarks.insert(format!(
        "the program was not run again, because {obstacle}. Make it repeatable, or give it a progress point"
    ));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_run_passes_but_not_a_lasting_or_a_large_change() {
        let first_stop = |works: &[f64]| {
            let mut check = WorkCheck { first: 100e6, odd_runs: 0 };
            works.iter().position(|millis| check.is_different(millis * 1e6, 1.0))
        };
        assert_eq!(first_stop(&[110.0, 190.0, 90.0, 60.0, 170.0, 100.0]), None);
        assert_eq!(first_stop(&[100.0, 10.0]), Some(1));
        assert_eq!(first_stop(&[140.0, 160.0, 180.0, 200.0]), Some(3));
    }
}
