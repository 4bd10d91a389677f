//! A program's labels reach the recorder's profile, and `report`.

use std::{env, fs, hint::black_box};

use sigring::sampler::Labels;

use crate::{fixture::Fixture, run::Run, support};

const NAME: &str = "labels::they_reach_the_report_from_a_program_and_its_fork";

#[inline(never)]
fn spin() {
    for round in 0..80_000_000 {
        black_box(round);
    }
}

#[inline(never)]
fn unlabelled() {
    spin();
    black_box(0);
}

#[inline(never)]
fn in_parent() {
    spin();
    black_box(1);
}

#[inline(never)]
fn in_child() {
    spin();
    std::thread::sleep(std::time::Duration::from_millis(100));
    black_box(2);
}

fn program() {
    unlabelled();
    let _request = Labels::new([("path", "/a")]).enter();
    // SAFETY: the child only computes and exits, and glibc keeps malloc usable there.
    unsafe {
        if libc::fork() == 0 {
            Labels::new([("side", "child")]).scope(in_child);
            libc::_exit(0);
        }
        in_parent();
        libc::wait(std::ptr::null_mut());
    }
}

#[test]
fn they_reach_the_report_from_a_program_and_its_fork() {
    if env::var_os("AS_PROGRAM").is_some() {
        return program();
    }
    let fixture = Fixture::with(&[]);
    let mut command = fixture.plain().recorder();
    command.args(["--wall", "--every", "100", "-o", "out.pb.gz"]).arg(env::current_exe().unwrap());
    support::succeed(command.args(["--exact", NAME]).env("AS_PROGRAM", "1"));
    let part = |label: &str| {
        let mut report = support::sigring();
        report.current_dir(fixture.path(""));
        report.args(["report", "out.pb.gz", "--label", label, "-o", "part.folded"]);
        let output = report.output().unwrap();
        let folded = fs::read_to_string(fixture.path("part.folded")).unwrap();
        Run::new(label.to_owned(), &output, &folded)
    };
    let functions_with = |label| {
        let run = part(label);
        ["unlabelled", "in_parent", "in_child"]
            .map(|name| run.seconds(|it| it.names.iter().any(|it| it.ends_with(name))) > 0.0)
    };
    assert_eq!(functions_with("path=/a"), [false, true, true]);
    assert_eq!(functions_with("side=child"), [false, false, true]);
    assert!(part("side=child").seconds_in("[blocked]") > 0.05);
}
