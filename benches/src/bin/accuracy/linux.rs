//! Compares the gains that `sigring causal` predicts, and those of Coz if it is installed, with the
//! gains of really shortening the work. It needs an idle machine with two cores.
//! Arguments keep only the shapes whose names contain one of them; `timer` picks that clock, `no-coz`
//! leaves Coz out, and `slowdown` keeps the cost of the profiler with no experiment.

use std::{
    env, fs,
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::Instant,
};

use sigring::{
    causal::{Report, Setup},
    sampler::{Clock, Options, causal, record},
};
use sigring_benches::{median, quantiles};

use crate::shapes::{SHAPES, Shape, programs};

/// Their gains depend on where the kernel puts a thread, or on a hand-over that nothing shows.
const UNANSWERABLE: [&str; 2] = ["unplaced", "inline-futex"];
const CELLS: [(&str, u8); 4] = [("key", 25), ("key", 50), ("spare", 25), ("spare", 50)];
const REAL_ROUNDS: usize = 11;
const REAL_SECONDS: &str = "0.15";
/// A run is repeated, up to so often, while a virtual machine's host takes this share of one core.
const TRIES: usize = 6;
const IDLE: f64 = 0.1;
const PROFILED_SECONDS: &str = "10";
const COZ_SECONDS: &str = "1.7";

fn number(text: &[u8]) -> f64 {
    String::from_utf8_lossy(text).trim().parse().expect("nanoseconds per round")
}

/// The hundredths of a second that the host has taken from all cores.
fn stolen_ticks() -> u64 {
    let totals = fs::read_to_string("/proc/stat").expect("the kernel's totals");
    totals.split_whitespace().nth(8).and_then(|it| it.parse().ok()).expect("a count")
}

/// What `run` gives, and the share of one core that the host took meanwhile.
fn with_hosts_share<T>(run: impl FnOnce() -> T) -> (T, f64) {
    let (started, before) = (Instant::now(), stolen_ticks());
    (run(), (stolen_ticks() - before) as f64 / 100.0 / started.elapsed().as_secs_f64())
}

/// The first run on an idle machine, or else the least disturbed. Its result has no say.
fn when_idle<T>(mut run: impl FnMut() -> T) -> T {
    let mut calmest = with_hosts_share(&mut run);
    for _ in 1..TRIES {
        if calmest.1 > IDLE {
            let next = with_hosts_share(&mut run);
            calmest = if next.1 < calmest.1 { next } else { calmest };
        }
    }
    calmest.0
}

fn real_gains(folder: &Path, shape: &Shape) -> [f64; 4] {
    let period = |cut: &[&str]| {
        let run =
            || shape.command(folder, REAL_SECONDS).args(cut).output().expect("it runs");
        number(&when_idle(run).stdout)
    };
    let rounds: Vec<[f64; 4]> = (0..REAL_ROUNDS)
        .map(|_| {
            let (before, cut) = (
                period(&[]),
                CELLS.map(|(function, speedup)| period(&[function, &speedup.to_string()])),
            );
            let usual = (before + period(&[])) / 2.0;
            cut.map(|period| 100.0 * (1.0 - period / usual))
        })
        .collect();
    std::array::from_fn(|cell| median(&Vec::from_iter(rounds.iter().map(|round| round[cell]))))
}

fn profile(folder: &Path, shape: &Shape, options: Options) -> Report {
    let mut command = shape.command(folder, PROFILED_SECONDS);
    command.stdout(Stdio::null());
    // The sleepers' functions have to be found by their sleeps.
    let setup = if shape.name == "sleepers" { Setup::default() } else { Setup::default().target("key").target("spare") };
    causal(command, options, &setup, |_| {}).expect("a report").report
}

/// With its line and its speed-up fixed, which is the most that can be done for it.
fn coz_gains(folder: &Path, shape: &Shape) -> Option<[f64; 4]> {
    shape.build_for_coz(folder)?;
    let source = fs::read_to_string(programs().join("shapes.h")).ok()?;
    let period = |function: &str, speedup: u8| {
        let line =
            1 + source.lines().position(|line| line.starts_with(&format!("WORK {function}(")))?;
        let mut command = Command::new("coz");
        command.args([
            "run",
            "--fixed-line",
            &format!("shapes.h:{line}"),
            "--fixed-speedup",
            &speedup.to_string(),
        ]);
        command.args(["---", "./for_coz", shape.argument(), COZ_SECONDS]).current_dir(folder);
        let profile = when_idle(|| {
            let _ = fs::remove_file(folder.join("profile.coz"));
            command.output().ok()?;
            fs::read_to_string(folder.join("profile.coz")).ok()
        })?;
        let sum = |start: &str, key: &str| -> f64 {
            let fields = profile
                .lines()
                .filter(|line| line.starts_with(start))
                .flat_map(|line| line.split('\t'));
            fields.filter_map(|field| field.strip_prefix(key)?.parse::<f64>().ok()).sum()
        };
        Some(sum("experiment", "duration=") / sum("throughput-point", "delta="))
            .filter(|it| it.is_finite())
    };
    let usual = period("key", 0)?;
    Some(CELLS.map(|(function, speedup)| {
        period(function, speedup).map_or(f64::NAN, |it| 100.0 * (1.0 - it / usual))
    }))
}

/// In percent: under `record`, and under `causal` with a target that it never finds.
fn slowdowns(folder: &Path, options: Options) -> [f64; 2] {
    let output = folder.join("period");
    let queue = SHAPES.iter().find(|it| it.name == "queue").expect("it is listed");
    queue.build(folder);
    let period = |run: &dyn Fn(Command)| {
        let mut command = queue.command(folder, "0.5");
        command.stdout(fs::File::create(&output).expect("a scratch file"));
        run(command);
        number(&fs::read(&output).expect("its output"))
    };
    let rounds: Vec<[f64; 2]> = (0..REAL_ROUNDS)
        .map(|_| {
            let alone =
                period(&|mut command| assert!(command.status().expect("it runs").success()));
            let recorded = period(&|command| drop(record(command, options).expect("a profile")));
            let idle = period(&|command| {
                drop(
                    causal(command, options, &Setup::default().target("none"), |_| {})
                        .expect("a report"),
                )
            });
            [recorded, idle].map(|period| 100.0 * (period / alone - 1.0))
        })
        .collect();
    [0, 1].map(|index| median(&Vec::from_iter(rounds.iter().map(|round| round[index]))))
}

pub fn main() -> ExitCode {
    let mut filters: Vec<String> = env::args().skip(1).collect();
    let mut flag = |name: &str| filters.extract_if(.., |it| it == name).count() > 0;
    let options =
        if flag("timer") { Options::default().clock(Clock::Timer) } else { Options::default() };
    let wants_coz = !flag("no-coz");
    let folder = tempfile::tempdir().expect("a scratch folder");
    let folder = folder.path();

    let (started, stolen) = (Instant::now(), stolen_ticks());
    println!("| Shape | Real | sigring | Coz |\n|---|---|---|---|");
    let (mut errors, mut coz_errors, mut held, mut unanswered) = (Vec::new(), Vec::new(), 0, Vec::new());
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    for shape in SHAPES.iter().filter(|shape| is_wanted(shape.name)) {
        shape.build(folder);
        let (real, report) = (real_gains(folder, shape), when_idle(|| profile(folder, shape, options)));
        let ours = CELLS.map(|(function, speedup)| {
            let target = report.targets.iter().find(|it| it.name.starts_with(function)).expect("it is a target");
            target.at(speedup).ok_or(target.doubt_at(speedup))
        });
        let theirs = wants_coz.then(|| coz_gains(folder, shape)).flatten();
        for (point, real) in ours.iter().zip(real).filter_map(|(it, real)| Some((it.ok()?, real))) {
            errors.push((point.gain - real).abs());
            held += usize::from((point.low..=point.high).contains(&real));
        }
        let misses = theirs.into_iter().flatten().zip(real).map(|(gain, real)| (gain - real).abs());
        coz_errors.extend(misses.filter(|it| it.is_finite()));
        unanswered.extend(ours.iter().any(|it| matches!(it, Err(Some(_)))).then_some(shape.name));

        let cells = |gains: [f64; 4]| gains.map(|gain| format!("{:.1}", gain + 0.0)).join(" / ");
        let ours = match ours {
            [Err(Some(doubt)), ..] if ours.iter().all(|it| it.err() == Some(Some(doubt))) => doubt.to_string(),
            _ => ours.map(|it| it.map_or_else(// A picked target that promises nothing is tried only at 50%.
|doubt| doubt.map_or("-".into(), |it| it.to_string()), |it| format!("{:.1}±{:.1}", it.gain, it.high - it.gain))).join(" / "),
        };
        println!("| {} | {} | {ours} | {} |", shape.name, cells(real), theirs.map_or(String::new(), cells));
    }
    let taken = (stolen_ticks() - stolen) as f64 / started.elapsed().as_secs_f64();
    println!("\nThe host took {taken:.0}% of one core.");
    println!("Shapes with a gain withheld: {unanswered:?}");
    let mut is_met = unanswered.iter().all(|name| UNANSWERABLE.contains(name));
    if !errors.is_empty() {
        let [middle, worst] = quantiles(&errors, [0.5, 1.0]);
        println!("Error: median {middle:.1} points, worst {worst:.1}. {held} of {} intervals hold the real gain.", errors.len());
        is_met &= middle <= 2.0 && worst <= 6.0 && 10 * held >= 9 * errors.len();
    }
    if !coz_errors.is_empty() {
        let [middle, worst] = quantiles(&coz_errors, [0.5, 1.0]);
        println!("Coz's: median {middle:.1}, worst {worst:.1}.");
    }
    if is_wanted("slowdown") {
        let [recorded, idle] = slowdowns(folder, options);
        println!("Slowdown: {recorded:.1}% under record, {idle:.1}% under causal with no experiment.");
        is_met &= idle <= recorded + 3.0;
    }
    ExitCode::from(u8::from(!is_met))
}
