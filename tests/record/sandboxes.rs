//! Programs under seccomp filters and limits of their own.

use crate::{fixture::Fixture, harmless::unchanged};

#[test]
fn a_filter_that_could_kill_ends_the_sampling_and_not_the_program() {
    let fixture = Fixture::with(&["sandboxed.c"]);
    let ways = ["allow-list", "all-threads", "harmful", "inline"];
    for (way, setup) in ways.into_iter().zip(fixture.setups().into_iter().cycle()) {
        let run = unchanged(setup, &["./sandboxed", way]);
        run.expect(
            way,
            run.stdout == "done\n" && run.stderr.contains("unsampled under a seccomp filter"),
        );
        // On a shared core the timer may owe time to a next sample, which never comes here.
        if setup.clock == "perf" {
            run.expect_about("before", 0.04);
        }
    }
}

#[test]
fn under_a_harmless_filter_it_is_still_sampled() {
    for setup in Fixture::with(&["sandboxed.c"]).each_clock() {
        unchanged(setup, &["./sandboxed", "harmless"]).expect_about("after", 0.1);
    }
}

#[test]
fn a_tight_address_space_is_left_to_the_program() {
    let fixture = Fixture::with(&[]);
    let script =
        "ulimit -v 80000; dd if=/dev/zero of=/dev/null bs=64M count=1 status=none; echo $?";
    let run = fixture.plain().record(&["sh", "-c", script]);
    run.expect("room for its buffer", run.stdout == "0\n");
}

#[test]
fn it_may_make_the_time_stamp_counter_fault() {
    for setup in Fixture::with(&["no_counter.c"]).each_clock() {
        unchanged(setup, &["./no_counter"]).expect_about("main", 0.07);
    }
}

#[test]
fn a_harmless_filter_in_one_process_vouches_for_no_other_process() {
    let fixture = Fixture::with(&["sandboxed.c"]);
    let script = "./sandboxed harmless && ./sandboxed inline";
    let run = unchanged(fixture.plain(), &["sh", "-c", script]);
    run.expect("both to end", run.stdout == "done\ndone\n");
}
