//! The time goes where it was spent, and what is missing is reported.

use std::fs;

use crate::{
    fixture::{Fixture, PYTHON},
    support,
};

#[test]
fn three_threads_read_their_split_and_total() {
    for setup in Fixture::with(&["split.c"]).setups() {
        let run = setup.record(&["./split"]);
        for (function, share) in [("fifty", 0.5), ("thirty", 0.3), ("twenty", 0.2)] {
            run.expect_within(
                function,
                run.share(|stack| stack.has(function)),
                share - 0.03..=share + 0.03,
            );
        }
        run.expect_within(
            "sampled over covered",
            run.seconds(|_| true) / run.covered_seconds(),
            0.95..=1.05,
        );
        run.expect_within(
            "folded over reported",
            run.seconds(|_| true) / run.figure("s sampled"),
            0.999..=1.001,
        );
        if setup.clock == "perf" {
            run.expect_within("rate", run.figure("Hz delivered"), 950.0..=1050.0);
        }
    }
}

#[test]
fn system_time_is_charged_to_its_caller() {
    for setup in Fixture::with(&["system_time.c"]).setups() {
        let run = setup.record(&["./system_time"]);
        run.expect_within("user mode", run.seconds_in("in_user_mode"), 0.34..=0.46);
        run.expect_within("kernel", run.seconds_in("in_the_kernel"), 0.34..=0.46);
    }
}

#[test]
fn xz_workers_that_block_all_signals_are_charged_to_liblzma() {
    if support::tool("xz").is_none() {
        return;
    }
    let fixture = Fixture::with(&[]);
    let text: String = (0..250_000u64).map(|n| format!("{}\n", n * n % 1_000_003)).collect();
    fs::write(fixture.path("text"), text).unwrap();
    for setup in fixture.each_clock() {
        let run = setup.record(&["xz", "-T2", "--block-size=500000", "-c", "text"]);
        let in_liblzma = |name: &String| name.contains("lzma");
        let in_worker = run.share(|stack| {
            stack.names.iter().any(in_liblzma)
                && !stack.names[1..3].iter().any(|name| name.contains("libc_start"))
        });
        run.expect_within("liblzma workers", in_worker, 0.9..=1.0);
        run.expect_within(
            "sampled over covered",
            run.seconds(|_| true) / run.covered_seconds(),
            0.85..=1.15,
        );
    }
}

#[test]
fn python_stacks_reach_the_entry_point() {
    let fixture = Fixture::with(&[]);
    if !fixture.add_json_job() {
        return;
    }
    for setup in fixture.each_clock() {
        let run = setup.record(&[PYTHON, "job.py", "30"]);
        run.expect_within("from _start", run.share(|stack| stack.names[1] == "_start"), 0.97..=1.0);
        run.expect_within(
            "in _json",
            run.share(|stack| stack.names.iter().any(|name| name.starts_with("_json"))),
            0.5..=1.0,
        );
    }
}

#[test]
fn threads_forks_and_execs_are_followed_with_every_descriptor_closed() {
    for setup in Fixture::with(&["family.c"]).setups() {
        let run = setup.record(&["./family"]);
        for function in ["in_parent", "in_child", "in_thread", "after_exec"] {
            run.expect_about(function, 0.15);
        }
    }
}

#[test]
fn two_libraries_at_one_address_each_get_their_half() {
    let fixture = Fixture::with(&["reload.c"]);
    let builds = ["-Wl,--build-id", "-Wl,--build-id=none"];
    for (build, setup) in builds.into_iter().zip(fixture.each_clock().into_iter().cycle()) {
        fixture.add_plugins(&[build]);
        // The shorter turn is over before the collector looks, so only the handler can get it right.
        for (turn, slack) in [("300", 0.05), ("0.7", 0.15)] {
            let run = setup.record(&["./reload", turn]);
            let (a, b) = (run.seconds_in("in_a"), run.seconds_in("in_b"));
            run.expect_within("a's part", a / (a + b), 0.5 - slack..=0.5 + slack);
            let burned: f64 = run.stdout.trim().parse().unwrap();
            run.expect_within("both over their time", (a + b) / burned, 0.85..=1.15);
            run.expect_within("unknown", run.share(|stack| stack.has("[unknown]")), 0.0..=0.02);
        }
    }
}

#[test]
fn short_threads_show_and_leak_nothing() {
    for setup in Fixture::with(&["short_threads.c"]).each_clock() {
        let run = setup.record(&["./short_threads"]);
        let held: Vec<_> = run.stdout.lines().collect();
        run.expect(
            "the same descriptors, timers and events",
            held.len() == 3 && held[0] == held[1],
        );
        let burned: f64 = held[2].parse().unwrap();
        run.expect_within("brief over its time", run.seconds_in("brief") / burned, 0.8..=1.3);
        let shown = run.seconds(|_| true) / run.covered_seconds();
        println!("sampled over covered {shown:.3}");
        run.expect(
            "the rest reported",
            shown > 0.965 || run.stderr.contains("is missing from the profile"),
        );
    }
}
