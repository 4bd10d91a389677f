//! What `sigring.h` promises by itself.

use std::{collections::HashSet, fs, process::Command};

use crate::{
    installed::{WARNINGS, installed, source},
    support::succeed,
};

#[test]
fn it_compiles_alone_and_twice_without_warnings() {
    let Some(library) = installed() else { return };
    let file = library.prefix.join("bin/twice.h");
    fs::write(&file, "#include <sigring.h>\n#include <sigring.h>\n").unwrap();
    for (language, standard) in [("c", "c11"), ("c", "c2x"), ("c++", "c++17"), ("c++", "c++2a")] {
        succeed(
            Command::new("gcc")
                .args(["-fsyntax-only", "-Wshadow", "-x", language, &format!("-std={standard}")])
                .args(WARNINGS)
                .args(library.pkg_config(&["--cflags"]))
                .arg(&file),
        );
    }
}

#[test]
fn the_cpp_header_compiles_without_warnings_or_exceptions() {
    let Some(library) = installed() else { return };
    succeed(
        Command::new("g++")
            .args([
                "-fsyntax-only",
                "-Wshadow",
                "-xc++",
                "-std=c++2a",
                "-fno-exceptions",
                "-fno-rtti",
            ])
            .args(WARNINGS)
            .args(library.pkg_config(&["--cflags"]))
            .args(["-include", "sigring.hpp", "/dev/null"]),
    );
}

#[test]
fn progress_points_count_for_a_profiler_and_do_nothing_without_one() {
    let Some(library) = installed() else { return };
    let program = library.prefix.join("bin/progress");
    for (language, standard) in [("c", "-std=c11"), ("c++", "-std=c++17")] {
        // Only an exported function is found, so the option stands for the profiler.
        for (export, expected) in [(None, "0: 0 0 0, 0\n"), (Some("-rdynamic"), "3: 5 5 2, 355\n")]
        {
            succeed(
                Command::new("gcc")
                    .args(["-Wshadow", "-x", language, standard])
                    .args(WARNINGS)
                    .args(library.pkg_config(&["--cflags"]))
                    .arg(source("tests/c/programs/progress.c"))
                    .args(export)
                    .args(["-ldl", "-o"])
                    .arg(&program),
            );
            assert_eq!(succeed(&mut Command::new(&program)), expected);
        }
    }
}

#[test]
fn each_function_says_whether_a_handler_may_call_it() {
    let Some(library) = installed() else { return };
    let functions = library.functions();
    assert!(!functions.is_empty());
    for (name, comment) in functions {
        let (may, may_not) = ("**Handler-safe", "**Not for handlers");
        assert!(comment.contains(may) != comment.contains(may_not), "{name}: {comment}");
    }
}

#[test]
fn each_status_has_the_text_of_its_comment() {
    let Some(library) = installed() else { return };
    let header = library.header();
    let (_, statuses) = header.split_once("SIGRING_OK = 0,").unwrap();
    let (errors, _) = statuses.split_once("};").unwrap();
    let errors: Vec<_> = errors.split("/**").skip(1).map(str::to_lowercase).collect();

    let output = library.run("tests/c/programs/status.c");
    let texts: Vec<_> = output.lines().collect();
    assert_eq!(texts.len(), 1 + errors.len());
    assert_eq!(texts.iter().collect::<HashSet<_>>().len(), texts.len());
    assert_eq!(texts[0], "success");
    for (number, (error, text)) in (1..).zip(errors.iter().zip(&texts[1..])) {
        let (cause, _advice) = text.split_once(';').unwrap_or((text, ""));
        assert!(error.contains(&format!(" = {number},")), "{error}");
        assert!(error.contains(&cause.to_lowercase()), "{text}: {error}");
    }
}
