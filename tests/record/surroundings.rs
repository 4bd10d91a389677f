//! What the recorder inherits, and what the program brings along, harm neither.

use std::{
    io::{BufRead, BufReader},
    mem,
    os::unix::process::CommandExt,
    process::Stdio,
    ptr,
};

use crate::fixture::Fixture;

#[test]
fn a_signal_that_the_recorder_inherited_as_ignored_or_blocked_reaches_the_program() {
    let fixture = Fixture::with(&["takes_signal.c"]);
    for (ignored, blocked) in [(1, 0), (0, 1), (1, 1)] {
        let mut command = fixture.plain().recorder();
        // SAFETY: the hook only sets the signal's action and mask, which is safe after a fork.
        unsafe {
            command.pre_exec(move || {
                let mut set = mem::zeroed();
                libc::sigaddset(&raw mut set, libc::SIGINT);
                libc::sigprocmask(
                    [libc::SIG_UNBLOCK, libc::SIG_BLOCK][blocked],
                    &set,
                    ptr::null_mut(),
                );
                libc::signal(libc::SIGINT, [libc::SIG_DFL, libc::SIG_IGN][ignored]);
                Ok(())
            })
        };
        command.arg("./takes_signal").stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut recorder, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(recorder.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(recorder.id() as libc::pid_t, libc::SIGINT) };
        let run = fixture.plain().result(recorder.wait_with_output().unwrap());
        assert_eq!(line, format!("ignored {ignored}, blocked {blocked}\n"));
        run.expect("the handler's status", run.code == Some(7));
    }
}

#[test]
fn a_sanitized_program_keeps_its_own_options() {
    let fixture = Fixture::with(&[]);
    for flags in [&["-fsanitize=address"][..], &["-fsanitize=address", "-static-libasan"]] {
        fixture.compile("own_asan_options.c", "program", flags);
        // A test harness may set the variable too.
        let run = fixture.plain().record(&["env", "ASAN_OPTIONS=symbolize=0", "./program"]);
        run.expect("success", run.code == Some(0));
        run.expect_about("worker", 0.1);
        let run =
            fixture.plain().record(&["env", "ASAN_OPTIONS=symbolize=0", "./program", "fault"]);
        run.expect(
            "its fault",
            run.code == Some(33) && run.stderr.contains("heap-buffer-overflow"),
        );
    }
}
