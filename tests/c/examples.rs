//! The programs in `core/capi/examples/`.

use crate::installed::installed;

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
