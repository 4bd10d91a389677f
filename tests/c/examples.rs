//! The programs in `core/capi/examples/`.

use std::{collections::HashMap, ops::Range, path::Path, process::Command};

use crate::{installed::installed, support::succeed};

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap()
}

fn functions(program: &Path) -> Vec<(String, Range<u64>)> {
    let listing = succeed(Command::new("nm").arg("-P").arg(program));
    let function = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "t" | "T", start, size] => Some((name.into(), hex(start)..hex(start) + hex(size))),
        _ => None,
    };
    listing.lines().filter_map(function).collect()
}

#[test]
fn the_profiler_finds_the_split_by_module_and_address() {
    let Some(library) = installed() else { return };
    let program = library.build("core/capi/examples/profiler.c");
    let functions = functions(&program);
    let output = succeed(&mut Command::new(&program));

    let mut spent = HashMap::<&str, f64>::new();
    for line in output.lines() {
        let (place, milliseconds) = line.split_once(' ').unwrap();
        let (module, offset) = place.rsplit_once('+').unwrap();
        let function = functions.iter().find(|(_, range)| range.contains(&hex(offset)));
        let name = function.filter(|_| module == "main").map_or(module, |(name, _)| name);
        *spent.entry(name).or_default() += milliseconds.parse::<f64>().unwrap();
    }
    // All of this is the thread's own CPU time, which other programs do not stretch.
    let total: f64 = spent.values().sum();
    assert!(total > 900.0, "the overruns are missing: {spent:?}");
    for (name, share) in [("multiply", 0.5), ("shift", 0.2), ("libc.so.6", 0.3)] {
        let found = spent.get(name).unwrap_or(&0.0) / total;
        assert!((found - share).abs() < 0.07, "{name}: {spent:?}");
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
