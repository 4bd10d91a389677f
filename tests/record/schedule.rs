//! Windows, intervals and daemons.

use std::{fs, io::Read, process::Stdio, thread, time::Duration};

use crate::{
    fixture::{Fixture, Setup},
    run::Run,
    support,
};

fn record(setup: Setup<'_>, arguments: &[&str]) -> Run {
    setup.result(setup.recorder().args(arguments).output().unwrap())
}

fn micros(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn intervals(fixture: &Fixture) -> Vec<String> {
    let names = fs::read_dir(fixture.path(""))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.starts_with("out.0")).collect();
    names.sort();
    names
}

#[test]
fn a_window_is_written_while_the_program_runs_on_with_no_clock() {
    for setup in Fixture::with(&["phases.c"]).setups().into_iter().take(2) {
        let mut command = setup.recorder();
        command.env("AWAITED", "out.folded").args([
            "--delay",
            "0.55",
            "--duration",
            "0.4",
            "./phases",
        ]);
        let run = setup.result(command.output().unwrap());
        run.expect("its status, and no clock", run.code == Some(7) && run.stdout == "clocks 0\n");
        run.expect_within("serving", run.share(|it| it.has("serving")), 0.99..=1.0);
        run.expect_within(
            "sampled less actual",
            run.seconds(|_| true) - run.covered_seconds(),
            -0.05..=0.05,
        );
    }
}

#[test]
fn each_sample_is_in_exactly_one_interval() {
    let fixture = Fixture::with(&["phases.c"]);
    let run = record(fixture.plain(), &["--every", "0.25", "./phases"]);
    let names = intervals(&fixture);
    run.expect(
        &format!("several intervals, not {names:?}"),
        names.len() >= 5 && names[0] == "out.0001.folded",
    );
    let texts: Vec<_> =
        names.iter().map(|name| fs::read_to_string(fixture.path(name)).unwrap()).collect();
    let whole = micros(&fs::read_to_string(fixture.path("out.folded")).unwrap());
    // Each line is rounded to a microsecond.
    assert!(texts.iter().map(|text| micros(text)).sum::<u64>().abs_diff(whole) < 100);
    assert!(texts[0].contains("warming_up") && !texts[0].contains("winding_down"));
    assert!(texts[3..].iter().all(|text| !text.contains("warming_up")));
}

#[test]
fn only_the_newest_intervals_are_kept() {
    let fixture = Fixture::with(&[]);
    record(fixture.plain(), &["--every", "0.1", "--keep", "2", "sleep", "0.7"]);
    let numbers: Vec<u32> =
        intervals(&fixture).iter().map(|name| name[4..8].parse().unwrap()).collect();
    assert!(numbers.len() == 2 && numbers[0] > 1 && numbers[1] == numbers[0] + 1, "{numbers:?}");
}

#[test]
fn an_earlier_runs_intervals_go_and_files_that_only_look_like_them_stay() {
    let fixture = Fixture::with(&[]);
    record(fixture.plain(), &["--every", "0.02", "sleep", "0.6"]);
    let earlier = intervals(&fixture);
    assert!(earlier.len() > 3, "{earlier:?}");
    let edited = &earlier[earlier.len() - 1];
    fs::write(fixture.path(edited), "edited 1\n").unwrap();
    fs::rename(fixture.path(&earlier[1]), fixture.path("out.0930.folded")).unwrap();
    let run = record(fixture.plain(), &["--every", "100", "--keep", "2", "true"]);
    assert_eq!(intervals(&fixture), ["out.0001.folded", edited, "out.0930.folded"]);
    run.expect("a word on them", run.stderr.contains("stay: 2, up to out.0930.folded"));
}

#[test]
fn a_failed_save_leaves_no_interval_behind_and_costs_none() {
    let fixture = Fixture::with(&[]);
    fs::create_dir(fixture.path("out.0003.folded")).unwrap();
    let wait = "until [ -e out.0006.folded ] || [ $((n += 1)) = 200 ]; do sleep 0.05; done";
    let run = record(fixture.plain(), &["--every", "0.1", "--keep", "2", "sh", "-c", wait]);
    let names = intervals(&fixture);
    run.expect(&format!("{names:?}"), names.len() == 3 && names[0] == "out.0003.folded");
    run.expect("the failure", run.code == Some(1));
}

#[test]
fn a_daemon_is_followed_to_its_end() {
    let fixture = Fixture::with(&["phases.c"]);
    let run = record(fixture.plain(), &["--follow", "./phases", "daemon"]);
    run.expect(
        "the first process's status",
        run.code == Some(0) && !run.stderr.contains("outlived"),
    );
    run.expect("its last phase", run.seconds_in("winding_down") > 0.0);
    run.expect_within(
        "sampled over actual",
        run.seconds(|_| true) / run.covered_seconds(),
        0.9..=1.25,
    );
}

#[test]
fn a_killed_recorder_leaves_its_intervals_and_a_program_with_no_clock() {
    let fixture = Fixture::with(&["phases.c"]);
    let mut command = fixture.plain().recorder();
    command.env("ORPHANED", "1");
    let mut recorder =
        command.args(["--every", "0.1", "./phases"]).stdout(Stdio::piped()).spawn().unwrap();
    // The check that the path can be written leaves an empty file there for a moment.
    while !fs::metadata(fixture.path("out.0001.folded")).is_ok_and(|it| it.len() > 0) {
        assert!(recorder.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(5));
    }
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    let mut output = String::new();
    recorder.stdout.unwrap().read_to_string(&mut output).unwrap();
    assert_eq!(output, "clocks 0\n");
    assert!(micros(&fs::read_to_string(fixture.path("out.0001.folded")).unwrap()) > 0);
}

#[test]
fn a_program_that_ends_before_the_window_says_so() {
    let run = record(Fixture::with(&[]).plain(), &["--delay", "1000", "true"]);
    run.expect("the cause", run.code == Some(0) && run.stderr.contains("ended before the delay"));
}

#[test]
fn a_bad_schedule_is_a_usage_error() {
    for (option, value) in [
        ("--delay", "soon"),
        ("--duration", "0"),
        ("--every", "1"),
        ("--keep", "3"),
        ("--delay", "1e99"),
    ] {
        let output = support::sigring().args(["record", option, value, "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{option} {value}");
    }
}
