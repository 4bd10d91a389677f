//! The program behaves as it does unprofiled.

use std::{fs::File, io::Read, process::Stdio};

use crate::{
    fixture::{self, Fixture, Setup},
    run::Run,
    support,
};

/// Records at 10 kHz, and expects the output and status of a run without the recorder.
pub fn unchanged(setup: Setup<'_>, program: &[&str]) -> Run {
    let alone = setup.command(program[0]).args(&program[1..]).output().unwrap();
    let stdout = String::from_utf8_lossy(&alone.stdout);
    assert!(alone.status.code().is_some_and(|code| code != 99), "fails by itself: {alone:?}");
    let run = setup.at_10_khz().record(program);
    run.expect(&format!("the output\n{stdout}"), run.stdout == stdout);
    run.expect(&format!("{}", alone.status), run.code == alone.status.code());
    let own_errors = run.stderr.split_once("\nHottest functions").map(|(before, _)| before);
    run.expect(
        "samples, and only the program's own errors",
        own_errors == Some(&support::stderr(&alone)),
    );
    run
}

#[test]
fn each_way_to_start_a_program_passes_its_arguments_on() {
    let fixture = Fixture::with(&["every_exec.c", "arguments.c"]);
    let run = fixture.plain().record(&["./every_exec", "arguments"]);
    run.expect("every start", run.stdout == "123456789\n".repeat(13) && run.code == Some(0));
}

#[test]
fn errno_sleeps_descriptors_and_status_are_untouched() {
    for setup in Fixture::with(&["undisturbed.c"]).setups() {
        assert_eq!(unchanged(setup, &["./undisturbed"]).code, Some(42));
    }
}

#[test]
fn its_own_masks_and_handlers_work_while_it_is_sampled() {
    for setup in Fixture::with(&["own_signals.c"]).each_clock() {
        let run = unchanged(setup, &["./own_signals"]);
        for function in
            ["after_resetting_all", "with_own_handlers", "with_all_blocked", "in_own_handler"]
        {
            let seconds = run.seconds(|stack| stack.has(function) && stack.has("main"));
            run.expect_within(function, seconds, 0.02..=0.1);
        }
    }
}

#[test]
fn its_own_use_of_the_samplers_signal_works() {
    for setup in Fixture::with(&["own_sigurg.c"]).each_clock() {
        unchanged(setup, &["./own_sigurg"]).expect_about("under_a_full_mask", 0.06);
    }
}

#[test]
fn a_signalfd_reads_the_programs_own_signals_and_none_of_ours() {
    for setup in Fixture::with(&["read_signals.c"]).each_clock() {
        let run = unchanged(setup, &["./read_signals"]);
        ["with_urgent_read", "with_all_read", "afterwards"]
            .iter()
            .for_each(|it| run.expect_about(it, 0.09));
    }
}

#[test]
fn the_older_signal_calls_work_while_it_is_sampled() {
    for setup in Fixture::with(&["old_signal_calls.c"]).each_clock() {
        unchanged(setup, &["./old_signal_calls"]).expect_about("work", 0.2);
    }
}

#[test]
fn memory_is_locked_or_refused_as_it_is_without_the_recorder() {
    let fixture = Fixture::with(&["lock_memory.c"]);
    for setup in
        fixture.setups().into_iter().filter(|setup| setup.user.is_some() || !fixture::is_root())
    {
        let run = unchanged(setup, &["./lock_memory"]);
        run.expect("both outcomes", run.stdout == "locked 1, later 1\ntoo much: -1, 12\n");
        run.expect_about("in_real_time", 0.1);
    }
}

#[test]
fn a_library_is_still_found_by_its_callers_run_path() {
    let fixture = Fixture::with(&[]).and_plugins();
    fixture.compile("load_by_name.c", "load_by_name", &["-Wl,--enable-new-dtags,-rpath,$ORIGIN"]);
    unchanged(fixture.plain(), &["./load_by_name"]).expect_about("in_a", 0.1);
}

#[test]
fn rare_ways_to_wait_fork_and_start_threads_work() {
    let fixture = Fixture::with(&["rare_ways.c"]);
    fixture.setups().into_iter().for_each(|setup| drop(unchanged(setup, &["./rare_ways"])));
}

#[test]
fn go_can_preempt_its_threads() {
    let fixture = Fixture::with(&[]);
    if !fixture.build_go("preempted.go", &[]) {
        return;
    }
    for setup in fixture.each_clock() {
        assert_eq!(unchanged(setup, &["timeout", "-sKILL", "30", "./preempted"]).code, Some(0));
    }
}

#[test]
fn go_can_preempt_its_threads_in_a_library_too() {
    let fixture = Fixture::with(&[]);
    if !fixture.build_go("preempted_library.go", &["-buildmode=c-shared", "-o", "liba.so"]) {
        return;
    }
    fixture.compile("load_by_name.c", "load", &["-Wl,-rpath,$ORIGIN"]);
    assert_eq!(unchanged(fixture.plain(), &["timeout", "-sKILL", "30", "./load"]).code, Some(0));
}

#[test]
fn children_survive_exec_an_empty_environment_and_a_change_of_user() {
    for setup in Fixture::with(&["children.c"]).setups() {
        assert_eq!(unchanged(setup, &["./children"]).stdout, "unharmed\n".repeat(4));
    }
}

#[test]
fn a_child_that_outlives_the_recorder_runs_on() {
    let fixture = Fixture::with(&["orphan.c"]);
    for setup in fixture.setups() {
        let errors = File::create(fixture.path("errors")).unwrap();
        let mut recorder = setup
            .at_10_khz()
            .recorder()
            .arg("./orphan")
            .stdout(Stdio::piped())
            .stderr(errors)
            .spawn()
            .unwrap();
        assert!(recorder.wait().unwrap().success());
        let mut output = String::new();
        recorder.stdout.unwrap().read_to_string(&mut output).unwrap();
        assert_eq!(output, "unharmed\n");
        let errors = std::fs::read_to_string(fixture.path("errors")).unwrap();
        assert!(
            errors.contains("1 of its processes outlived") && errors.ends_with("out.folded\n"),
            "{errors}"
        );
    }
}

#[test]
fn a_minimal_alternate_stack_and_a_coroutine_survive() {
    for setup in Fixture::with(&["small_stacks.c"]).setups() {
        let run = unchanged(setup, &["./small_stacks"]);
        let whole = run.seconds(|stack| stack.names[1] == "in_coroutine");
        run.expect_within("stacks that start with the coroutine", whole, 0.05..=0.15);
    }
}

#[test]
fn a_stack_with_no_guard_page_is_not_taken_for_its_neighbours() {
    for setup in Fixture::with(&["guardless.c"]).setups() {
        unchanged(setup, &["./guardless"]).expect_about("in_coroutine", 0.1);
    }
}

#[test]
fn sanitized_programs_run_and_are_sampled() {
    let fixture = Fixture::with(&[]);
    for sanitizer in ["address", "leak", "thread"] {
        fixture.compile("plain.c", "plain", &[&format!("-fsanitize={sanitizer}")]);
        for setup in fixture.setups() {
            // ThreadSanitizer cannot start under every kernel's address randomization.
            unchanged(setup, &["setarch", "-R", "./plain"]).expect_about("f", 0.1);
        }
    }
}

#[test]
fn a_child_built_for_musl_runs_unsampled() {
    let Some(compiler) = support::tool("musl-gcc") else { return };
    let fixture = Fixture::with(&[]);
    support::succeed(fixture.command(compiler.to_str().unwrap()).arg(fixture::source("plain.c")));
    let run = fixture.plain().record(&["sh", "-c", "./a.out; echo $?"]);
    run.expect("its output", run.stdout == "done\n0\n");
    run.expect("a warning", run.stderr.contains("is missing from the profile"));
}

#[test]
fn an_ignored_sigpipe_and_a_closed_stream_reach_the_program() {
    let fixture = Fixture::with(&[]);
    let script = r#"trap '' PIPE; "$@" sh -c 'grep SigIgn /proc/$$/status; [ -e /proc/$$/fd/0 ] || echo closed' <&-"#;
    let output = |recorder: &[&str]| {
        support::succeed(fixture.plain().command("sh").args(["-c", script, "sh"]).args(recorder))
    };
    let alone = output(&[]);
    assert!(alone.ends_with("\nclosed\n"), "{alone}");
    assert_eq!(output(&[env!("CARGO_BIN_EXE_sigring"), "record"]), alone);
}

#[test]
fn malloc_dlopen_throw_and_fork_loops_survive() {
    for setup in Fixture::with(&["busy_runtime.cpp"]).and_plugins().each_clock() {
        assert_eq!(unchanged(setup, &["./busy_runtime"]).stdout, "survived\n");
    }
}

#[test]
fn a_rust_panic_loop_survives() {
    for setup in Fixture::with(&["panics.rs"]).each_clock() {
        assert_eq!(unchanged(setup, &["./panics"]).stdout, "survived\n");
    }
}

#[test]
fn inherited_signal_state_and_the_users_own_preloads_reach_the_program() {
    let fixture = Fixture::with(&[]).and_plugins();
    let script =
        "grep -E 'Sig(Blk|Ign)' /proc/self/status; grep -c 'r-xp.*liba.so' /proc/self/maps";
    let output = |command: &mut std::process::Command| {
        support::succeed(command.env("LD_PRELOAD", fixture.path("liba.so")))
    };
    let alone = output(fixture.command("nohup").args(["sh", "-c", script]));
    let sigring = env!("CARGO_BIN_EXE_sigring");
    let recorded =
        output(fixture.plain().command("nohup").args([sigring, "record", "sh", "-c", script]));
    assert!(alone.ends_with("\n1\n"), "{alone}");
    assert_eq!(recorded, alone);
}
