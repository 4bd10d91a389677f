//! What cannot work fails before the run, with its cause.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
};

use crate::{
    fixture::{Fixture, NOBODY, is_root},
    support,
};

#[track_caller]
fn refused(fixture: &Fixture, arguments: &[&str], code: i32, words: &[&str]) {
    let run = fixture.plain().result(fixture.plain().recorder().args(arguments).output().unwrap());
    run.expect(
        &format!("exit {code} and {words:?}"),
        run.code == Some(code) && words.iter().all(|it| run.stderr.contains(it)),
    );
    run.expect(
        "no run and no profile",
        !fixture.path("ran").exists() && !fixture.path("out.folded").exists(),
    );
}

fn write_script(fixture: &Fixture, name: &str, text: &str) {
    // Written by another process: a fork in another test could keep our descriptor open, and busy.
    support::succeed(fixture.command("sh").args([
        "-c",
        r#"printf %s "$1" > "$0"; chmod 755 "$0""#,
        name,
        text,
    ]));
}

#[test]
fn a_program_that_cannot_run() {
    let fixture = Fixture::with(&[]);
    fs::write(fixture.path("data"), "").unwrap();
    write_script(&fixture, "script", "#!/no/such/shell\n");
    refused(&fixture, &["--", "no-such-program"], 1, &["no-such-program", "not found in PATH"]);
    refused(&fixture, &["--", "./missing"], 1, &["./missing", "No such file"]);
    refused(&fixture, &["--", "./data"], 1, &["./data", "Permission denied"]);
    refused(&fixture, &["--", "./script"], 1, &["/no/such/shell", "No such file"]);
}

#[test]
fn an_output_that_cannot_be_written() {
    let fixture = Fixture::with(&[]);
    fs::create_dir(fixture.path("folder.svg")).unwrap();
    fs::write(fixture.path("kept.svg"), "earlier").unwrap();
    let with_output = |output| ["-o", "kept.svg", "-o", output, "--", "touch", "ran"];
    refused(
        &fixture,
        &with_output("profile.json"),
        2,
        &["profile.json", ".svg, .pb.gz, .folded or .json.gz"],
    );
    refused(&fixture, &with_output("nowhere/a.svg"), 1, &["nowhere/a.svg", "No such file"]);
    refused(&fixture, &with_output("folder.svg"), 1, &["folder.svg", "Is a directory"]);
    assert_eq!(fs::read(fixture.path("kept.svg")).unwrap(), b"earlier");
}

#[test]
fn a_file_size_limit_below_the_ring() {
    let fixture = Fixture::with(&[]);
    let mut command = fixture.plain().command("sh");
    command.args(["-c", r#"ulimit -f 5000; "$0" record touch ran"#, env!("CARGO_BIN_EXE_sigring")]);
    let run = fixture.plain().result(command.output().unwrap());
    run.expect("the cause", run.code == Some(1) && run.stderr.contains("ulimit -f"));
    run.expect("no run", !fixture.path("ran").exists());
}

#[test]
fn a_rate_out_of_range() {
    for hz in ["0", "20001", "fast"] {
        let output = support::sigring().args(["record", "--hz", hz, "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(support::stderr(&output).contains("--hz"));
    }
}

#[test]
fn a_static_program_or_interpreter() {
    let fixture = Fixture::with(&[]);
    fixture.compile("split.c", "fixed", &["-static"]);
    fixture.compile("split.c", "movable", &["-static-pie"]);
    write_script(&fixture, "script", "#! ./fixed -x\n");
    for (program, named) in [("./fixed", "fixed"), ("./movable", "movable"), ("./script", "fixed")]
    {
        refused(
            &fixture,
            &["--", program],
            1,
            &[named, "statically linked", "Link it dynamically"],
        );
    }
    let run = fixture.plain().record(&["sh", "-c", "./fixed; true"]);
    run.expect(
        "a warning about the child",
        run.stderr.contains("in fixed: it is statically linked"),
    );
    // On a slow machine the recorder's rounds are far apart, and the time after the last has no cause.
    let is_slow = run.covered_seconds() - run.figure("s (") > 0.09;
    let unexplained = usize::from(is_slow && run.stderr.contains("no cause was found"));
    run.expect("no other", run.stderr.matches("\nWarning ").count() == 1 + unexplained);
}

#[test]
fn a_child_that_loses_the_preload_library_is_named_with_that_cause() {
    let run = Fixture::with(&["split.c"]).plain().record(&["env", "-i", "./split"]);
    run.expect("the cause", run.stderr.contains("in split: it was started without LD_PRELOAD"));
}

#[test]
fn a_running_process() {
    refused(&Fixture::with(&[]), &["-p", "1"], 2, &["cannot attach", "perf record -g -p PID"]);
}

#[test]
fn a_setuid_program() {
    let fixture = Fixture::with(&["split.c"]);
    let program = if is_root() {
        chown(fixture.path("split"), Some(NOBODY), None).unwrap();
        fs::set_permissions(fixture.path("split"), Permissions::from_mode(0o4755)).unwrap();
        fixture.path("split")
    } else {
        let Some(su) = support::tool("su") else { return };
        su
    };
    refused(&fixture, &["--", program.to_str().unwrap()], 1, &["it is setuid"]);
}

#[test]
fn where_perf_is_refused_auto_takes_the_timer_and_says_so() {
    let fixture = Fixture::with(&["no_perf.c", "family.c"]);
    let confined = |clock| {
        let mut command = fixture.plain().command("./no_perf");
        command.args([
            env!("CARGO_BIN_EXE_sigring"),
            "record",
            "--clock",
            clock,
            "-o",
            "out.folded",
            "./family",
        ]);
        fixture.plain().result(command.output().unwrap())
    };
    let run = confined("perf");
    run.expect("an error", run.code == Some(1) && run.stderr.contains("perf events are refused"));
    let run = confined("auto");
    run.expect(
        "the timer",
        run.stderr.contains("Clock    timer") && run.stderr.contains("perf events are refused"),
    );
    run.expect_about("in_parent", 0.15);

    for setup in fixture.setups().into_iter().filter(|setup| setup.clock == "perf") {
        let run = setup.record(&["./no_perf", "./family"]);
        run.expect("a count of threads", run.figure("threads, so the timer") >= 4.0);
        run.expect_about("in_thread", 0.15);
    }
}
