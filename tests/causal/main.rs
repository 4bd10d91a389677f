//! `sigring causal` leaves a program unharmed, and says what it found or why it found nothing. No test
//! here depends on how large a gain is: `accuracy` among the benchmarks measures that.
#![cfg(sampler)]

use sigring_test_support as support;

use std::{
    env, fs,
    io::Read,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::MutexGuard,
    thread,
    time::Duration,
};

use serde_json::Value;

struct Lab {
    folder: tempfile::TempDir,
    _alone: MutexGuard<'static, ()>,
}

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
    json: Value,
}

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

impl Lab {
    /// Builds `./program`.
    fn with(sources: &[&str]) -> Self {
        let lab = Self { folder: tempfile::tempdir().unwrap(), _alone: support::alone() };
        fs::set_permissions(&lab.folder, PermissionsExt::from_mode(0o777)).unwrap();
        let paths = sources.iter().map(|name| root().join("tests/causal/programs").join(name));
        let mut build =
            Command::new(if sources.iter().any(|it| it.ends_with(".rs")) { "rustc" } else { "cc" });
        if build.get_program() == "cc" {
            build.args(["-O2", "-g", "-pthread", "-I"]).arg(root().join("core/capi/include"));
        } else {
            build.args(["-O", "-g", "--edition=2024"]);
        }
        if !sources.is_empty() {
            support::succeed(build.args(paths).arg("-o").arg(lab.path("program")));
        }
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = support::sigring();
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env("XDG_CACHE_HOME", self.path("cache"));
        command.args(["causal", "-o", "out.json"]).args(arguments);
        command
    }

    fn run(&self, command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let json = serde_json::from_slice(&fs::read(self.path("out.json")).unwrap_or_default())
            .unwrap_or_default();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout).into(), support::stderr(&output));
        println!("{stderr}");
        Run { code: output.status.code(), stdout, stderr, json }
    }

    fn causal(&self, arguments: &[&str]) -> Run {
        self.run(&mut self.command(arguments))
    }
}

impl Run {
    fn target(&self, name: &str) -> &Value {
        let mut targets = self.json["targets"].as_array().expect("a list of targets").iter();
        targets
            .find(|it| it["name"] == name)
            .unwrap_or_else(|| panic!("no {name} in {}", self.json))
    }

    fn speedups(&self, name: &str) -> Vec<u64> {
        let points = self.target(name)["points"].as_array().unwrap().iter();
        let check = |it: &&Value| {
            assert!(
                it["low"].as_f64() < it["gain"].as_f64()
                    && it["gain"].as_f64() < it["high"].as_f64()
            )
        };
        points.inspect(check).map(|it| it["speedup"].as_u64().unwrap()).collect()
    }

    fn cpu_share(&self, name: &str) -> f64 {
        self.target(name)["cpu_share"].as_f64().unwrap()
    }
}

const SHAPES: [&str; 2] = ["shapes.c", "spin.c"];

#[test]
fn a_function_and_a_line_get_their_points_in_every_output() {
    let lab = Lab::with(&SHAPES);
    let source = fs::read_to_string(root().join("tests/causal/programs/shapes.c")).unwrap();
    let line = format!(
        "shapes.c:{}",
        1 + source.lines().position(|it| it.starts_with("WORK spare")).unwrap()
    );
    let outputs =
        ["-o", "out.svg", "-o", "out.coz", "--target", "key", "--target", &line, "--target", "kye"];
    let run = lab.causal(&[&outputs[..], &["--", "./program", "barrier", "3"]].concat());
    assert_eq!(
        (run.code, run.stdout.lines().count(), &run.json["progress"]),
        (Some(0), 1, &"round".into())
    );
    for (target, share) in [("key", 59.0), (&line, 41.0)] {
        assert!([25, 50].iter().all(|it| run.speedups(target).contains(it)), "{}", run.json);
        assert!((run.cpu_share(target) - share).abs() < 12.0, "{}", run.json);
    }
    assert!(run.speedups("kye").is_empty() && run.stderr.contains("kye was never sampled"));

    let manual = include_str!("../../docs/causal.md");
    for line in [
        "What a faster target gains of the time per visit to round",
        "   25% faster   50% faster  CPU time  Target",
    ] {
        assert!(manual.contains(line) && run.stderr.contains(line), "{line}");
    }
    let objects = [&run.json, run.target("key"), &run.target("key")["points"][0]];
    for key in objects.iter().flat_map(|object| object.as_object().unwrap().keys()) {
        assert!(
            manual.contains(&format!("\"{key}\"")) || manual.contains(&format!("`{key}`")),
            "{key}"
        );
    }

    let [plots, coz] =
        ["out.svg", "out.coz"].map(|name| fs::read_to_string(lab.path(name)).unwrap());
    assert_eq!(plots.matches("<g ").count(), 2);
    let lines: Vec<Vec<&str>> = coz.lines().map(|line| line.split('\t').collect()).collect();
    for pair in lines[1..lines.len() - 1].chunks(2) {
        assert!(
            pair[0][0] == "experiment" && pair[1][..2] == ["throughput-point", "name=round"],
            "{pair:?}"
        );
    }
    assert!(
        coz.contains("shapes.c:") && coz.contains("speedup=0.00") && coz.contains("speedup=0.50")
    );
}

#[test]
fn targets_are_picked_from_the_samples_of_c_and_of_rust() {
    let names = |run: Run| {
        let mut names: Vec<_> = run.json["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    };
    // In rounds, so that a busy machine gives as many samples.
    let picked = names(Lab::with(&SHAPES).causal(&["./program", "five", "1000"]));
    assert!(
        ["after", "before", "between", "key", "spare"]
            .iter()
            .all(|it| picked.contains(&it.to_string())),
        "{picked:?}"
    );
    assert!(!picked.contains(&"thread".into()) && !picked.contains(&"main".into()), "{picked:?}");
    let picked = names(Lab::with(&["rust_shapes.rs"]).causal(&[
        "--clock",
        "timer",
        "./program",
        "pool",
        "1000",
    ]));
    assert!(
        ["rust_shapes::key", "rust_shapes::spare"]
            .iter()
            .all(|it| picked.contains(&it.to_string())),
        "{picked:?}"
    );
}

#[test]
fn every_wrapped_call_does_what_it_does_unprofiled() {
    let lab = Lab::with(&["every_wait.c"]);
    fs::copy(env!("CARGO_BIN_EXE_sigring"), lab.path("sigring")).unwrap();
    // SAFETY: geteuid takes no arguments.
    let other_user = (unsafe { libc::geteuid() } == 0).then_some(65534);
    for (clock, user) in [("auto", other_user), ("timer", None)] {
        // Through a shell, since a fork elsewhere in this process may still hold the copy open.
        let mut command = Command::new("/bin/sh");
        command.current_dir(&lab.folder).env("XDG_CACHE_HOME", lab.path(clock));
        command.args([
            "-c",
            r#"./sigring causal --clock $0 --target work -o out.json -o $0.svg ./program"#,
            clock,
        ]);
        user.inspect(|user| _ = command.uid(*user).gid(*user));
        let run = lab.run(&mut command);
        assert_eq!((run.code, &*run.stdout), (Some(9), "1200000\n"));
        assert_eq!(run.json["progress"], "<round> & \"so\"\ton");
        assert!(
            fs::read_to_string(lab.path(&format!("{clock}.svg")))
                .unwrap()
                .contains("&lt;round&gt; &amp;")
        );
    }
}

#[test]
fn a_program_with_no_progress_point_is_run_again_with_its_output_kept_once() {
    let lab = Lab::with(&SHAPES);
    let run = lab.run(
        lab.command(&["--rerun", "--seconds", "3", "--target", "key", "./program", "queue", "100"])
            .env("NO_PROGRESS", "1"),
    );
    assert_eq!(
        (run.code, run.stdout.lines().count(), &run.json["measure"]),
        (Some(0), 1, &"runs".into())
    );
    assert_eq!(run.speedups("key")[..2], [25, 50]);

    let once = "./program alone 100; test ! -e ran && touch ran";
    let run = lab.run(
        lab.command(&["--rerun", "sh", "-c", &once.replace("alone", "queue")])
            .env("NO_PROGRESS", "1"),
    );
    assert!(run.code == Some(0) && run.stderr.contains("ended in another way"));
}

#[test]
fn a_program_is_run_again_only_on_request_with_the_same_input_and_nothing_left_running() {
    let lab = Lab::with(&[]);
    let runs = |options: &[&str], script: &str| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, b"input\n").unwrap();
        drop(writer);
        let _ = fs::remove_file(lab.path("log"));
        let run = lab
            .run(lab.command(options).args(["--seconds", "2", "sh", "-c", script]).stdin(reader));
        (fs::read_to_string(lab.path("log")).unwrap(), run.stderr)
    };
    let (log, report) = runs(&[], "cat >>log");
    assert!(log == "input\n" && report.contains("--rerun"), "{log}");
    let (log, _) = runs(&["--rerun"], "echo $(cat) >>log");
    assert!(log.lines().count() > 1 && log.lines().all(|it| it == "input"), "{log}");
    let (log, report) = runs(&["--rerun"], "sleep 2 >/dev/null 2>&1 & cat >>log");
    assert!(log == "input\n" && report.contains("left a process running"), "{log}");
}

#[test]
fn a_latency_is_measured_on_request_and_forked_workers_take_part() {
    let lab = Lab::with(&SHAPES);
    let run = lab.causal(&["--progress", "request", "--target", "key", "./program", "alone", "2"]);
    assert!(run.json["measure"] == "latency" && run.speedups("key").contains(&50));
    let run = lab.causal(&["--target", "spare", "./program", "processes", "2"]);
    assert!(run.cpu_share("spare") > 30.0 && run.speedups("spare").contains(&50));
}

#[test]
fn a_point_that_is_passed_only_at_the_start_is_not_the_measure() {
    let lab = Lab::with(&["late_point.c", "spin.c"]);
    fs::rename(lab.path("program"), lab.path("agent-server")).unwrap();
    let run = lab.causal(&["--target", "spin", "./agent-server"]);
    assert!(run.json["progress"] == "request" && run.speedups("spin").contains(&50));
}

#[test]
fn an_empty_result_has_its_reason() {
    let lab = Lab::with(&SHAPES);
    for (arguments, reason) in [
        (&["./program", "barrier", "0.35"][..], "too few visits"),
        (
            &["--progress", "lap", "./program", "barrier", "0.1"],
            "no progress point called lap was visited. The program has: round",
        ),
        (&["--seconds", "0.2", "sh", "-c", "kill $$"], "ended by a signal"),
    ] {
        assert!(lab.causal(arguments).stderr.contains(reason), "{reason}");
    }
    assert_eq!(lab.causal(&["-o", "out.txt", "true"]).code, Some(2));
}

#[test]
fn new_threads_that_wait_for_their_creators_core_are_reported() {
    // SAFETY: sched_getcpu takes no arguments.
    let core = unsafe { libc::sched_getcpu() }.to_string();
    let run = Lab::with(&SHAPES).causal(&["taskset", "-c", &core, "./program", "unplaced", "0.5"]);
    assert!(run.code == Some(0) && run.stderr.contains("competing load"));
}

#[test]
fn cozs_header_works_and_an_unseen_wait_is_reported() {
    if !Path::new("/usr/include/coz.h").exists() {
        return support::skip("coz.h is not installed");
    }
    let run = Lab::with(&["through_coz_h.c"]).causal(&["./program"]);
    assert!(
        run.code == Some(0)
            && run.json["progress"].as_str().unwrap().ends_with("through_coz_h.c:16")
    );
    assert!(run.stderr.contains("waits that sigring cannot see"));
}

#[test]
fn the_rust_macro_is_a_progress_point() {
    if env::var_os("SIGRING_RECORDER").is_some() {
        for _ in 0..100 {
            sigring::progress!("turn");
            thread::sleep(Duration::from_millis(1));
        }
        return;
    }
    let run =
        Lab::with(&[]).causal(&[env::current_exe().unwrap().to_str().unwrap(), "the_rust_macro"]);
    assert_eq!((run.code, &run.json["progress"]), (Some(0), &"turn".into()));
}

#[test]
fn the_program_runs_on_when_the_profiler_is_killed_or_done() {
    let lab = Lab::with(&SHAPES);
    let mut command = lab.command(&["--target", "key", "./program", "mutex", "1.5"]);
    let mut profiler = command.stdout(Stdio::piped()).spawn().unwrap();
    let children = format!("/proc/{0}/task/{0}/children", profiler.id());
    let has_started = |pids: String| {
        pids.split(' ').any(|pid| {
            fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "program\n")
        })
    };
    while !has_started(fs::read_to_string(&children).unwrap()) {
        assert!(profiler.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(10));
    }
    thread::sleep(Duration::from_millis(700));
    profiler.kill().unwrap();
    profiler.wait().unwrap();
    let mut output = String::new();
    profiler.stdout.unwrap().read_to_string(&mut output).unwrap();
    assert!(output.trim().parse::<u64>().is_ok(), "{output}");

    let script = "./program mutex 1; while [ ! -e out.json ]; do sleep 0.1; done; exit 4";
    assert_eq!(lab.causal(&["--seconds", "0.5", "sh", "-c", script]).code, Some(4));
    fs::remove_file(lab.path("out.json")).unwrap();
    let run = lab.causal(&["--seconds", "0.5", "--progress", "lap", "sh", "-c", script]);
    assert!(run.code == Some(4) && run.stderr.contains("no progress point called lap"));
}
