//! Compares the gains that `sigring causal` predicts, and those of Coz if it is installed, with the
//! gains of really shortening the work. It needs an idle machine with two cores.
//! Arguments keep only the shapes whose names contain one of them; `timer` picks that clock, and
//! `no-coz` leaves Coz out.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::Instant,
};

use sigring::{
    causal::Setup,
    sampler::{Clock, Options, causal, record},
};
use sigring_benches::{median, quantiles};

const SHAPES: [&str; 13] = [
    "barrier",
    "queue",
    "mutex",
    "rwlock",
    "fork-join",
    "sleep",
    "processes",
    "alone",
    "five",
    "Rust queue",
    "Rust mutex",
    "Rust pool",
    UNPLACED,
];
/// Fork and join with the cores left to the kernel. Its real gains depend on that choice, so it is
/// shown and kept out of the totals.
const UNPLACED: &str = "unplaced";
const CELLS: [(&str, u8); 4] = [("key", 25), ("key", 50), ("spare", 25), ("spare", 50)];
const REAL_ROUNDS: usize = 21;
const REAL_SECONDS: &str = "0.15";
/// A run is repeated, up to so often, while a virtual machine's host takes this share of one core.
const TRIES: usize = 6;
const IDLE: f64 = 0.1;
const PROFILED_SECONDS: &str = "15";
const COZ_SECONDS: &str = "1.7";

fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/causal/programs")
}

/// `for_coz` has the flags without which Debian's Coz aborts, or records nothing.
fn build(folder: &Path) {
    let run = |command: &mut Command| {
        assert!(command.current_dir(folder).status().expect("a compiler").success())
    };
    let include = programs().join("../../../core/capi/include");
    let for_coz = [
        "-gdwarf-4",
        "-gno-variable-location-views",
        "-fno-omit-frame-pointer",
        "-mno-omit-leaf-frame-pointer",
    ];
    for (name, flags) in [("shapes", &["-g"][..]), ("for_coz", &for_coz)] {
        run(Command::new("cc")
            .args(["-O2", "-c"])
            .args(flags)
            .arg("-g0")
            .arg(programs().join("spin.c")));
        let mut link = Command::new("cc");
        run(link
            .args(["-O2", "-pthread", "-o", name, "spin.o", "-I"])
            .arg(&include)
            .args(flags)
            .arg(programs().join("shapes.c")));
    }
    run(Command::new("rustc")
        .args(["-O", "-g", "--edition=2024"])
        .arg(programs().join("rust_shapes.rs")));
}

fn shape_command(folder: &Path, shape: &str, seconds: &str) -> Command {
    let (program, shape) =
        shape.strip_prefix("Rust ").map_or(("shapes", shape), |shape| ("rust_shapes", shape));
    let mut command = Command::new(folder.join(program));
    command.args([shape, seconds]);
    command
}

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

fn real_gains(folder: &Path, shape: &str) -> [f64; 4] {
    let period = |cut: &[&str]| {
        let run =
            || shape_command(folder, shape, REAL_SECONDS).args(cut).output().expect("it runs");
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

/// With its line and its speed-up fixed, which is the most that can be done for it.
fn coz_gains(folder: &Path, shape: &str) -> Option<[f64; 4]> {
    let source = fs::read_to_string(programs().join("shapes.c")).ok()?;
    let period = |function: &str, speedup: u8| {
        let line =
            1 + source.lines().position(|line| line.starts_with(&format!("WORK {function}(")))?;
        let mut command = Command::new("coz");
        command.args([
            "run",
            "--fixed-line",
            &format!("shapes.c:{line}"),
            "--fixed-speedup",
            &speedup.to_string(),
        ]);
        command.args(["---", "./for_coz", shape, COZ_SECONDS]).current_dir(folder);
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
    let period = |run: &dyn Fn(Command)| {
        let mut command = shape_command(folder, "queue", "0.5");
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
    build(folder);

    let (started, stolen) = (Instant::now(), stolen_ticks());
    println!("| Shape | Real | sigring | Coz |\n|---|---|---|---|");
    let (mut errors, mut coz_errors, mut held) = (Vec::new(), Vec::new(), 0);
    for shape in SHAPES
        .into_iter()
        .filter(|shape| filters.is_empty() || filters.iter().any(|it| shape.contains(it)))
    {
        let real = real_gains(folder, shape);
        let report = when_idle(|| {
            let mut command = shape_command(folder, shape, PROFILED_SECONDS);
            command.stdout(Stdio::null());
            let setup = Setup::default().target("key").target("spare");
            causal(command, options, &setup, |_| {}).expect("a report").report
        });
        let ours = CELLS.map(|(function, speedup)| {
            *report
                .targets
                .iter()
                .find(|it| it.name == function)
                .and_then(|it| it.at(speedup))
                .expect("a point")
        });
        let theirs =
            (wants_coz && !shape.starts_with("Rust")).then(|| coz_gains(folder, shape)).flatten();
        if shape != UNPLACED {
            let pairs = ours.iter().zip(real);
            errors.extend(pairs.clone().map(|(point, real)| (point.gain - real).abs()));
            held += pairs.filter(|(point, real)| (point.low..=point.high).contains(real)).count();
            let misses =
                theirs.into_iter().flatten().zip(real).map(|(gain, real)| (gain - real).abs());
            coz_errors.extend(misses.filter(|it| it.is_finite()));
        }

        let cells =
            |gains: [f64; 4]| gains.map(|gain| format!("{:.0}", gain.round() + 0.0)).join(" / ");
        let ours = ours
            .map(|it| format!("{:.0}±{:.0}", it.gain.round() + 0.0, it.high - it.gain))
            .join(" / ");
        println!(
            "| {shape} | {} | {ours} | {} |",
            cells(real),
            theirs.map_or(String::new(), cells)
        );
        report
            .warnings
            .iter()
            .filter(|it| !it.contains("--progress"))
            .for_each(|remark| eprintln!("{shape}: {remark}"));
    }
    let taken = (stolen_ticks() - stolen) as f64 / started.elapsed().as_secs_f64();
    println!("\nThe host took {taken:.0}% of one core.");
    if errors.is_empty() {
        return ExitCode::SUCCESS;
    }
    let [middle, worst] = quantiles(&errors, [0.5, 1.0]);
    println!(
        "Error: median {middle:.1} points, worst {worst:.1}. {held} of {} intervals hold the real gain.",
        errors.len()
    );
    if !coz_errors.is_empty() {
        let [middle, worst] = quantiles(&coz_errors, [0.5, 1.0]);
        println!("Coz's: median {middle:.1}, worst {worst:.1}.");
    }
    let mut is_met = middle <= 2.0 && worst <= 6.0 && 10 * held >= 9 * errors.len();
    if filters.is_empty() {
        let [recorded, idle] = slowdowns(folder, options);
        println!(
            "Slowdown: {recorded:.1}% under record, {idle:.1}% under causal with no experiment."
        );
        is_met &= idle <= recorded + 3.0;
    }
    ExitCode::from(u8::from(!is_met))
}
