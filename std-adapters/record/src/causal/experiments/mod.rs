//! Carrying causal experiments out on another program. [`crate::causal`] plans and judges them.

mod bench;
mod catalog;
mod host;
mod windows;

use std::{
    fs::File,
    process::{Command, ExitStatus, Stdio},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use sigring_core::progress::ProgressPoints;
use sigring_probe::shm::causal::MAX_TARGETS;
use sigring_sampler::{Error, Options};

use crate::causal::{Measure, Measurement, Report, Setup, Study};
use crate::launch::with_launcher;
use bench::{Bench, name_of};
use windows::Gauge;

static LIBRARY: &[u8] = include_bytes!(env!("SIGRING_CAUSAL_AGENT"));
const _: () = assert!(Setup::MAX_TARGETS <= MAX_TARGETS);

/// The samples that targets are first picked from.
const WARM_UP: Duration = Duration::from_millis(300);
/// For shares to be learnt anew, or for more samples when there is no target yet.
const LEARNING: Duration = Duration::from_millis(120);
/// Without a time limit, a program with no progress point is run for this long, or this often.
const RERUNS: (Duration, u32) = (Duration::from_secs(30), 24);
/// Shares of the time from which a remark is made.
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
/// A program with progress points runs once. One without is timed from start to end, and run again
/// and again with its output discarded. Those runs read this process's standard input if that is a
/// file, and otherwise nothing, whatever `command` sets. `on_report` gets the report as soon as there is one, while
/// the program may still run. Signals and the environment are as for [`record`](crate::record()).
pub fn causal(
    command: Command,
    options: Options,
    setup: &Setup,
    on_report: impl FnOnce(&Report),
) -> Result<Findings, Error> {
    with_launcher(command, options, LIBRARY, |launcher| {
        let (mut bench, mut study, started) =
            (Bench::new(launcher), Study::new(setup), Instant::now());
        bench.rest();
        bench.start()?;
        bench.wait(started + WARM_UP)?;
        let deadline = setup.duration.and_then(|it| started.checked_add(it));
        let gauge = loop {
            let gauge = Gauge::pick(&bench, setup.progress.as_deref(), started.elapsed());
            // With no point named, the program may have none, and then its first run has to end.
            let is_too_late = setup.progress.is_some() && is_past(deadline);
            if gauge.is_some() || !bench.is_running() || is_too_late {
                break gauge;
            }
            bench.wait(Instant::now() + Duration::from_millis(20))?;
        };
        let first_status = bench.status;
        let measure = match gauge {
            Some(gauge) => in_windows(&mut bench, &mut study, gauge, (setup, started), deadline)?,
            None => in_runs(&mut bench, &mut study, setup, started)?,
        };
        bench.release();
        let remarks = remarks(&mut bench, setup, &measure, started.elapsed());
        let advice: Vec<_> = bench.catalog.advice().collect();
        let report = study.report(measure, &bench.catalog.stacks(), remarks, advice);
        on_report(&report);
        bench.wait_for_end()?;
        Ok(Findings {
            status: first_status.or(bench.status).expect("the program has ended"),
            report,
        })
    })
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Updates the targets from the samples, when that is due. Says whether shares are learnt anew.
fn review(bench: &mut Bench<'_>, study: &mut Study) -> bool {
    bench.rest();
    if study.is_review_due() {
        study.review(&bench.catalog.stacks());
    }
    bench.prepare(study.targets())
}

fn in_windows(
    bench: &mut Bench<'_>,
    study: &mut Study,
    mut gauge: Gauge,
    (setup, started): (&Setup, Instant),
    deadline: Option<Instant>,
) -> Result<Measure, Error> {
    // A point that is passed only at the start would never finish an experiment.
    while !gauge.is_busy(bench) && !is_past(deadline) && bench.wait(Instant::now() + LEARNING)? {
        gauge = Gauge::pick(bench, setup.progress.as_deref(), started.elapsed()).unwrap_or(gauge);
    }
    while bench.is_running() && !is_past(deadline) {
        let is_learning = review(bench, study);
        let block = study.next_block(true);
        if is_learning || block.is_empty() {
            bench.wait(Instant::now() + LEARNING)?;
        }
        for experiment in block {
            bench.begin(experiment);
            let Some(measurement) = gauge.measure(bench, deadline)? else { break };
            study.add(experiment, measurement);
        }
    }
    Ok(gauge.measure)
}

/// The first run, which has ended, has only shown where the time goes.
fn in_runs(
    bench: &mut Bench<'_>,
    study: &mut Study,
    setup: &Setup,
    started: Instant,
) -> Result<Measure, Error> {
    let (status, one_run) = (bench.status, started.elapsed());
    let deadline = started.checked_add(setup.duration.unwrap_or(RERUNS.0.max(one_run * RERUNS.1)));
    if bench.points().next().is_some()
        || setup.progress.is_some()
        || status.is_none_or(|it| it.code().is_none())
    {
        return Ok(Measure::Nothing);
    }
    bench.launcher.command.stdout(Stdio::null()).stderr(Stdio::null());
    'runs: while !bench.is_interrupted {
        review(bench, study);
        let block = study.next_block(false);
        // A program that is too short to sample gets some more chances.
        let block = if block.is_empty() && study.blocks() < 20 { vec![None] } else { block };
        if block.is_empty() {
            break;
        }
        for experiment in block {
            if is_past(deadline) || bench.is_interrupted {
                break 'runs;
            }
            // Only a file can be read again.
            let is_file = std::fs::metadata("/dev/stdin").is_ok_and(|it| it.is_file());
            let input = is_file.then(|| File::open("/dev/stdin").ok()).flatten();
            bench.launcher.command.stdin(input.map_or(Stdio::null(), Stdio::from));
            bench.begin(experiment);
            let first = bench.read();
            bench.start()?;
            bench.wait_for_end()?;
            let last = bench.read();
            let (nanos, disturbance) = (last.time - first.time, last.disturbance_since(&first));
            if bench.status != status {
                let remark = "the program ended in another way when it was run again, so the runs stopped there. \
                    Make it repeatable, or give it a progress point";
                bench.catalog.remarks.extend((!bench.is_interrupted).then(|| remark.into()));
                break 'runs;
            }
            study.add(experiment, Measurement { nanos, visits: 1, waited: None, disturbance });
        }
    }
    Ok(Measure::Runs)
}

/// What may have bent the results.
fn remarks(
    bench: &mut Bench<'_>,
    setup: &Setup,
    measure: &Measure,
    elapsed: Duration,
) -> Vec<String> {
    let mut remarks = std::mem::take(&mut bench.launcher.remarks);
    remarks.append(&mut bench.catalog.remarks);
    let reading = bench.read();
    let (busy, held_up) = (reading.busy as f64, reading.held_up as f64);
    let unseen = bench.launcher.channel.causal.unseen_waits.load(Relaxed) as f64;
    if held_up > NOTABLE_LOAD * busy {
        remarks.push(format!(
            "competing load: threads waited for a core for {:.0}% as long as they ran, which bends the gains. \
             Use an idle machine, and no more busy threads than cores",
            100.0 * held_up / busy.max(1.0)
        ));
    }
    if unseen > NOTABLE_WAITS * elapsed.as_nanos() as f64 {
        remarks.push(format!(
            "threads spent {:.1} s in waits that sigring cannot see, such as on pipes, sockets, epoll or a futex of their own. \
             They count as sleeps. If another thread ends them, its gains are too low: mark them with COZ_PRE_BLOCK and COZ_POST_BLOCK",
            unseen / 1e9
        ));
    }
    let mut names: Vec<_> = bench.points().map(name_of).collect();
    names.sort();
    names.dedup();
    let listed = names.join(", ");
    match (measure, &setup.progress) {
        (Measure::Nothing, Some(wanted)) => remarks.push(format!("no progress point called {wanted} was visited. The program has: {listed}")),
        (Measure::Nothing, None) if names.is_empty() => remarks.push("the program was ended by a signal, and has no progress point. Let it run to its end, or give it one".into()),
        (Measure::Nothing, None) => remarks.push(format!("a latency needs a beginning and an end of the same name. The program has: {listed}")),
        (_, None) if names.len() > 1 => remarks.push(format!("the program has several progress points, and --progress picks another: {listed}")),
        _ => {}
    }
    if bench.launcher.channel.causal.points.dropped() > 0 {
        remarks.push(format!(
            "only the first {} progress points were counted",
            ProgressPoints::CAPACITY
        ));
    }
    if !bench.launcher.collector.has_any_joined() {
        remarks
            .push("the program never loaded the sampler, or could not reach the profiler".into());
    }
    remarks.dedup();
    remarks
}
