//! The programs in `core/capi/examples/`.

use std::process::Command;

use crate::{installed::installed, support::succeed};

#[test]
fn the_profiler_finds_the_split_in_whole_stacks() {
    let Some(library) = installed() else { return };
    let program = library.build_with("core/capi/examples/profiler.c", &["-rdynamic"]);
    let output = succeed(&mut Command::new(&program));
    let spent = |calls: &str| -> f64 {
        let stacks = output.lines().map(|line| line.rsplit_once(' ').unwrap());
        let wanted =
            stacks.filter(|(stack, _)| stack.starts_with("_start;") && stack.contains(calls));
        wanted.map(|(_, milliseconds)| milliseconds.parse::<f64>().unwrap()).sum()
    };
    // All of this is the thread's own CPU time, which other programs do not stretch.
    assert!(spent("") > 900.0, "overruns or outer frames are missing: {output}");
    for (calls, share) in [("multiply", 0.5), ("shift", 0.2), ("search;libc.so.6", 0.3)] {
        let found = spent(&format!(";main;spend;{calls}")) / spent("");
        assert!((found - share).abs() < 0.07, "{calls}: {output}");
    }
}

#[test]
fn the_planner_keeps_two_passes_under_handles() {
    let Some(library) = installed() else { return };
    let expected = "\
pass 0
  block 6 event 4/0 gives result 0
  block 6 event 5/0 is internal
  block 6 event 5/1 gives result 1
  block 10 event 1/0 gives result 2
  block 10 event 2/0 gives result 3
pass 1
  block 10 event 3/0 gives result 4
pass 0 is gone
";
    assert_eq!(library.run("core/capi/examples/passes.cpp"), expected);
}

#[test]
fn the_stream_delivers_each_sample_once() {
    let Some(library) = installed() else { return };
    let expected = format!("4800 samples add up to {}\n", (0..4800).sum::<u32>());
    assert_eq!(library.run("core/capi/examples/stream.c"), expected);
}

#[test]
fn the_sleeper_wakes_to_a_whole_batch() {
    let Some(library) = installed() else { return };
    assert_eq!(library.run("core/capi/examples/wakeup.c"), "woke to 10 records of signal 14\n");
}

#[test]
fn the_flight_recorder_has_a_killed_process_last_steps() {
    let Some(library) = installed() else { return };
    assert_eq!(
        library.run("core/capi/examples/flight.c"),
        "step 996\nstep 997\nstep 998\nstep 999\n996 earlier steps were overwritten\n"
    );
}
