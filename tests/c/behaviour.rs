//! The programs in `programs/` check their own results, and fail at the first that is wrong.

use std::process::Command;

use crate::{installed::installed, support::succeed};

macro_rules! programs {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let Some(library) = installed() else { return };
            let output = library.run(concat!("tests/c/programs/", stringify!($name), ".c"));
            assert_eq!(output, "passed\n");
        }
    )*};
}

programs!(ring, flight, spsc, handles, tally, ranges, events, waits, walk, nested);
programs!(stack_table, intervals);

#[test]
fn the_cpp_types_release_what_they_own_and_the_header_has_the_version() {
    let Some(library) = installed() else { return };
    let program = library.build_with("tests/c/programs/types.cpp", &["-O0", "-fsanitize=address"]);
    let version = env!("CARGO_PKG_VERSION");
    let number =
        version.split('.').fold(0, |number, part| number * 100 + part.parse::<u32>().unwrap());
    assert_eq!(succeed(&mut Command::new(program)), format!("{version} {number}\n"));
}

#[test]
fn every_function_refuses_bad_arguments() {
    let Some(library) = installed() else { return };
    let output = library.run("tests/c/programs/arguments.cpp");
    let mut probed: Vec<_> = output.lines().collect();
    // It takes no pointer.
    probed.push("sigring_status_text");
    probed.sort_unstable();
    probed.dedup();
    assert_eq!(probed, library.function_names());
}
