//! What cannot work fails before the run, with its cause.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown},
};

use crate::{
    lab::{Lab, NOBODY, is_root},
    support,
};

#[track_caller]
fn refused(lab: &Lab, arguments: &[&str], code: i32, words: &[&str]) {
    let run = lab.plain().result(lab.plain().recorder().args(arguments).output().unwrap());
    run.expect(
        &format!("exit {code} and {words:?}"),
        run.code == Some(code) && words.iter().all(|it| run.stderr.contains(it)),
    );
    run.expect(
        "no run and no profile",
        !lab.path("ran").exists() && !lab.path("out.folded").exists(),
    );
}

fn write_script(lab: &Lab, name: &str, text: &str) {
    // Written by another process: a fork in another test could keep our descriptor open, and busy.
    support::succeed(lab.command("sh").args([
        "-c",
        r#"printf %s "$1" > "$0"; chmod 755 "$0""#,
        name,
        text,
    ]));
}

#[test]
fn a_program_that_cannot_run() {
    let lab = Lab::with(&[]);
    fs::write(lab.path("data"), "").unwrap();
    write_script(&lab, "script", "#!/no/such/shell\n");
    refused(&lab, &["--", "no-such-program"], 1, &["no-such-program", "not found in PATH"]);
    refused(&lab, &["--", "./missing"], 1, &["./missing", "No such file"]);
    refused(&lab, &["--", "./data"], 1, &["./data", "Permission denied"]);
    refused(&lab, &["--", "./script"], 1, &["/no/such/shell", "No such file"]);
}

#[test]
fn an_output_that_cannot_be_written() {
    let lab = Lab::with(&[]);
    fs::create_dir(lab.path("folder.svg")).unwrap();
    fs::write(lab.path("kept.svg"), "earlier").unwrap();
    let with_output = |output| ["-o", "kept.svg", "-o", output, "--", "touch", "ran"];
    refused(
        &lab,
        &with_output("profile.json"),
        2,
        &["profile.json", ".svg, .pb.gz, .folded or .json.gz"],
    );
    refused(&lab, &with_output("nowhere/a.svg"), 1, &["nowhere/a.svg", "No such file"]);
    refused(&lab, &with_output("folder.svg"), 1, &["folder.svg", "Is a directory"]);
    assert_eq!(fs::read(lab.path("kept.svg")).unwrap(), b"earlier");
}

#[test]
fn a_file_size_limit_below_the_ring() {
    let lab = Lab::with(&[]);
    let mut command = lab.plain().command("sh");
    command.args(["-c", r#"ulimit -f 5000; "$0" record touch ran"#, env!("CARGO_BIN_EXE_sigring")]);
    let run = lab.plain().result(command.output().unwrap());
    run.expect("the cause", run.code == Some(1) && run.stderr.contains("ulimit -f"));
    run.expect("no run", !lab.path("ran").exists());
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
    let lab = Lab::with(&[]);
    lab.compile("split.c", "fixed", &["-static"]);
    lab.compile("split.c", "movable", &["-static-pie"]);
    write_script(&lab, "script", "#! ./fixed -x\n");
    for (program, named) in [("./fixed", "fixed"), ("./movable", "movable"), ("./script", "fixed")]
    {
        refused(&lab, &["--", program], 1, &[named, "statically linked"]);
    }
    let run = lab.plain().record(&["sh", "-c", "./fixed; true"]);
    run.expect("a warning about the child", run.stderr.contains("a child that is static"));
}

#[test]
fn a_setuid_program() {
    let lab = Lab::with(&["split.c"]);
    let program = if is_root() {
        chown(lab.path("split"), Some(NOBODY), None).unwrap();
        fs::set_permissions(lab.path("split"), Permissions::from_mode(0o4755)).unwrap();
        lab.path("split")
    } else {
        let Some(su) = support::tool("su") else { return };
        su
    };
    refused(&lab, &["--", program.to_str().unwrap()], 1, &["it is setuid"]);
}

#[test]
fn where_perf_is_refused_auto_takes_the_timer_and_says_so() {
    let lab = Lab::with(&["no_perf.c", "family.c"]);
    let confined = |clock| {
        let mut command = lab.plain().command("./no_perf");
        command.args([
            env!("CARGO_BIN_EXE_sigring"),
            "record",
            "--clock",
            clock,
            "-o",
            "out.folded",
            "./family",
        ]);
        lab.plain().result(command.output().unwrap())
    };
    let run = confined("perf");
    run.expect("an error", run.code == Some(1) && run.stderr.contains("perf events are refused"));
    let run = confined("auto");
    run.expect(
        "the timer",
        run.stderr.contains("Clock    timer") && run.stderr.contains("perf events are refused"),
    );
    run.expect_about("in_parent", 0.15);

    for setup in lab.setups().into_iter().filter(|setup| setup.clock == "perf") {
        let run = setup.record(&["./no_perf", "./family"]);
        run.expect(
            "a count of threads",
            run.figure("of the threads were refused a perf event") >= 4.0,
        );
        run.expect_about("in_thread", 0.15);
    }
}
