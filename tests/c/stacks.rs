//! The walker against libgcc's unwinder, in a program that nobody here wrote.

use std::process::Command;

use crate::{installed::installed, support::stderr};

#[test]
fn a_compilers_stacks_are_whole_and_the_same_as_libgccs() {
    let Some(library) = installed() else { return };
    let preload = library.build_with("tests/c/programs/beside_libgcc.c", &["-shared", "-fPIC"]);
    let output = Command::new("g++")
        .args(["-O1", "-S", "-o", "/dev/null", "-include", "regex", "-xc++", "/dev/null"])
        .args(["-wrapper", &format!("env,LD_PRELOAD={}", preload.display())])
        .output()
        .unwrap();
    let report = stderr(&output);
    assert!(output.status.success(), "{report}");
    let counts: Vec<u64> = report.split_whitespace().map(|count| count.parse().unwrap()).collect();
    let [stacks, whole, wrong] = counts[..] else { panic!("{report}") };
    assert!(stacks > 100 && whole * 100 >= stacks * 97 && wrong == 0, "{report}");
}
