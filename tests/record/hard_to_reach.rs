//! Threads, processes and modules that a preload library does not usually see.

use crate::{
    fixture::{Fixture, is_root},
    support,
};

fn fixture() -> Fixture {
    let fixture = Fixture::with(&["hidden.c"]).and_plugins();
    fixture.compile("thread_plugin.c", "libthread.so", &["-shared", "-fPIC"]);
    fixture
}

/// Each way runs on the next setup in turn, to keep the test short.
fn expect_whole(ways: &[&str], function: &str, least: f64) {
    let fixture = fixture();
    for (way, setup) in ways.iter().zip(fixture.setups().into_iter().rev().cycle()) {
        let run = setup.record(&["./hidden", way]);
        run.expect("success", run.code == Some(0));
        run.expect_within(
            way,
            run.seconds(|it| it.has(function) && !it.is_truncated()),
            least..=0.48,
        );
    }
}

#[test]
fn threads_and_children_that_start_unseen_are_sampled() {
    if fixture().setups().iter().any(|setup| setup.clock == "perf") {
        // On a slow machine the recorder's rounds are further apart, to keep to their share of a core.
        expect_whole(&["deepbind", "dlmopen", "timer", "clone"], "work", 0.1);
    }
}

#[test]
fn libraries_without_a_lasting_file_or_address_keep_their_names() {
    expect_whole(&["undumpable", "memfd", "unloaded", "deleted"], "in_a", 0.32);
}

#[test]
fn code_that_was_moved_to_anonymous_memory_keeps_its_names() {
    expect_whole(&["moved"], "work", 0.32);
}

#[test]
fn what_can_get_no_clock_is_reported_by_name() {
    let fixture = fixture();
    fixture.compile("no_perf.c", "no_perf", &[]);
    fixture.compile("split.c", "fixed", &["-static"]);
    let mut confined = fixture.plain().command("./no_perf");
    confined.args([
        env!("CARGO_BIN_EXE_sigring"),
        "record",
        "sh",
        "-c",
        "./hidden deepbind; ./fixed; true",
    ]);
    let run = fixture.plain().result(confined.output().unwrap());
    run.expect("both names", run.stderr.contains("in fixed: ") && run.stderr.contains("hidden"));
}

#[test]
fn a_program_started_through_the_loader_is_sampled() {
    let loader = if cfg!(target_arch = "x86_64") {
        "/lib64/ld-linux-x86-64.so.2"
    } else {
        "/lib/ld-linux-aarch64.so.1"
    };
    let fixture = fixture();
    let run = fixture.plain().record(&[loader, "./hidden", "plain"]);
    run.expect_within("work", run.seconds(|it| it.has_calls(&["main", "work"])), 0.32..=0.48);
}

#[test]
fn children_in_new_namespaces_are_sampled() {
    let fixture = fixture();
    let sandbox =
        ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--net"];
    if !fixture
        .command(sandbox[0])
        .args(&sandbox[1..])
        .arg("true")
        .status()
        .is_ok_and(|it| it.success())
    {
        return support::skip("namespaces are refused");
    }
    for setup in fixture
        .setups()
        .into_iter()
        .filter(|it| it.user.is_none() || !is_root() || it.clock == "perf")
    {
        let run = setup.record(&[&sandbox[..], &["sh", "-c", "./hidden deleted; true"]].concat());
        run.expect_within("in_a", run.seconds(|it| it.has("main") && it.has("in_a")), 0.32..=0.48);
    }
}

#[test]
fn the_kernels_account_has_children_that_nobody_waits_for_and_no_other_processes() {
    let fixture = fixture();
    for way in ["unwaited", "grandchild"] {
        let run = fixture.plain().record(&["./hidden", way]);
        run.expect_within(way, run.covered_seconds(), 0.25..=0.6);
        run.expect_within("work", run.seconds_in("work"), 0.2..=0.48);
    }
}

#[test]
fn deleted_programs_keep_their_names_and_lose_their_files() {
    let fixture = Fixture::with(&["plain.c"]);
    let script = "for n in 1 2 3 4 5; do cp plain copy$n; ./copy$n >/dev/null; rm copy$n; done
        held() { { cat /proc/$PPID/maps; ls -l /proc/$PPID/fd; } | grep -c 'copy. (deleted)'; }
        for try in $(seq 100); do [ $(held) = 0 ] || sleep 0.1; done; held";
    let run = fixture.plain().record(&["sh", "-c", script]);
    run.expect("no file held", run.stdout == "0\n");
    run.expect_within("f", run.seconds(|it| it.has_calls(&["main", "f"])), 0.4..=0.6);
}
