//! A sample lands neither on the program's stacks nor inside its system calls, and takes none of its signals.

use crate::{fixture::Fixture, harmless::unchanged, support};

#[test]
fn no_sample_writes_below_a_small_stack_or_onto_an_alternate_one() {
    for setup in Fixture::with(&["tight_stacks.c"]).each_clock() {
        let run = unchanged(setup, &["./tight_stacks"]);
        run.expect("no change", run.stdout == "0\n".repeat(4));
        run.expect_about("in_small_stack", 0.2);
    }
}

#[test]
fn handlers_run_on_the_stack_and_under_the_mask_that_they_would_have_had() {
    let fixture = Fixture::with(&[]);
    fixture.compile("alt_stacks.c", "alt_stacks", &["-lm", "-D_FORTIFY_SOURCE=2"]);
    for setup in fixture.each_clock() {
        let run = unchanged(setup, &["./alt_stacks"]);
        let seconds = run.seconds(|stack| stack.has("main") && stack.has("in_handler"));
        run.expect_within("in the handler", seconds, 0.05..=0.15);
    }
}

#[test]
fn rust_reports_a_stack_overflow() {
    let fixture = Fixture::with(&["overflows.rs"]);
    let run = fixture.plain().at_10_khz().record(&["sh", "-c", "ulimit -c 0; ./overflows"]);
    run.expect("its message", run.stderr.contains("has overflowed its stack"));
    run.expect("an abort", run.code == Some(128 + libc::SIGABRT));
}

#[test]
fn signal_stacks_cost_little_and_are_reused() {
    let fixture = Fixture::with(&["many_threads.c"]);
    let sizes =
        |text: &str| Vec::from_iter(text.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
    let alone = sizes(&support::succeed(&mut fixture.command("./many_threads")));
    let run = fixture.plain().record(&["./many_threads"]);
    let [resident, mapped, _, mapped_again, _, before_turns, _, after_turns] =
        sizes(&run.stdout)[..]
    else {
        return run.expect("four lines", false);
    };
    run.expect_within("resident KB a thread", (resident - alone[0]) / 2000.0, 0.0..=16.0);
    run.expect_within("KB mapped for the second round", mapped_again - mapped, -1024.0..=1024.0);
    run.expect_within(
        "KB mapped for threads in turn",
        after_turns - before_turns,
        -1024.0..=1024.0,
    );
}

#[test]
fn long_system_calls_are_neither_interrupted_nor_cut_short() {
    for setup in Fixture::with(&["long_calls.c"]).each_clock() {
        unchanged(setup, &["./long_calls"]).expect_about("in_user_mode", 0.2);
    }
}

#[test]
fn a_wait_in_io_uring_never_fails_and_its_system_time_is_a_total() {
    let fixture = Fixture::with(&["ring_waits.c"]);
    for (setup, program) in
        fixture.each_clock().into_iter().zip([&["./ring_waits"][..], &["./ring_waits", "inline"]])
    {
        let run = unchanged(setup, program);
        if run.stdout == "no io_uring\n" {
            return support::skip("io_uring is refused");
        }
        run.expect("the total", run.stderr.contains("a sample could make a wait in io_uring fail"));
        run.expect_about("in_user_mode", 0.1);
    }
}

#[test]
fn no_signal_that_it_sends_to_a_thread_is_lost() {
    for setup in Fixture::with(&["thread_signals.c"]).each_clock() {
        let run = unchanged(setup, &["./thread_signals"]);
        run.expect("the thread's samples", run.seconds_in("in_thread") > 0.0);
    }
}

#[test]
fn its_handler_gets_its_own_descriptors_signals_and_no_perf_events() {
    let fixture = Fixture::with(&["stray_signals.c"]);
    let mut recorder = fixture.plain().recorder();
    // With no terminal, so that the clock can move to `SIGWINCH`.
    let run = fixture
        .plain()
        .result(recorder.args(["--", "setsid", "-w", "./stray_signals"]).output().unwrap());
    run.expect("only the pipe's", run.stdout == "0 1\n");
}

#[test]
fn a_wait_for_a_signal_ends_only_after_its_handler() {
    let fixture = Fixture::with(&["suspends.c"]);
    unchanged(fixture.plain(), &["./suspends"]);
}

#[test]
fn resizing_the_terminal_ends_no_sleep() {
    let fixture = Fixture::with(&["on_terminal.c"]);
    let run = unchanged(fixture.plain(), &["./on_terminal"]);
    run.expect("a whole sleep", run.stdout == "the sleep gave 0\n");
    run.expect("the reason for the gap", run.stderr.contains("needs SIGURG for itself"));
    run.expect_about("after_leaving", 0.1);
}

#[test]
fn a_stopped_recorder_holds_no_fork_up() {
    let fixture = Fixture::with(&["double_forks.c"]);
    let run = fixture.plain().record(&["./double_forks"]);
    // Each wait for the recorder would time out, and leave that child unsampled.
    run.expect("no wait", ["0\n", "1\n"].contains(&&*run.stdout));
}

#[test]
fn a_usual_sample_makes_no_system_call() {
    let fixture = Fixture::with(&["trace_samples.c"]);
    for setup in fixture.each_clock().into_iter().filter(|it| it.clock == "perf") {
        let run = setup.record(&["./trace_samples"]);
        run.expect("most of 200", run.stdout.parse::<u32>().is_ok_and(|count| count > 100));
    }
}

#[test]
fn a_sample_has_the_name_that_its_thread_had_then() {
    let fixture = Fixture::with(&["renames.c"]);
    for setup in fixture.each_clock() {
        let run = setup.record(&["./renames"]);
        for name in ["by_prctl", "by_syscall", "by_pthread", "by_other", "by_proc"] {
            let named = run.seconds(|it| it.has_calls(&["main", name]) && it.names[0] == name);
            run.expect(
                name,
                named > 0.0 && named == run.seconds(|it| it.has_calls(&["main", name])),
            );
        }
    }
}
