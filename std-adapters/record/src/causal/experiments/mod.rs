//! Runs the experiments on another program. The parent module plans and evaluates them.

mod input;
mod meter;
mod reruns;
mod runner;
mod sample_index;
mod steal_time;

use std::{
    process::{Command, ExitStatus},
    time::{Duration, Instant},
};

use sigring_core::progress::ProgressPoints;
use sigring_probe::shm::causal::MAX_TARGETS;
use sigring_sampler::{Error, Options};

use super::{Measure, Report, Setup, Study};
use crate::launch::with_launcher;
use input::RepeatedInput;
use meter::ProgressMeter;
use runner::{Runner, name_of};

static LIBRARY: &[u8] = include_bytes!(env!("SIGRING_CAUSAL_AGENT"));
const _: () = assert!(Setup::MAX_TARGETS <= MAX_TARGETS);

/// The samples that targets are first picked from.
const WARM_UP: Duration = Duration::from_millis(300);
/// For shares to be learnt anew, or for more samples when there is no target yet.
const CALIBRATION_TIME: Duration = Duration::from_millis(120);
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What [`causal`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Findings {
    /// How the program ended, the first time that it ran.
    pub status: ExitStatus,
    /// What each speed-up would gain.
    pub report: Report,
}

/// Runs a program, and finds what it would gain from making each target faster.
///
/// The program runs once, and needs a progress point. With [`Setup::rerun`], one that has none is timed
/// from start to end, and run again and again with its output discarded. Every run then reads this
/// process's standard input, or nothing if that is a terminal, whatever `command` sets. `on_report` gets
/// the report as soon as there is one, while the program may still run. Signals and the environment are as for [`record`](crate::record()).
///
/// # Errors
///
/// As for [`record`](crate::record()): the program cannot be started or preloaded into, the options
/// are refused, or the system denies a resource.
pub fn causal(
    command: Command,
    options: Options,
    setup: &Setup,
    on_report: impl FnOnce(&Report),
) -> Result<Findings, Error> {
    with_launcher(command, options, LIBRARY, |launcher| {
        let (mut runner, mut study, started) =
            (Runner::new(launcher, setup.follows), Study::new(setup), Instant::now());
        runner.suspend_experiments();
        let input = setup.may_rerun.then(RepeatedInput::new).transpose();
        let (input, first) = input.map_err(Error::during("keep the standard input"))?.unzip();
        runner.start(first)?;
        runner.wait(started + WARM_UP)?;
        let deadline = setup.duration.and_then(|it| started.checked_add(it));
        let meter = loop {
            let meter = ProgressMeter::pick(&runner, setup.progress.as_deref(), started.elapsed());
            // A program that may have no point, and may be run again, has to end its first run.
            let is_too_late = (setup.progress.is_some() || !setup.may_rerun) && is_past(deadline);
            if meter.is_some() || !runner.is_running() || is_too_late {
                break meter;
            }
            runner.wait(Instant::now() + PROGRESS_POLL_INTERVAL)?;
        };
        let first_status = runner.status;
        let has_exited = !runner.is_running() && first_status.is_some_and(|it| it.code().is_some());
        let measure = match (meter, input) {
            (meter, Some(input)) if has_exited && (meter.is_some() || setup.progress.is_none()) => {
                reruns::run(&mut runner, &mut study, input, setup, started)?;
                Measure::Runs
            }
            (Some(meter), _) => {
                in_windows(&mut runner, &mut study, meter, setup, started, deadline)?
            }
            (None, _) => Measure::Nothing,
        };
        let outlives = !runner.is_running()
            && !setup.follows
            && measure != Measure::Runs
            && runner.has_left_processes();
        runner.end_experiments();
        let remarks = remarks(&mut runner, setup, &measure, outlives);
        let advice: Vec<_> = runner.samples.advice().collect();
        let report = study.report(
            measure,
            &runner.samples.samples(runner.launcher.channel.causal).busy,
            remarks,
            advice,
        );
        on_report(&report);
        runner.wait_for_end()?;
        Ok(Findings {
            status: first_status.or(runner.status).expect("the program has ended"),
            report,
        })
    })
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Updates the targets from the samples, when that is due. Says whether shares are learnt anew.
fn review(runner: &mut Runner<'_>, study: &mut Study) -> bool {
    runner.suspend_experiments();
    if study.is_review_due() {
        study.review(&runner.samples.samples(runner.launcher.channel.causal));
    }
    runner.prepare(study.targets())
}

fn in_windows(
    runner: &mut Runner<'_>,
    study: &mut Study,
    mut meter: ProgressMeter,
    setup: &Setup,
    started: Instant,
    deadline: Option<Instant>,
) -> Result<Measure, Error> {
    // A point that is passed only at the start would never finish an experiment.
    while !meter.is_busy(runner)
        && !is_past(deadline)
        && runner.wait(Instant::now() + CALIBRATION_TIME)?
    {
        meter = ProgressMeter::pick(runner, setup.progress.as_deref(), started.elapsed())
            .unwrap_or(meter);
    }
    while runner.is_running() && !is_past(deadline) {
        let is_calibrating = review(runner, study);
        let block = study.next_block(true);
        if is_calibrating || block.is_empty() {
            runner.wait(Instant::now() + CALIBRATION_TIME)?;
        }
        for experiment in block {
            runner.begin(study.phase_for(experiment));
            let Some(measurement) = meter.measure(runner, experiment, deadline)? else { break };
            study.add(experiment, measurement);
        }
    }
    Ok(meter.measure)
}

/// What is missing from the results, and why.
fn remarks(
    runner: &mut Runner<'_>,
    setup: &Setup,
    measure: &Measure,
    outlives: bool,
) -> Vec<String> {
    let mut remarks = std::mem::take(&mut runner.launcher.remarks);
    remarks.extend(std::mem::take(&mut runner.samples.remarks));
    if outlives {
        remarks.push("some of its processes outlived the program, and the experiments ended with it. --follow waits for them".into());
    }
    let mut names: Vec<_> = runner.points().map(name_of).collect();
    names.sort();
    names.dedup();
    let listed = names.join(", ");
    match (measure, &setup.progress) {
        (Measure::Nothing, Some(wanted)) => remarks.push(format!("no progress point called {wanted} was visited. The program has: {listed}")),
        (Measure::Nothing, None) if names.is_empty() && runner.status.is_none_or(|it| it.code().is_some()) => remarks.push("the program has no progress point. Give it one, or pass --rerun if it is safe to run it many times".into()),
        (Measure::Nothing, None) if names.is_empty() => remarks.push("the program was ended by a signal, and has no progress point. Let it run to its end, or give it one".into()),
        (Measure::Nothing, None) => remarks.push(format!("a latency needs a beginning and an end of the same name. The program has: {listed}")),
        (_, None) if names.len() > 1 => remarks.push(format!("the program has several progress points, and --progress picks another: {listed}")),
        _ => {}
    }
    if runner.launcher.channel.causal.points.dropped() > 0 {
        remarks.push(format!(
            "only the first {} progress points were counted",
            ProgressPoints::CAPACITY
        ));
    }
    if !runner.launcher.collector.has_any_joined() {
        remarks
            .push("the program never loaded the sampler, or could not reach the profiler".into());
    }
    remarks
}
