//! The recorder holds, whatever the program or the user does.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::{
        fd::FromRawFd,
        unix::{fs::MetadataExt, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    ptr, thread,
    time::Duration,
};

use crate::fixture::{Fixture, PYTHON};

fn start_until_ready(command: &mut Command) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    child
}

/// Gives the command a terminal of its own, and returns the keyboard.
fn give_terminal(command: &mut Command) -> File {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the two descriptors are new, and the hook makes only system calls.
    unsafe {
        assert_eq!(
            libc::openpty(
                &raw mut keyboard,
                &raw mut terminal,
                ptr::null_mut(),
                ptr::null(),
                ptr::null()
            ),
            0
        );
        command.stdin(File::from_raw_fd(terminal)).pre_exec(|| {
            libc::setsid();
            libc::ioctl(0, libc::TIOCSCTTY, 0);
            // Tests that run in the background inherit it as ignored.
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
        File::from_raw_fd(keyboard)
    }
}

#[test]
fn ctrl_c_reaches_the_program_once_and_the_profile_is_written() {
    for setup in Fixture::with(&["until_signalled.c"]).setups() {
        for (arguments, code) in [(&[][..], 130), (&["counting"], 7)] {
            let mut command = setup.recorder();
            let mut keyboard = give_terminal(command.arg("./until_signalled").args(arguments));
            let child = start_until_ready(&mut command);
            keyboard.write_all(b"\x03").unwrap();
            let run = setup.result(child.wait_with_output().unwrap());
            run.expect("the program's status", run.code == Some(code));
            run.expect("the profile", run.seconds_in("spin") > 0.05);
        }
    }
}

#[test]
fn ctrl_c_reaches_a_program_that_has_left_the_recorders_group() {
    let fixture = Fixture::with(&["until_signalled.c"]);
    let mut command = fixture.plain().recorder();
    let mut keyboard = give_terminal(command.args(["setsid", "./until_signalled", "counting"]));
    let child = start_until_ready(&mut command);
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(7));
}

#[test]
fn a_signal_for_the_recorder_ends_the_program_and_not_the_profile() {
    let fixture = Fixture::with(&["until_signalled.c"]);
    let child = start_until_ready(fixture.plain().recorder().arg("./until_signalled"));
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let run = fixture.plain().result(child.wait_with_output().unwrap());
    run.expect(
        "the status of SIGTERM, and the profile",
        run.code == Some(143) && run.seconds_in("spin") > 0.05,
    );
}

#[test]
fn a_signal_for_the_recorder_or_its_whole_group_arrives_once() {
    let fixture = Fixture::with(&["until_signalled.c"]);
    for sign in [1, -1] {
        let mut command = fixture.plain().recorder();
        let _keyboard = give_terminal(command.args(["./until_signalled", "counting"]));
        let child = start_until_ready(&mut command);
        // SAFETY: the child has not been waited for, so the id is still its own and its group's.
        unsafe { libc::kill(sign * child.id() as i32, libc::SIGINT) };
        let run = fixture.plain().result(child.wait_with_output().unwrap());
        run.expect("one SIGINT", run.code == Some(7));
    }
}

#[test]
fn a_stopped_collector_makes_the_handler_drop_and_count() {
    for setup in Fixture::with(&["stop_recorder.c"]).each_clock() {
        let run = setup.at_10_khz().record(&["./stop_recorder"]);
        run.expect("a count of lost samples", run.figure(" lost,") > 0.0);
        run.expect("the missing time", run.stderr.contains("is missing from the profile"));
        run.expect("what the ring held", run.seconds_in("while_stopped") > 0.0);
        run.expect_about("afterwards", 0.1);
    }
}

#[test]
fn lanes_come_back_from_children_that_die_holding_them() {
    for setup in Fixture::with(&["die_holding_lanes.c"]).each_clock() {
        let run = setup.record(&["./die_holding_lanes"]);
        run.expect("every child to die in the handler", run.code == Some(0));
        run.expect_about("afterwards", 0.2);
    }
}

#[test]
fn scribbling_over_the_ring_is_survived_and_reported() {
    for (seed, setup) in Fixture::with(&["scribble.c"]).setups().into_iter().enumerate() {
        let run = setup.at_10_khz().record(&["./scribble", &(seed + 1).to_string()]);
        run.expect("both to finish", run.code == Some(0) && run.stdout == "survived\n");
        run.expect("a warning", run.stderr.contains("the program wrote over it"));
    }
}

#[test]
fn memory_does_not_grow_with_run_time() {
    let fixture = Fixture::with(&[]);
    if !fixture.add_json_job() {
        return;
    }
    for setup in fixture.each_clock() {
        let [short, long] = ["10", "100"].map(|rounds| {
            let mut recorder = setup.recorder();
            recorder.args([PYTHON, "job.py", rounds]).stdout(Stdio::null()).stderr(Stdio::null());
            let (mut recorder, mut peak) = (recorder.spawn().unwrap(), 0);
            // The peak that `wait4` gives may be Python's.
            while recorder.try_wait().unwrap().is_none() {
                let status = fs::read_to_string(format!("/proc/{}/status", recorder.id())).unwrap();
                let kilobytes =
                    status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next());
                peak = kilobytes.map_or(peak, |it| it.parse::<u64>().unwrap() >> 10);
                thread::sleep(Duration::from_millis(2));
            }
            assert!(recorder.wait().unwrap().success());
            peak
        });
        println!("{} clock: {short} MB, and {long} MB for ten times the work", setup.clock);
        assert!(long < 200 && long < short + short / 4, "{short} MB, then {long} MB");
    }
}

#[test]
fn the_ring_and_the_cache_are_private_and_nothing_else_is_left() {
    let fixture = Fixture::with(&[]);
    fs::create_dir(fixture.path("tmp")).unwrap();
    let mut command = fixture.plain().recorder();
    command.env("TMPDIR", fixture.path("tmp")).args([
        "sh",
        "-c",
        "stat -L -c %a ${SIGRING_RECORDER%%,*}",
    ]);
    assert_eq!(fixture.plain().result(command.output().unwrap()).stdout, "600\n");

    let entries = |folder| {
        fs::read_dir(fixture.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().metadata().unwrap().mode() & 0o777)
            .collect::<Vec<_>>()
    };
    assert_eq!((entries("cache-0"), entries("cache-0/sigring")), (vec![0o700], vec![0o600]));
    assert_eq!((entries("tmp").len(), entries("").len()), (0, 3));
}

#[test]
fn a_killed_recorders_socket_is_removed_and_a_live_ones_is_not() {
    let fixture = Fixture::with(&[]);
    let sockets = || {
        let entries = fs::read_dir(fixture.path("cache-0/sigring")).unwrap().flatten();
        entries.filter(|entry| !entry.file_type().unwrap().is_file()).count()
    };
    let [mut killed, mut live] = [(); 2].map(|()| {
        let mut command = fixture.plain().recorder();
        start_until_ready(command.args(["sh", "-c", "echo ready; read _"]).stdin(Stdio::piped()))
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(sockets(), 2);
    fixture.plain().record(&["true"]);
    assert_eq!(sockets(), 1);
    live.wait().unwrap();
    assert_eq!(sockets(), 0);
}
