//! Python's frames, on each version and kind of build.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    path::{Path, PathBuf},
};

use sigring::profile::Profile;

use crate::{
    fixture::{Fixture, PYTHON, Setup, source},
    run::{Run, Stack},
    support,
};

/// conda-forge's, which `.ci/run` installs. Those with a `t` are free-threaded.
const VERSIONS: [&str; 9] =
    ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
const PHASES: [&str; 8] = [
    "through_c",
    "generators",
    "coroutines",
    "threads",
    "objects",
    "recursion",
    "short_calls",
    "compiled",
];

fn conda(version: &str) -> Option<PathBuf> {
    let folder = env::var_os("SIGRING_TEST_PYTHONS").map(PathBuf::from);
    let python = folder.map(|it| it.join(format!("python-{version}/bin/python3")));
    let python = python.filter(|it| it.is_file());
    if python.is_none() {
        support::skip(&format!("SIGRING_TEST_PYTHONS has no python-{version}"));
    }
    python
}

/// conda-forge's, the system's, and any that `SIGRING_TEST_MORE_PYTHONS` lists.
fn every_python() -> Vec<PathBuf> {
    let more = env::var_os("SIGRING_TEST_MORE_PYTHONS");
    let more = more.iter().flat_map(env::split_paths);
    VERSIONS.into_iter().filter_map(conda).chain(support::tool(PYTHON)).chain(more).collect()
}

fn ask(fixture: &Fixture, python: &Path, expression: &str) -> String {
    let script = format!("import sys, sysconfig; print({expression})");
    support::succeed(fixture.command(python.to_str().unwrap()).args(["-c", &script])).trim().into()
}

pub fn with_phases() -> Fixture {
    let fixture = Fixture::with(&[]);
    fixture.compile("calls_back.c", "libcalls_back.so", &["-shared", "-fPIC"]);
    fs::copy(source("phases.py"), fixture.path("phases.py")).unwrap();
    fixture
}

/// The clock with the most samples, as the user who can reach conda's folder.
fn fastest(fixture: &Fixture) -> Setup<'_> {
    fixture.setups()[0].at_10_khz()
}

fn record(setup: Setup<'_>, options: &[&str], python: &Path, arguments: &[&str]) -> Run {
    let mut recorder = setup.recorder();
    recorder.args(options).arg("--").arg(python).args(arguments);
    let run = setup.result(recorder.output().unwrap());
    println!("{}", python.display());
    run.expect("success", run.code == Some(0));
    run
}

/// The functions of `phases.py` and of its library, without their classes, which 3.9 and 3.10 lack.
pub fn own_calls(stack: &Stack) -> String {
    let own = stack.names.iter().filter_map(|name| match name.split_once(" (") {
        Some((function, file)) if file.ends_with("phases.py)") || file.starts_with("<line") => {
            function.rsplit('.').next()
        }
        _ => ["call_back", "call_often", "spin_in_c"].into_iter().find(|it| it == name),
    });
    own.collect::<Vec<_>>().join(" ")
}

/// Nearly all the time in the last of these functions is under exactly these callers.
#[track_caller]
fn expect_calls(run: &Run, calls: &str) {
    let (_, last) = calls.rsplit_once(' ').unwrap_or(("", calls));
    let all = run.seconds(|it| own_calls(it).split(' ').any(|name| name == last));
    let right = run.seconds(|it| own_calls(it).starts_with(calls));
    run.expect(&format!("time in {last}"), all > 0.0);
    run.expect_within(calls, right / all, 0.85..=1.0);
}

fn expect_phases(run: &Run) {
    for calls in [
        "<module> through_c call_back called_back",
        "<module> generators <genexpr> produce",
        "<module> coroutines outer_task inner_task",
        "without_gil spin_in_c",
        "with_gil",
        "<module> objects __init__ 計算",
        "<module> short_calls call_often",
        "<module> compiled run_even <module> made_ev",
        "<module> compiled run_odd <module> made_od",
    ] {
        expect_calls(run, calls);
    }
    let deepest = format!("<module> recursion {}spin", "descend ".repeat(101));
    run.expect("each level of a recursion", run.seconds(|it| own_calls(it) == deepest) > 0.0);
    let is_stale = |it: &Stack| {
        ["run_even <module> made_od", "run_odd <module> made_ev"]
            .iter()
            .any(|wrong| own_calls(it).contains(wrong))
    };
    run.expect("no name of freed code", run.seconds(is_stale) == 0.0);
    let is_misordered = |it: &Stack| own_calls(it).contains("call_often <module>");
    run.expect_within("out of order", run.share(is_misordered), 0.0..=0.01);
    let is_bare = |it: &Stack| it.has("call_often") && !own_calls(it).contains("short_calls");
    let bare = run.seconds(is_bare) / run.seconds_in("call_often");
    run.expect_within("without Python frames in mid-call", bare, 0.0..=0.15);
    let has_shim = |it: &Stack| it.names.iter().any(|name| name.ends_with("(__init__)"));
    run.expect("no frame of the interpreter's making", run.seconds(has_shim) == 0.0);
}

#[test]
fn the_offsets_are_those_of_each_versions_headers() {
    let fixture = Fixture::with(&[]);
    for python in every_python() {
        let include = ask(&fixture, &python, "sysconfig.get_path('include')");
        let folders = ["", "/internal", "/internal/mimalloc"].map(|it| format!("-I{include}{it}"));
        fixture.compile(
            "python_offsets.c",
            "offsets",
            &["-O0", &folders[0], &folders[1], &folders[2]],
        );
        let printed = support::succeed(&mut fixture.command("./offsets"));
        let theirs: HashMap<_, _> = printed.lines().filter_map(|it| it.split_once(' ')).collect();

        let maps = ask(&fixture, &python, "open('/proc/self/maps').read()");
        let files = maps.lines().filter_map(|line| File::open(&line[line.find('/')?..]).ok());
        let mut found = files.filter_map(|file| sigring_sampler::collector::python::examine(&file));
        for (name, ours) in found.next().unwrap().unwrap().offsets() {
            let theirs = theirs.get(name).unwrap_or(&"0");
            assert_eq!(ours.to_string(), *theirs, "{name} of {}", python.display());
        }
    }
}

#[test]
fn each_version_shows_its_functions_and_lines_in_order() {
    let fixture = with_phases();
    let setup = fastest(&fixture);
    for python in every_python() {
        let run =
            record(setup, &["-o", "out.pb.gz"], &python, &[&["phases.py"][..], &PHASES].concat());
        expect_phases(&run);
        let has_evaluator = |it: &Stack| {
            it.has("_PyEval_EvalFrameDefault")
                && own_calls(it).contains("<module>")
                && !it.is_truncated()
        };
        run.expect("none of the interpreter's frames", run.seconds(has_evaluator) == 0.0);

        let profile = Profile::load(fixture.path("out.pb.gz")).unwrap();
        let (mut lines, mut in_loops) = (profile.lines(), 0);
        lines.retain(|it| it.function.starts_with("made_"));
        for line in lines {
            let is_loop = line.file == format!("<line {:03}>", line.line);
            assert!(is_loop || line.line == 1, "{line:?}");
            in_loops += usize::from(is_loop);
        }
        run.expect("the loops' lines", in_loops >= 3);
    }
}

#[test]
fn a_stripped_python_and_its_pools_need_no_privileges() {
    let (fixture, Some(python)) = (with_phases(), support::tool(PYTHON)) else { return };
    for setup in fixture.each_clock() {
        let run = record(setup, &[], &python, &["phases.py", "objects", "pools"]);
        expect_calls(&run, "<module> pools in_fork");
        expect_calls(&run, "in_spawn");
        let name = format!("Größe.計算 ({})", fixture.path("phases.py").display());
        run.expect("a qualified name", run.seconds_in(&name) > 0.0);
    }
}

#[test]
fn a_blocked_thread_shows_its_functions() {
    let fixture = with_phases();
    let pythons = ["3.9", "3.10", "3.12", "3.14t", "3.15"].into_iter().filter_map(conda);
    let runs = pythons.map(|python| (fixture.plain(), python));
    let unprivileged = fixture.setups().pop().zip(support::tool(PYTHON));
    for (setup, python) in runs.chain(unprivileged) {
        let run = record(setup, &["--wall"], &python, &["phases.py", "waits"]);
        for calls in ["<module> waits call_back sleep_in_callback", "on_lock"] {
            let seconds = run.seconds(|it| it.leaf() == "[blocked]" && own_calls(it) == calls);
            run.expect(calls, seconds > 0.1);
        }
    }
}

#[test]
fn a_deep_stack_keeps_its_innermost_functions() {
    let fixture = with_phases();
    for python in ["3.9", "3.14"].into_iter().filter_map(conda) {
        let run = record(fixture.plain(), &[], &python, &["phases.py", "too_deep"]);
        let spins = run.stacks.iter().filter(|it| own_calls(it).ends_with("descend spin"));
        let is_cut =
            |it: &Stack| it.is_truncated() && own_calls(it).matches("descend").count() > 1000;
        run.expect("cut stacks", spins.map(is_cut).min() == Some(true));
    }
}

#[test]
fn native_keeps_the_interpreters_frames() {
    let fixture = with_phases();
    for python in ["3.9", "3.10", "3.11", "3.14"].into_iter().filter_map(conda) {
        let run = record(fixture.plain(), &["--native"], &python, &["phases.py", "through_c"]);
        expect_calls(&run, "<module> through_c call_back called_back");
        for stack in run.stacks.iter().filter(|it| own_calls(it).ends_with("called_back spin")) {
            let from_c = stack.names.iter().skip_while(|it| *it != "call_back");
            let between = from_c.take_while(|it| !it.starts_with("called_back "));
            let evaluators = between.filter(|it| it.starts_with("_PyEval_EvalFrameDefault"));
            run.expect("its evaluator before it", evaluators.count() == 1);
        }
    }
}

#[test]
fn perf_trampolines_are_walked_through_and_left_out() {
    let fixture = with_phases();
    let setup = fastest(&fixture);
    for python in ["3.12", "3.13", "3.15"].into_iter().filter_map(conda) {
        let arguments = [&["-Xperf", "phases.py", "trampolines"][..], &PHASES].concat();
        let run = record(setup, &[], &python, &arguments);
        expect_phases(&run);
        let own =
            |also: fn(&Stack) -> bool| run.seconds(|it| !own_calls(it).is_empty() && also(it));
        run.expect_within("cut", own(Stack::is_truncated) / own(|_| true), 0.0..=0.02);
        let is_doubled = |it: &Stack| {
            it.names.iter().any(|it| it.starts_with("py::") || it.starts_with("[jit]"))
        };
        run.expect_within("with a trampoline", own(is_doubled) / own(|_| true), 0.0..=0.02);
    }
}

#[test]
fn an_embedded_python_keeps_its_hosts_frames() {
    let (fixture, Some(python)) = (Fixture::with(&[]), support::tool(PYTHON)) else { return };
    let include = format!("-I{}", ask(&fixture, &python, "sysconfig.get_path('include')"));
    let library = ask(
        &fixture,
        &python,
        "'{LIBPL}/libpython{VERSION}'.format(**sysconfig.get_config_vars())",
    );
    let (shared, archive) = (format!("{library}.so"), format!("{library}.a"));
    for flags in [&[&*shared][..], &[&archive, "-no-pie", "-lm", "-lz", "-lexpat"]] {
        fixture.compile("embeds_python.c", "host", &[&[&*include], flags].concat());
        // perf, if there is one: on a shared core the timer can miss all of a short function.
        let run = fixture.setups()[0].record(&["./host"]);
        for function in ["first", "inner", "again"] {
            let calls =
                ["main", "<module> (<string>)", &format!("{function} (<string>)"), "host_function"];
            let has_calls = |it: &Stack| {
                let mut names = it.names.iter();
                calls.iter().all(|call| names.any(|name| name == call))
            };
            run.expect(&format!("{calls:?}"), run.seconds(has_calls) > 0.0);
        }
    }
}

#[test]
fn an_unknown_version_keeps_its_native_frames_and_gets_one_line() {
    let (fixture, Some(python)) = (with_phases(), support::tool(PYTHON)) else { return };
    let version: u64 = ask(&fixture, &python, "sys.hexversion").parse().unwrap();
    let (mut file, later) = (fs::read(&python).unwrap(), 0x0363_00f0_u64);
    let words = file.as_chunks_mut().0.iter_mut();
    words.filter(|it| **it == version.to_le_bytes()).for_each(|it| *it = later.to_le_bytes());
    fs::copy(&python, fixture.path("python3")).unwrap();
    fs::write(fixture.path("python3"), file).unwrap();

    let run = record(fixture.plain(), &[], &fixture.path("python3"), &["phases.py", "recursion"]);
    run.expect("no guess", run.seconds(|it| !own_calls(it).is_empty()) == 0.0);
    run.expect("native frames", run.seconds_in("_PyEval_EvalFrameDefault") > 0.0);
    let line =
        "python3 shows its native frames and no Python functions, because it is CPython 3.99";
    run.expect("one line", run.stderr.matches(line).count() == 1);
}
