//! `--write-baseline` and `--baseline`.

use std::fs;

use tempfile::TempDir;

use crate::support::{self, stderr};

const FAULT: &str = "global_load_dword v1, v0, s[0:1]|v_mov_b32 v2, v1|s_waitcnt vmcnt(0)";

fn write(folder: &TempDir, name: &str, code: &str) {
    let text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"|k:|{code}|s_endpgm|");
    fs::write(folder.path().join(name), text.replace('|', "\n")).unwrap();
}

/// The exit status, and all that is printed.
fn check(folder: &TempDir, arguments: &str) -> (i32, String) {
    let mut command = support::sigring();
    command.current_dir(folder).args(["waits", "--check"]).args(arguments.split(' '));
    let output = command.output().unwrap();
    (output.status.code().unwrap(), stderr(&output) + &String::from_utf8_lossy(&output.stdout))
}

fn accepted(code: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "k.s", code);
    assert_eq!(check(&folder, ". --write-baseline known").0, 0);
    folder
}

#[test]
fn only_a_new_finding_fails() {
    let folder = accepted(FAULT);
    let other = FAULT.replace("v1", "v7");
    for (status, code) in [
        (0, FAULT.into()),
        (0, format!("s_nop 0|s_nop 0|{}", FAULT.replace("|v_mov", "|s_nop 0|v_mov"))),
        (0, other.clone()),
        (1, format!("{FAULT}|{FAULT}")),
        (1, format!("{other}|{FAULT}")),
        (1, FAULT.replace("v_mov", "v_not")),
        // The known one is mended, and one like it is added.
        (1, format!("{}|{other}", FAULT.replace("|v_mov", "|s_waitcnt 0|v_mov"))),
    ] {
        write(&folder, "k.s", &code);
        let (found, printed) = check(&folder, "k.s --baseline known");
        assert_eq!((found, printed.matches("error:").count()), (status, status as usize), "{code}");
        assert!(!code.contains("v7") || status == 0 || printed.contains("v7 is used"), "{printed}");
    }
}

#[test]
fn a_warning_that_becomes_certain_is_new() {
    let branched = FAULT.replace("|v_mov", "|s_cbranch_scc1 a|a: v_mov");
    let folder = accepted(&branched);
    assert!(
        check(&folder, "k.s --baseline known").1.contains("no new missing wait; 1 in the baseline")
    );
    write(&folder, "k.s", FAULT);
    assert_eq!(check(&folder, "k.s --baseline known").0, 1);
}

#[test]
fn a_file_may_be_renamed_but_its_copy_is_new() {
    let folder = accepted(FAULT);
    write(&folder, "a.s", FAULT);
    let (status, printed) = check(&folder, ". --baseline known");
    assert!(
        status == 1 && printed.contains("a.s:4: error") && !printed.contains("k.s:4"),
        "{printed}"
    );
    fs::remove_file(folder.path().join("k.s")).unwrap();
    assert_eq!(check(&folder, ". --baseline known").0, 0);
}

#[test]
fn the_first_format_is_read_as_windows_saves_it() {
    let folder = accepted(FAULT);
    let saved = r#"{"sigring_waits_baseline":1,"findings":[
{"file":"k.s","kernel":"k","hazard":"result","counter":"vmcnt","operation":"global_load_dword v1, v0, s[0:1]","use":"v_mov_b32 v2, v1","certain":true}
]}
"#;
    assert_eq!(fs::read_to_string(folder.path().join("known")).unwrap(), saved);
    fs::write(folder.path().join("known"), format!("\u{feff}{}", saved.replace('\n', "\r\n")))
        .unwrap();
    assert_eq!(check(&folder, "k.s --baseline known").0, 0);
}

#[test]
fn a_bad_baseline_is_named_and_nothing_is_overwritten() {
    let folder = accepted(FAULT);
    let known = fs::read_to_string(folder.path().join("known")).unwrap();
    fs::write(folder.path().join("cut"), &known[..70]).unwrap();
    fs::write(folder.path().join("newer"), known.replace(":1,", ":2,")).unwrap();
    fs::write(folder.path().join("bad.s"), "s_waitcnt vmcnt(").unwrap();
    for (arguments, expected) in [
        ("k.s --baseline absent", "absent: "),
        ("k.s --baseline cut", "at line 2"),
        ("k.s --baseline newer", "newer: a baseline of format 2"),
        ("k.s --write-baseline k.s", "k.s: is not a baseline"),
        (". --write-baseline known", "known: not written"),
    ] {
        let (status, printed) = check(&folder, arguments);
        assert!(status == 1 && printed.contains(expected), "{arguments}: {printed}");
    }
    assert_eq!(check(&folder, "k.s --baseline known").0, 0);
}

#[cfg(unix)]
#[test]
fn a_failed_or_partial_run_leaves_the_accepted_findings() {
    let folder = accepted("global_load_dword v0, v[2:3], off|v_mov_b32 v1, v0");
    let known = || fs::read_to_string(folder.path().join("known")).unwrap();
    let before = known();
    assert_eq!(check(&folder, ". --kernel k --write-baseline known").0, 2);
    let script = "ulimit -f 0; \"$0\" waits --check . --write-baseline known";
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(&folder).args(["-c", script, env!("CARGO_BIN_EXE_sigring")]);
    assert!(!shell.output().unwrap().status.success());
    assert_eq!(known(), before);
}
