//! `sigring counters`, as a user runs it.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
};

use serde_json::json;
use support::stderr;

use super::*;

const TWO: &str = "Index,KernelName,A\n0,k,1\n1,k,2\n";

#[test]
fn files_join_a_store_without_their_dispatch_ids_colliding() {
    let folder = Folder::with(&[("a.csv", EXAMPLE), ("b.csv", TWO), ("copy.csv", TWO)]);
    assert!(folder.run("import a.csv b.csv -o s").contains("dispatch ids raised by 5"));
    let output = folder.command("import copy.csv -o s").output().unwrap();
    assert!(stderr(&output).contains("copy.csv: the same bytes as b.csv"));
    assert_eq!(folder.dispatch_ids(), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn a_file_is_imported_once_until_it_changes() {
    let folder = Folder::with(&[("a.csv", TWO)]);
    assert!(folder.run("import a.csv ./a.csv -o s").contains("./a.csv: skipped"));
    let before = folder.contents();
    assert!(folder.run("import a.csv -o s").contains("a.csv: skipped"));
    assert_eq!(folder.contents(), before);
    fs::write(folder.path("a.csv"), TWO.replace('2', "3")).unwrap();
    folder.run("import a.csv -o s");
    assert_eq!(folder.dispatch_ids(), [0, 1, 2, 3]);
}

#[test]
fn a_failed_import_changes_nothing() {
    let folder = Folder::imported(TWO);
    fs::write(folder.path("good.csv"), EXAMPLE).unwrap();
    fs::write(folder.path("bad.csv"), format!("{TWO}2,k,oops\n")).unwrap();
    fs::write(folder.path("last.csv"), format!("Index,KernelName,A\n{},k,1\n", u64::MAX)).unwrap();
    let before = folder.contents();
    for (arguments, message) in [
        ("good.csv bad.csv -o s", "bad.csv: line 4: \"oops\" in column \"A\" is not a number"),
        ("good.csv bad.csv -o new", "bad.csv: line 4"),
        ("good.csv absent.csv -o new", "absent.csv: No such file"),
        ("good.csv -o absent/new", "absent/new: No such file"),
        ("good.csv -o a.csv", "a.csv: not a sigring counter store"),
        ("s -o new", "s: not a counter CSV file"),
        ("last.csv -o s", "too large to follow the store's dispatch ids"),
        ("last.csv good.csv -o new", "no dispatch ids left"),
    ] {
        let (printed, error) = folder.fail(&format!("import {arguments}"));
        assert!(printed.is_empty() && error.contains(message), "{arguments}: {error}");
        assert_eq!(folder.contents(), before);
    }
    let _writer = Store::open(folder.path("s")).unwrap();
    assert!(folder.fail("import good.csv -o s").1.contains("s: another writer"));
}

#[test]
fn a_killed_import_changes_nothing() {
    let folder = Folder::imported(TWO);
    let before = folder.contents();
    for arguments in ["import - -o s", "import - -o new"] {
        let mut import = folder.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // Far more than the pipe and the buffers hold, so the import is well under way.
        let rows = TWO.to_owned() + &"5,k,1\n".repeat(400_000);
        import.stdin.as_ref().unwrap().write_all(rows.as_bytes()).unwrap();
        import.kill().unwrap();
        import.wait().unwrap();
        assert_eq!(folder.contents(), before);
    }
}

#[test]
fn an_import_fills_an_empty_file_and_keeps_its_link_and_permissions() {
    let folder = Folder::with(&[("a.csv", TWO), ("s", "")]);
    fs::set_permissions(folder.path("s"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("s", folder.path("link")).unwrap();
    assert_eq!(stderr(&folder.command("import a.csv -o link").output().unwrap()), "");
    assert_eq!(folder.dispatch_ids(), [0, 1]);
    assert_eq!(fs::metadata(folder.path("s")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn json_stays_valid_with_values_that_are_not_finite() {
    let folder = Folder::imported("Index,KernelName,A,B\n0,k,1,nan\n1,k,inf,\n2,k,2,\n");
    let summary: serde_json::Value = folder.run("summary s --json").parse().unwrap();
    let counters = json!([
        {"name": "A", "count": 2, "sum": 3.0, "mean": 1.5, "min": 1.0, "max": 2.0, "non_finite": 1},
        {"name": "B", "count": 0, "sum": 0.0, "mean": null, "min": null, "max": null, "non_finite": 1},
    ]);
    assert_eq!(summary, json!({"kernels": [{"name": "k", "counters": counters}]}));
    assert!(folder.run("summary s").contains("NaN/inf"));
}

#[test]
fn long_and_unruly_names_stay_readable() {
    let name = format!("start\x1b[2J{}end", "x".repeat(5000));
    let folder = Folder::imported(&format!("Index,KernelName,{name}\n0,{name},1\n"));
    let table = folder.run("summary s");
    assert_eq!(table.matches(r"start\u{1b}[2Jx").count(), 2);
    assert!(table.lines().all(|line| line.chars().count() < 500) && table.contains("xend\n"));
    assert_eq!(folder.run("summary s --full-names").matches(&name[9..]).count(), 2);
}

#[test]
fn damage_is_reported_and_the_rest_still_exported() {
    let folder = Folder::imported(EXAMPLE);
    let sound = fs::read(folder.path("s")).unwrap();
    let second = Store::open_read_only(folder.path("s")).unwrap().scan().nth(1).unwrap();
    let offset = u64::from(second.unwrap().0);
    let mut flipped = sound.clone();
    flipped[offset as usize + 30] ^= 1;
    fs::write(folder.path("s"), flipped).unwrap();
    let place = format!("at offset {offset} damaged");
    assert!(folder.fail("check s").0.contains(&place));
    let (csv, warning) = folder.fail("export s");
    assert!(warning.contains(&place));
    let mut expected = values_in(EXAMPLE);
    expected.retain(|value| value.dispatch.id != 2);
    assert_eq!(values_in(csv), expected);

    fs::write(folder.path("s"), &sound[..offset as usize]).unwrap();
    assert!(folder.fail("check s").0.contains("the file was cut short"));
    fs::write(folder.path("s"), [&sound[..], b"torn"].concat()).unwrap();
    assert!(folder.run("check s").contains("a torn tail"));
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_damage() {
    let folder = Folder::imported(EXAMPLE);
    fs::write(folder.path("cut"), &fs::read(folder.path("s")).unwrap()[..200]).unwrap();
    for (arguments, code) in [
        ("export s", 0),
        ("summary s", 0),
        ("summary s --json", 0),
        ("import a.csv -o new", 0),
        ("check new", 0),
        ("check cut", 1),
    ] {
        let (_, closed) = io::pipe().unwrap();
        let output = folder.command(arguments).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), stderr(&output)), (Some(code), "".into()), "{arguments}");
    }
}
