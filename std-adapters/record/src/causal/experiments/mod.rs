//! Runs the experiments on another program. The parent module plans and evaluates them.

mod input;
mod meter;
mod runner;
mod sample_index;
mod steal_time;

use std::{
    process::{Command, ExitStatus, Stdio},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sigring_core::progress::ProgressPoints;
use sigring_probe::shm::causal::MAX_TARGETS;
use sigring_sampler::{Error, Options};

use super::{Measure, Measurement, Report, Setup, Study};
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
/// Without a time limit, a program with no progress point is run again until both are reached.
const RERUN_TIME: Duration = Duration::from_secs(30);
const RERUN_COUNT: u32 = 24;
/// A program that is too short to sample is run this often before giving up.
const MAX_UNSAMPLED_RUNS: usize = 20;
const PROGRESS_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Shares of the time from which a warning is given.
const NOTABLE_LOAD: f64 = 0.1;
const NOTABLE_WAITS: f64 = 0.1;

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
            (Runner::new(launcher), Study::new(setup), Instant::now());
        runner.suspend_experiments();
        let input = setup.may_rerun.then(RepeatedInput::new).transpose();
        let (input, first) = input.map_err(Error::during("keep the standard input"))?.unzip();
        runner.start(first)?;
        runner.wait(started + WARM_UP)?;
        let deadline = setup.duration.and_then(|it| started.checked_add(it));
        let meter = loop {
            let meter = ProgressMeter::pick(&runner, setup.progress.as_deref(), started.elapsed());
            // With no point named, the program may have none, and then its first run has to end.
            let is_too_late = setup.progress.is_some() && is_past(deadline);
            if meter.is_some() || !runner.is_running() || is_too_late {
                break meter;
            }
            runner.wait(Instant::now() + PROGRESS_POLL_INTERVAL)?;
        };
        let first_status = runner.status;
        let has_exited = first_status.is_some_and(|it| it.code().is_some());
        let measure = match (meter, input) {
            (meter, Some(input)) if has_exited && (meter.is_some() || setup.progress.is_none()) => {
                in_runs(&mut runner, &mut study, input, setup, started)?
            }
            (Some(meter), _) => {
                in_windows(&mut runner, &mut study, meter, setup, started, deadline)?
            }
            (None, _) => Measure::Nothing,
        };
        runner.end_experiments();
        let remarks = remarks(&mut runner, setup, &measure, started.elapsed());
        let advice: Vec<_> = runner.samples.advice().collect();
        let report = study.report(measure, &runner.samples.stacks(), remarks, advice);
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
        study.review(&runner.samples.stacks());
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
            runner.begin(experiment);
            let Some(measurement) = meter.measure(runner, deadline)? else { break };
            study.add(experiment, measurement);
        }
    }
    Ok(meter.measure)
}

/// The first run, which has ended, has only shown where the time goes.
fn in_runs(
    runner: &mut Runner<'_>,
    study: &mut Study,
    mut input: RepeatedInput,
    setup: &Setup,
    started: Instant,
) -> Result<Measure, Error> {
    let (status, one_run) = (runner.status, started.elapsed());
    let deadline =
        started.checked_add(setup.duration.unwrap_or(RERUN_TIME.max(one_run * RERUN_COUNT)));
    runner.launcher.command.stdout(Stdio::null()).stderr(Stdio::null());
    'runs: while !runner.is_interrupted {
        review(runner, study);
        let block = study.next_block(false);
        let block = if block.is_empty() && study.blocks() < MAX_UNSAMPLED_RUNS {
            vec![None]
        } else {
            block
        };
        if block.is_empty() {
            break;
        }
        for experiment in block {
            if is_past(deadline) || runner.is_interrupted {
                break 'runs;
            }
            let input = if runner.has_left_processes() {
                Err("it left a process running".into())
            } else {
                input.again().map_err(|cause| format!("its input cannot be repeated: {cause}"))
            };
            let input = match input {
                Ok(input) => input,
                Err(cause) => {
                    let remark = format!(
                        "the program was not run again, because {cause}. Give it a progress point"
                    );
                    runner.samples.remarks.push(remark);
                    break 'runs;
                }
            };
            runner.begin(experiment);
            let first = runner.read();
            runner.start(Some(input))?;
            runner.wait_for_end()?;
            let last = runner.read();
            let (nanos, disturbance) = (last.time - first.time, last.disturbance_since(&first));
            if runner.status != status {
                let remark = "the program ended in another way when it was run again, so the runs stopped there. \
                    Make it repeatable, or give it a progress point";
                runner.samples.remarks.extend((!runner.is_interrupted).then(|| remark.into()));
                break 'runs;
            }
            study.add(experiment, Measurement { nanos, visits: 1, waited: None, disturbance });
        }
    }
    Ok(Measure::Runs)
}

/// What may have biased the results.
fn remarks(
    runner: &mut Runner<'_>,
    setup: &Setup,
    measure: &Measure,
    elapsed: Duration,
) -> Vec<String> {
    let mut remarks = std::mem::take(&mut runner.launcher.remarks);
    remarks.append(&mut runner.samples.remarks);
    let snapshot = runner.read();
    let (busy, descheduled) = (snapshot.busy as f64, snapshot.descheduled as f64);
    let unseen = runner.launcher.channel.causal.unseen_waits.load(Relaxed) as f64;
    if descheduled > NOTABLE_LOAD * busy {
        remarks.push(format!(
            "competing load: threads waited for a core for {:.0}% as long as they ran, which bends the gains. \
             Use an idle machine, and no more busy threads than cores",
            100.0 * descheduled / busy.max(1.0)
        ));
    }
    if unseen > NOTABLE_WAITS * elapsed.as_nanos() as f64 {
        remarks.push(format!(
            "threads spent {:.1} s in waits that sigring cannot see, such as on pipes, sockets, epoll or a futex of their own. \
             They count as sleeps. If another thread ends them, its gains are too low: mark them with COZ_PRE_BLOCK and COZ_POST_BLOCK",
            unseen / 1e9
        ));
    }
    let mut names: Vec<_> = runner.points().map(name_of).collect();
    names.sort();
    names.dedup();
    let listed = names.join(", ");
    match (measure, &setup.progress) {
        (Measure::Nothing, Some(wanted)) => remarks.push(format!("no progress point called {wanted} was visited. The program has: {listed}")),
        (Measure::Nothing, None) if names.is_empty() && runner.status.is_some_and(|it| it.code().is_some()) => remarks.push("the program has no progress point. Give it one, or pass --rerun if it is safe to run it many times".into()),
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
    remarks.dedup();
    remarks
}
