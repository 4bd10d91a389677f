//! Follows `docs/c-interface.md`.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    installed::{installed, source},
    support::succeed,
};

#[test]
fn the_commands_build_the_program_which_prints_what_the_page_shows() {
    // The page's own `make` then finds the libraries built, and does not race with ours.
    let Some(library) = installed() else { return };
    let page = fs::read_to_string(source("docs/c-interface.md")).unwrap();
    let (mut script, mut program, mut shown) = (String::new(), String::new(), Vec::new());
    let mut cpp = String::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", text) => script += text,
            ("c", text) => program += text,
            ("cpp", text) => cpp += text,
            ("text", text) => shown.push(text),
            (language, _) => panic!("nothing checks a block of {language:?}"),
        }
    }
    let folder = tempfile::tempdir().unwrap();
    symlink(source("core"), folder.path().join("core")).unwrap();
    fs::write(folder.path().join("signals.c"), program).unwrap();
    let file = folder.path().join("samples.cpp");
    fs::write(&file, cpp).unwrap();
    let output = succeed(Command::new("sh").args(["-ec", &script]).current_dir(&folder));
    let [from_c, from_cpp] = shown[..] else { panic!("{shown:?}") };
    // The C program runs once with each library.
    assert!(output.ends_with(&[from_c, from_c, from_cpp].concat()), "{output}");
    // This build denies warnings.
    assert_eq!(library.run(file.to_str().unwrap()), from_cpp);
}
