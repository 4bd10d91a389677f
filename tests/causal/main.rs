//! `sigring causal` leaves a program unharmed, and says what it found or why it found nothing. No test
//! here depends on how large a gain is. `sigring-record` tests gains on a simulated clock, and `accuracy`
//! among the benchmarks measures them.
#![cfg(sampler)]

mod fixture;
mod hand_overs;

use sigring_test_support as support;

use std::{
    env, fs,
    io::Read,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use fixture::{Fixture, Run, SHAPES, root};

#[test]
fn a_function_and_a_line_get_their_points_in_every_output() {
    let fixture = Fixture::with(&SHAPES);
    let source = fs::read_to_string(root().join("tests/causal/programs/shapes.h")).unwrap();
    let line = format!(
        "shapes.h:{}",
        1 + source.lines().position(|it| it.starts_with("WORK spare")).unwrap()
    );
    let outputs =
        ["-o", "out.svg", "-o", "out.coz", "--target", "key", "--target", &line, "--target", "kye"];
    let run = fixture.causal(&[&outputs[..], &["--", "./program", "barrier", "4"]].concat());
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
    for line in
        ["Predicted cut in the time per visit to ", "   25% faster   50% faster  CPU time  Target"]
    {
        assert!(manual.contains(line) && run.stderr.contains(line), "{line}");
    }
    let key = run.target("key");
    let objects = [&run.json, key, &key["points"][0], &key["withheld"][0]];
    for key in objects.iter().filter_map(|it| it.as_object()).flat_map(|object| object.keys()) {
        assert!(
            manual.contains(&format!("\"{key}\"")) || manual.contains(&format!("`{key}`")),
            "{key}"
        );
    }

    let [plots, coz] =
        ["out.svg", "out.coz"].map(|name| fs::read_to_string(fixture.path(name)).unwrap());
    assert_eq!(plots.matches("<g ").count(), 2);
    let lines: Vec<Vec<&str>> = coz.lines().map(|line| line.split('\t').collect()).collect();
    for pair in lines[1..lines.len() - 1].chunks(2) {
        assert!(
            pair[0][0] == "experiment" && pair[1][..2] == ["throughput-point", "name=round"],
            "{pair:?}"
        );
    }
    let is_stated =
        |name| run.target(name)["points"].as_array().unwrap().iter().any(|it| it["speedup"] == 50);
    let found = ["shapes.h:", "speedup=0.00", "speedup=0.50"].iter().all(|it| coz.contains(it));
    assert_eq!(found, is_stated("key") || is_stated(&line), "{coz}");
}

#[test]
fn the_manuals_first_example_builds_and_is_measured_at_its_progress_point() {
    let (fixture, manual) = (Fixture::with(&[]), include_str!("../../docs/causal.md"));
    let after = |start| manual.split_once(start).unwrap().1;
    let source = after("```c\n").split("```").next().unwrap();
    assert!(source.contains("job < 10000;"));
    fs::write(fixture.path("jobs.c"), source.replace("job < 10000;", "job < 1000;")).unwrap();
    let arguments = after("\n$ cc ").lines().next().unwrap();
    fixture.shell(&format!("cc {}", arguments.replace("core/capi/include", "\"$H\"")));
    let arguments = after("\n$ sigring causal ").lines().next().unwrap();
    let run = fixture.causal(&Vec::from_iter(arguments.split(' ')));
    assert_eq!((run.code, &run.json["progress"]), (Some(0), &"job".into()));
    assert!(run.cpu_share("decode") > 0.0, "{}", run.json);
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
    let picked = names(Fixture::with(&SHAPES).causal(&["./program", "five", "1000"]));
    assert!(
        ["after", "before", "between", "key", "spare"]
            .iter()
            .all(|it| picked.contains(&it.to_string())),
        "{picked:?}"
    );
    assert!(!picked.contains(&"thread".into()) && !picked.contains(&"main".into()), "{picked:?}");
    let picked = names(Fixture::with(&["rust_shapes.rs"]).causal(&[
        "--clock",
        "timer",
        "./program",
        "pool",
        "1000",
    ]));
    assert!(
        ["rust_shapes::shapes::key", "rust_shapes::shapes::spare"]
            .iter()
            .all(|it| picked.contains(&it.to_string())),
        "{picked:?}"
    );
}

#[test]
fn every_wrapped_call_does_what_it_does_unprofiled() {
    let fixture = Fixture::with(&["every_wait.c"]);
    fs::copy(env!("CARGO_BIN_EXE_sigring"), fixture.path("sigring")).unwrap();
    // SAFETY: geteuid takes no arguments.
    let other_user = (unsafe { libc::geteuid() } == 0).then_some(65534);
    for (clock, user) in [("auto", other_user), ("timer", None)] {
        // Through a shell, since a fork elsewhere in this process may still hold the copy open.
        let mut command = Command::new("/bin/sh");
        command.current_dir(&fixture.folder).env("XDG_CACHE_HOME", fixture.path(clock));
        command.args([
            "-c",
            r#"./sigring causal --clock $0 --target work -o out.json -o $0.svg ./program"#,
            clock,
        ]);
        user.inspect(|user| _ = command.uid(*user).gid(*user));
        let run = fixture.run(&mut command);
        assert_eq!((run.code, &*run.stdout), (Some(9), "1200000\n"));
        assert_eq!(run.json["progress"], "<round> & \"so\"\ton");
        assert!(
            fs::read_to_string(fixture.path(&format!("{clock}.svg")))
                .unwrap()
                .contains("&lt;round&gt; &amp;")
        );
    }
}

#[test]
fn a_program_with_no_progress_point_is_run_again_with_its_output_kept_once() {
    let fixture = Fixture::with(&SHAPES);
    let run = fixture.run(
        fixture
            .command(&["--rerun", "--seconds", "3", "--target", "key", "./program", "queue", "100"])
            .env("NO_PROGRESS", "1"),
    );
    assert_eq!(
        (run.code, run.stdout.lines().count(), &run.json["measure"]),
        (Some(0), 1, &"runs".into())
    );
    assert!([25, 50].iter().all(|it| run.speedups("key").contains(it)));

    let once = "./program alone 100; test ! -e ran && touch ran";
    let run = fixture.run(
        fixture
            .command(&["--rerun", "sh", "-c", &once.replace("alone", "queue")])
            .env("NO_PROGRESS", "1"),
    );
    assert!(run.code == Some(0) && run.stderr.contains("ended in another way"));

    // Like `make`, it has nothing left to do the second time.
    let once = "echo >>log; test -e built || { ./program queue 200; touch built; }";
    let run = fixture.run(fixture.command(&["--rerun", "sh", "-c", once]).env("NO_PROGRESS", "1"));
    assert!(run.stderr.contains("a different amount of work"));
    assert_eq!(fs::read_to_string(fixture.path("log")).unwrap(), "\n\n");
}

#[test]
fn a_program_is_run_again_only_on_request_with_the_same_input_and_nothing_left_running() {
    let fixture = Fixture::with(&[]);
    let runs = |options: &[&str], script: &str| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, b"input\n").unwrap();
        drop(writer);
        let _ = fs::remove_file(fixture.path("log"));
        let run = fixture.run(
            fixture.command(options).args(["--seconds", "2", "sh", "-c", script]).stdin(reader),
        );
        (fs::read_to_string(fixture.path("log")).unwrap(), run.stderr)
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
    let fixture = Fixture::with(&SHAPES);
    let run =
        fixture.causal(&["--progress", "request", "--target", "key", "./program", "alone", "2"]);
    assert!(run.json["measure"] == "latency" && run.speedups("key").contains(&50));
    let run = fixture.causal(&["--target", "spare", "./program", "processes", "2"]);
    assert!(run.cpu_share("spare") > 30.0 && run.speedups("spare").contains(&50));
}

#[test]
fn a_point_that_is_passed_only_at_the_start_is_not_the_measure() {
    let fixture = Fixture::with(&["late_point.c", "spin.c"]);
    fs::rename(fixture.path("program"), fixture.path("agent-server")).unwrap();
    let run = fixture.causal(&["--target", "spin", "./agent-server"]);
    assert!(run.json["progress"] == "request" && run.speedups("spin").contains(&50));
}

#[test]
fn an_empty_result_has_its_reason() {
    let fixture = Fixture::with(&SHAPES);
    for (arguments, reason) in [
        (&["./program", "barrier", "0.35"][..], "too few visits"),
        (
            &["--progress", "lap", "./program", "barrier", "0.1"],
            "no progress point called lap was visited. The program has: round",
        ),
        (&["--seconds", "0.2", "sh", "-c", "kill $$"], "ended by a signal"),
    ] {
        assert!(fixture.causal(arguments).stderr.contains(reason), "{reason}");
    }
    assert_eq!(fixture.causal(&["-o", "out.txt", "true"]).code, Some(2));
}

#[test]
fn threads_that_wait_for_a_core_have_their_gains_withheld_in_every_output() {
    // SAFETY: sched_getcpu takes no arguments.
    let core = unsafe { libc::sched_getcpu() }.to_string();
    let fixture = Fixture::with(&SHAPES);
    let options = ["-o", "out.svg", "-o", "out.coz", "--target", "key"];
    // Two busy threads on one core.
    let script = "./program alone 2.5 & NO_PROGRESS=1 ./program queue 2.5; wait";
    let run =
        fixture.causal(&[&options[..], &["taskset", "-c", &core, "sh", "-c", script]].concat());
    assert!(run.code == Some(0) && !run.stderr.contains('±'));
    let key = run.target("key");
    assert!(key["points"][0].is_null() && key["withheld"][0]["reason"].is_string(), "{key}");
    let [plots, coz] =
        ["out.svg", "out.coz"].map(|name| fs::read_to_string(fixture.path(name)).unwrap());
    assert!(
        plots.contains("gains withheld")
            && !plots.contains("<circle")
            && !coz.contains("experiment")
    );
}

#[test]
fn a_function_that_only_sleeps_is_picked() {
    let run = Fixture::with(&SHAPES).causal(&["./program", "sleepers", "300"]);
    assert!(run.target("key_sleep").is_object() && run.target("spare_sleep").is_object());
}

#[test]
fn a_daemon_is_followed_only_on_request() {
    let fixture = Fixture::with(&SHAPES);
    let script = "./program barrier 2 >period 2>&1 & exit 4";
    let run = fixture.causal(&["--follow", "--target", "key", "sh", "-c", script]);
    assert!(run.code == Some(4) && !run.speedups("key").is_empty());
    assert_ne!(fs::read_to_string(fixture.path("period")).unwrap(), "");

    let script = "./program barrier 1.5 2>&1 & sleep 0.2";
    assert!(fixture.causal(&["sh", "-c", script]).stderr.contains("--follow waits for them"));
}

#[test]
fn cozs_header_works() {
    if !Path::new("/usr/include/coz.h").exists() {
        return support::skip("coz.h is not installed");
    }
    let run = Fixture::with(&["through_coz_h.c"]).causal(&["./program"]);
    assert!(
        run.code == Some(0)
            && run.json["progress"].as_str().unwrap().ends_with("through_coz_h.c:16")
    );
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
    let run = Fixture::with(&[])
        .causal(&[env::current_exe().unwrap().to_str().unwrap(), "the_rust_macro"]);
    assert_eq!((run.code, &run.json["progress"]), (Some(0), &"turn".into()));
}

#[test]
fn the_program_runs_on_when_the_profiler_is_killed_or_done() {
    let fixture = Fixture::with(&SHAPES);
    let mut command = fixture.command(&["--target", "key", "./program", "mutex", "1.5"]);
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
    assert_eq!(fixture.causal(&["--seconds", "0.5", "sh", "-c", script]).code, Some(4));
    fs::remove_file(fixture.path("out.json")).unwrap();
    let run = fixture.causal(&["--seconds", "0.5", "--progress", "lap", "sh", "-c", script]);
    assert!(run.code == Some(4) && run.stderr.contains("no progress point called lap"));
}
