//! The programs in `programs/` check their own results, and fail at the first that is wrong.

use crate::installed::installed;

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
