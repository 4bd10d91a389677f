//! Stacks are whole and named, or marked where they are not.

use std::fs;

use crate::{
    fixture::{self, Fixture},
    run::Stack,
    support,
};

#[test]
fn a_program_that_is_killed_or_crashes_keeps_its_named_frames() {
    for setup in Fixture::with(&["load_and_die.c"]).and_plugins().setups() {
        for signal in [libc::SIGKILL, libc::SIGSEGV] {
            let run = setup.record(&["./load_and_die", &signal.to_string()]);
            run.expect("the signal's status", run.code == Some(128 + signal));
            run.expect_within(
                "in the library",
                run.seconds(|it| it.has_calls(&["main", "run", "in_a"])),
                0.15..=0.25,
            );
        }
    }
}

#[test]
fn cpp_frames_are_named_with_inlines_from_a_separate_debug_file() {
    let fixture = Fixture::with(&["inlined.cpp"]);
    let objcopy = |arguments: &[&str]| support::succeed(fixture.command("objcopy").args(arguments));
    objcopy(&["--only-keep-debug", "--compress-debug-sections", "inlined", "inlined.debug"]);
    objcopy(&["--strip-all", "--add-gnu-debuglink=inlined.debug", "inlined"]);

    let run = fixture.plain().record(&["./inlined"]);
    let calls = ["shop::Cart<int>::total(int)", "shop::Cart<int>::weigh(int)", "burn"];
    run.expect_within("inlined calls", run.share(|stack| stack.has_calls(&calls)), 0.9..=1.0);
    run.expect("the hot line", run.stderr.contains("burn.h:"));

    fs::remove_file(fixture.path("inlined.debug")).unwrap();
    let run = fixture.plain().record(&["./inlined"]);
    let is_whole_but_unnamed =
        |stack: &Stack| stack.leaf().starts_with("inlined+0x") && !stack.is_truncated();
    run.expect_within("module and offset", run.share(is_whole_but_unnamed), 0.8..=1.0);
}

#[test]
fn rust_frames_are_named_with_inlines() {
    let run = Fixture::with(&["panics.rs"]).plain().record(&["./panics"]);
    let calls = ["panics::main", "panics::outer", "panics::inner"];
    run.expect("inlined calls", run.seconds(|stack| stack.has_calls(&calls)) > 0.0);
}

#[test]
fn a_c_name_is_not_read_as_a_cpp_type() {
    Fixture::with(&["plain.c"]).plain().record(&["./plain"]).expect_about("f", 0.1);
}

#[test]
fn time_with_the_signal_blocked_is_reported_and_charged_to_nobody() {
    for setup in Fixture::with(&["held_back.c"]).setups() {
        let run = setup.record(&["./held_back"]);
        run.expect_within("all samples", run.seconds(|_| true), 0.05..=0.15);
        run.expect("a warning", run.stderr.contains("keeps SIGURG blocked"));
    }
}

#[test]
fn a_thread_whose_first_signal_merges_with_another_signal_is_still_sampled() {
    for mut setup in Fixture::with(&["first_signal.c"]).each_clock() {
        // Slower than the timer, so that its signal is the first to be pending.
        setup.hz = 50;
        let run = setup.record(&["./first_signal"]);
        for function in ["after_the_timers", "after_its_own"] {
            run.expect_within(function, run.seconds_in(function), 0.2..=0.45);
        }
    }
}

#[test]
fn what_cannot_be_unwound_is_marked_and_counted() {
    let fixture = Fixture::with(&[]);
    fixture.compile(
        "bare.c",
        "bare.o",
        &["-c", "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
    );
    fixture.compile("hard_stacks.c", "hard_stacks", &["bare.o"]);
    for setup in fixture.setups() {
        let run = setup.record(&["./hard_stacks"]);
        for start in ["without_unwind_data", "recurse", "[jit]+0x"] {
            let seconds =
                run.seconds(|stack| stack.is_truncated() && stack.names[2].starts_with(start));
            run.expect_within(start, seconds, 0.1..=0.2);
        }
        let deepest =
            run.stacks.iter().map(|it| it.names.iter().filter(|it| *it == "recurse").count());
        run.expect_within("frames", deepest.max().unwrap() as f64, 1020.0..=1024.0);
        let ends = [
            "at the limit of 1024 frames",
            "in hard_stacks",
            "in generated code",
            "-fno-omit-frame-pointer",
        ];
        run.expect("where they end, and what to do", ends.iter().all(|it| run.stderr.contains(it)));
        let taken = run.figure("taken,");
        run.expect_within("too deep", run.figure("too deep") / taken, 0.2..=0.45);
        run.expect_within("no unwind data", run.figure("without unwind data") / taken, 0.55..=0.8);
    }
}

#[test]
fn a_build_of_hundreds_of_processes_gets_named_whole_stacks() {
    if support::tool("make").is_none() {
        return;
    }
    let fixture = Fixture::with(&[]);
    for file in ["burn.h", "plugin.c"] {
        fs::copy(fixture::source(file), fixture.path(file)).unwrap();
    }
    let targets: String = (0..50).map(|n| format!(" f{n}")).collect();
    let rules =
        format!("all:{targets}\nf%:\n\tcc -O1 -pipe -c -DNAME=$@ plugin.c -o $@.o && rm $@.o\n");
    fs::write(fixture.path("Makefile"), rules).unwrap();
    for setup in fixture.each_clock() {
        let run = setup.record(&["make", "-s", "-j2"]);
        run.expect("success", run.code == Some(0));
        run.expect_within("whole", run.share(|stack| !stack.is_truncated()), 0.97..=1.0);
        run.expect_within("unknown", run.share(|stack| stack.has("[unknown]")), 0.0..=0.005);
        let is_compiler =
            |stack: &Stack| stack.names[0] == "cc1" && stack.has("toplev::main(int, char**)");
        run.expect_within("in the compiler", run.share(is_compiler), 0.5..=1.0);
    }
}
