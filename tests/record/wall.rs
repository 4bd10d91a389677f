//! `record --wall`: waiting time.

use std::fs;

use crate::{
    fixture::{Fixture, NOBODY, Setup, is_root},
    run::{Run, Stack},
    support,
};

fn record(setup: Setup<'_>, options: &[&str], program: &[&str]) -> Run {
    let mut command = setup.recorder();
    let run =
        setup.result(command.arg("--wall").args(options).arg("--").args(program).output().unwrap());
    run.expect("success", run.code == Some(0));
    run
}

fn is_blocked_in(stack: &Stack, calls: &[&str]) -> bool {
    stack.leaf() == "[blocked]" && !stack.is_truncated() && stack.has_calls(calls)
}

fn report(fixture: &Fixture, arguments: &[&str]) -> serde_json::Value {
    let mut command = support::sigring();
    command.current_dir(fixture.path("")).args(["report", "--json"]).args(arguments);
    serde_json::from_str(&support::succeed(&mut command)).unwrap()
}

#[test]
fn each_function_gets_the_time_that_it_measured_itself() {
    let fixture = Fixture::with(&["known_waits.c"]);
    for setup in fixture.each_clock() {
        let run = record(setup, &[], &["./known_waits", "0.4", "0.5"]);
        let lines = run.stdout.lines().filter_map(|line| line.split_once(' '));
        let times: Vec<(_, f64)> =
            lines.map(|(name, time)| (name, time.parse().unwrap())).collect();
        let (_, whole) = times[6];
        run.expect_within("all states", run.seconds(|_| true) / whole, 0.97..=1.05);
        let error = |index: usize| (run.seconds_in(times[index].0) - times[index].1) / whole;
        // With one core, a look holds the program up, so these two neighbours are right only together.
        let has_one_core = std::thread::available_parallelism().is_ok_and(|it| it.get() == 1);
        for (index, (name, _)) in times[..6].iter().enumerate() {
            let error = if has_one_core && matches!(index, 1 | 2) {
                error(1) + error(2)
            } else {
                error(index)
            };
            // On a slow machine the shortest waits are over before a look is, and have no stack.
            let least = -0.08 - run.seconds(|it| it.has_calls(&["[unknown]", "[blocked]"])) / whole;
            let most = if name.starts_with("tiny") { 0.08 } else { 0.15 };
            run.expect_within(name, error, least..=most);
        }
    }
}

#[test]
fn each_kind_of_wait_has_its_whole_stack_with_and_without_frame_pointers() {
    let fixture = Fixture::with(&[]);
    let builds: [&[&str]; 3] =
        [&[], &["-fno-omit-frame-pointer"], &["-O0", "-fno-omit-frame-pointer"]];
    for (flags, setup) in builds.into_iter().zip(fixture.setups().into_iter().rev().cycle()) {
        fixture.compile("wait_kinds.c", "wait_kinds", flags);
        let run = record(setup, &["-o", "out.pb.gz"], &["./wait_kinds"]);
        let waits = report(&fixture, &["out.pb.gz"]);
        let waits =
            [&waits["waits"], &waits["idle"]].map(|it| it.as_array().unwrap().clone()).concat();
        let kinds = "lock condition semaphore sleep socket pipe poll epoll child futex thread";
        for kind in kinds.split(' ') {
            let function = format!("on_{kind}");
            let caller = match kind {
                "thread" => "main",
                "futex" => "start_futex",
                _ => "start",
            };
            let calls = [caller, &function];
            let seconds = run.seconds(|it| is_blocked_in(it, &calls));
            run.expect_within(&function, seconds, 0.15..=run.figure("s, with") + 0.02);
            let wait = waits.iter().find(|it| it["functions"][0] == *function).unwrap();
            // `sem_wait` jumps to a function that a stripped libc does not name.
            let kind = if kind == "semaphore" && wait["call"].is_null() { "futex" } else { kind };
            assert_eq!(wait["kind"], kind, "{flags:?}: {wait}");
        }
        for calls in [&["start", "on_stale", "under_stale_frames"][..], &["start", "on_alloca"]] {
            run.expect(calls[1], run.seconds(|it| is_blocked_in(it, calls)) > 0.15);
        }
        run.expect(
            "no stale frame",
            run.seconds(|it| it.has("stale") && it.leaf() == "[blocked]") == 0.0,
        );
        run.expect(
            "the child",
            run.seconds(|it| it.names[0] == "sleep" && it.leaf() == "[blocked]") > 0.15,
        );
        fs::remove_file(fixture.path("out.pb.gz")).unwrap();
    }
}

#[test]
fn idle_threads_are_one_line_and_a_deadlock_is_shown() {
    let fixture = Fixture::with(&["idle_pool.c"]);
    let options = ["--every", "0.4", "-o", "out.pb.gz", "-o", "out.json.gz"];
    let run = record(fixture.plain(), &options, &["./idle_pool", "20", "1500"]);
    let (table, rest) = run.stderr.split_once("Not counted above: 20 idle threads").unwrap();
    for words in ["take_both (idle_pool.c:", "← deposit", "← withdraw", "ask_backend"] {
        run.expect(words, table.contains(words));
    }
    run.expect(
        "the pool apart",
        !table.contains("idle_worker") && rest.contains("mostly in idle_worker"),
    );
    let life = run.seconds(|_| true) / 23.0;
    run.expect_within("a thread's life", life / run.figure("s, with"), 0.9..=1.01);

    let time = |files: &[&str]| report(&fixture, files)["time"].as_f64().unwrap();
    let intervals = (1..).map(|number| format!("out.{number:04}.pb.gz"));
    let intervals: Vec<_> = intervals.take_while(|name| fixture.path(name).exists()).collect();
    let sum = time(&Vec::from_iter(intervals.iter().map(String::as_str)));
    run.expect_within("the intervals' sum", sum / time(&["out.pb.gz"]), 0.999..=1.001);
    run.expect_within("one interval", time(&["out.0002.pb.gz"]) / 23.0, 0.2..=0.6);
    let types = report(&fixture, &["out.pb.gz"])["types"].to_string();
    assert!(types.contains("\"cpu\"") && types.contains("\"wall\""), "{types}");
    let file = fs::File::open(fixture.path("out.json.gz")).unwrap();
    let timeline = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
    assert!(timeline.contains("take_both") && timeline.contains("[blocked]"));
}

#[test]
fn time_with_no_core_is_runnable_in_the_function_that_was_preempted() {
    let fixture = Fixture::with(&["split.c"]);
    let script = "exec taskset -c $(taskset -pc $$ | grep -o '[0-9]*$') ./split";
    let run = record(fixture.plain(), &[], &["sh", "-c", script]);
    // The shortest of three threads on one core has had a third of it.
    let in_twenty = |leaf: &str| run.seconds(|it| it.has("twenty") && it.leaf() == leaf);
    let all = run.seconds_in("twenty");
    run.expect_within("runnable", in_twenty("[runnable]") / all, 0.55..=0.9);
    run.expect_within("blocked", in_twenty("[blocked]") / all, 0.0..=0.03);

    let run = fixture.plain().record(&["sh", "-c", script]);
    run.expect(
        "advice about cores",
        run.stderr.contains("often waited for a core") && !run.stderr.contains("--wall"),
    );
    let run = fixture.plain().record(&["sleep", "0.4"]);
    run.expect(
        "advice about --wall",
        run.figure("% blocked") > 80.0 && run.stderr.contains("--wall"),
    );
}

#[test]
fn a_process_that_may_not_be_examined_still_has_its_time() {
    let fixture = Fixture::with(&["idle_pool.c"]);
    let mut setup = fixture.plain();
    setup.user = is_root().then_some(NOBODY);
    let run = record(setup, &[], &["./idle_pool", "1", "400", "undumpable"]);
    let seconds = run.seconds(|it| it.has_calls(&["[unknown]", "[blocked]"]));
    run.expect_within("blocked", seconds / run.figure("s, with"), 3.0..=4.1);
    run.expect(
        "the cause",
        run.stderr.contains("in idle_pool has no stack") && run.stderr.contains("undumpable"),
    );
}

#[test]
fn a_daemon_is_followed_and_a_window_has_only_its_own_time() {
    let fixture = Fixture::with(&["idle_pool.c"]);
    let daemon = ["sh", "-c", "./idle_pool 0 1500 >/dev/null 2>&1 &"];
    let run =
        record(fixture.plain(), &["--follow", "--delay", "0.4", "--duration", "0.5"], &daemon);
    run.expect_within("three threads", run.seconds(|_| true) / run.figure("s, with"), 2.8..=3.2);
}

#[test]
fn short_threads_and_an_exec_from_a_thread_count_once() {
    let fixture = Fixture::with(&["request_threads.c"]);
    let run = record(fixture.plain(), &[], &["./request_threads"]);
    run.expect(
        "a row",
        run.stderr.contains("sleep       ask_backend") && !run.stderr.contains("idle threads"),
    );
    // One at a time, they sleep for 0.5 s, and for moments that a slow machine uses up.
    let is_request =
        |it: &Stack| it.names[0] != "sleep" && !it.has("main") && it.leaf() == "[blocked]";
    let elapsed: f64 = run.stdout.trim().parse().unwrap();
    run.expect_within("the requests", run.seconds(is_request), 0.45..=1.05 * elapsed);
    let after_exec = run.seconds(|it| it.names[0] == "sleep" && it.leaf() == "[blocked]");
    run.expect_within("after the exec", after_exec, 0.15..=0.3);
}
