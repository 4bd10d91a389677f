//! The program behaves as it does unprofiled.

use std::{fs::File, io::Read, process::Stdio};

use crate::{
    lab::{Lab, Setup},
    run::Run,
    support,
};

/// Records at 10 kHz, and expects the output and status of a run without the recorder.
fn unchanged(setup: Setup<'_>, program: &[&str]) -> Run {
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
fn errno_sleeps_descriptors_and_status_are_untouched() {
    for setup in Lab::with(&["undisturbed.c"]).setups() {
        assert_eq!(unchanged(setup, &["./undisturbed"]).code, Some(42));
    }
}

#[test]
fn its_own_masks_and_handlers_work_while_it_is_sampled() {
    for setup in Lab::with(&["own_signals.c"]).setups() {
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
fn children_survive_exec_an_empty_environment_and_a_change_of_user() {
    for setup in Lab::with(&["children.c"]).setups() {
        assert_eq!(unchanged(setup, &["./children"]).stdout, "unharmed\n".repeat(4));
    }
}

#[test]
fn a_child_that_outlives_the_recorder_runs_on() {
    let lab = Lab::with(&["orphan.c"]);
    for setup in lab.setups() {
        let errors = File::create(lab.path("errors")).unwrap();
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
        let errors = std::fs::read_to_string(lab.path("errors")).unwrap();
        assert!(
            errors.contains("1 of its processes outlived") && errors.ends_with("out.folded\n"),
            "{errors}"
        );
    }
}

#[test]
fn a_minimal_alternate_stack_and_a_coroutine_survive() {
    for setup in Lab::with(&["small_stacks.c"]).setups() {
        unchanged(setup, &["./small_stacks"]).expect_about("in_coroutine", 0.1);
    }
}

#[test]
fn malloc_dlopen_throw_and_fork_loops_survive() {
    for setup in Lab::with(&["busy_runtime.cpp"]).and_plugins().setups() {
        assert_eq!(unchanged(setup, &["./busy_runtime"]).stdout, "survived\n");
    }
}

#[test]
fn a_rust_panic_loop_survives() {
    for setup in Lab::with(&["panics.rs"]).setups() {
        assert_eq!(unchanged(setup, &["./panics"]).stdout, "survived\n");
    }
}

#[test]
fn inherited_signal_state_and_the_users_own_preloads_reach_the_program() {
    let lab = Lab::with(&[]).and_plugins();
    let script =
        "grep -E 'Sig(Blk|Ign)' /proc/self/status; grep -c 'r-xp.*liba.so' /proc/self/maps";
    let output = |command: &mut std::process::Command| {
        support::succeed(command.env("LD_PRELOAD", lab.path("liba.so")))
    };
    let alone = output(lab.command("nohup").args(["sh", "-c", script]));
    let sigring = env!("CARGO_BIN_EXE_sigring");
    let recorded =
        output(lab.plain().command("nohup").args([sigring, "record", "sh", "-c", script]));
    assert!(alone.ends_with("\n1\n"), "{alone}");
    assert_eq!(recorded, alone);
}
