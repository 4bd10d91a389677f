//! A file is replaced whole or not at all, and what is not a file is written to.

use std::{
    fs::{self, File, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown, symlink},
        process::CommandExt,
    },
    path::Path,
    process::Command,
    thread,
    time::Duration,
};

use sigring::profile::Output;

use crate::{read, support};

const STACKS: &str = "app;_start;main 5000\n";
const NOBODY: u32 = 65534;

fn content(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn is_root(folder: &Path) -> bool {
    folder.metadata().unwrap().uid() == 0
}

#[test]
fn links_the_mode_and_the_owner_stay() {
    let folder = tempfile::tempdir().unwrap();
    let [link, real] = ["link.folded", "real"].map(|name| folder.path().join(name));
    symlink("real", &link).unwrap();
    read("app;old 1000\napp;longer 1000\n").save(&link).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    chown(&real, is_root(folder.path()).then_some(NOBODY), None).unwrap();
    let before = real.metadata().unwrap();

    read(STACKS).save(&link).unwrap();
    let after = real.metadata().unwrap();
    assert!(link.is_symlink() && content(&real) == STACKS);
    assert_eq!((after.mode(), after.uid()), (before.mode(), before.uid()));
    assert_ne!(after.ino(), before.ino(), "a reader of the old file must keep all of it");
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_and_the_other_outputs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), STACKS).unwrap();
    fs::write(folder.path().join("a.svg"), "old").unwrap();
    let script = r#"ulimit -f 2; exec "$0" report in -o a.svg -o b.folded"#;
    let mut command = Command::new("sh");
    let output = command
        .args(["-c", script, env!("CARGO_BIN_EXE_sigring")])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(support::stderr(&output).contains("cannot write a.svg"));
    assert_eq!(
        ["a.svg", "b.folded"].map(|name| content(folder.path().join(name))),
        ["old", STACKS]
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn a_read_only_file_is_refused_and_a_file_in_a_closed_folder_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("closed")).unwrap();
    // The other user may not be able to reach the build's folder.
    support::succeed(Command::new("cp").arg(env!("CARGO_BIN_EXE_sigring")).arg(path("sigring")));
    for (name, text, mode) in [
        ("in", STACKS, 0o644),
        ("kept.folded", "old", 0o444),
        ("closed/a.folded", &"old".repeat(20), 0o666),
    ] {
        fs::write(path(name), text).unwrap();
        fs::set_permissions(path(name), Permissions::from_mode(mode)).unwrap();
    }
    fs::set_permissions(path("closed"), Permissions::from_mode(0o555)).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let mut command = Command::new(path("sigring"));
    if is_root(folder.path()) {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command
        .args(["report", "in", "-o", "kept.folded", "-o", "closed/a.folded"])
        .current_dir(&folder)
        .output()
        .unwrap();
    fs::set_permissions(path("closed"), Permissions::from_mode(0o755)).unwrap();
    assert!(support::stderr(&output).contains("kept.folded: Permission denied"), "{output:?}");
    assert_eq!(["kept.folded", "closed/a.folded"].map(|name| content(path(name))), ["old", STACKS]);
}

#[test]
fn a_pipe_that_is_read_last_holds_up_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["pipe.folded", "null.svg", "file.folded"].map(|name| folder.path().join(name));
    support::succeed(Command::new("mkfifo").arg(&paths[0]));
    symlink("/dev/null", &paths[1]).unwrap();
    let outputs = paths.each_ref().map(|path| Output::new(path).unwrap());
    let saver = thread::spawn(move || Output::save_all(&outputs, &read(STACKS)));
    let has_file = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        paths[2].exists()
    });
    assert!(has_file);
    assert_eq!(content(&paths[0]), STACKS);
    assert!(saver.join().unwrap().iter().all(Result::is_ok) && paths[1].is_symlink());
}

#[test]
fn a_link_to_standard_error_reaches_the_file_that_it_is_open_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("in"), STACKS).unwrap();
    symlink("/dev/stderr", path("out.folded")).unwrap();
    let log = File::options().append(true).create(true).open(path("log")).unwrap();
    support::succeed(
        support::sigring()
            .args(["report", "in", "-o", "out.folded"])
            .current_dir(&folder)
            .stderr(log),
    );
    assert_eq!(content(path("log")), format!("{STACKS}sigring: wrote out.folded\n"));
}

#[test]
fn an_interval_is_numbered_before_the_ending() {
    let cases = [
        ("cpu.pb.gz", 1, "cpu.0001.pb.gz"),
        ("a.b/v1.2.SVG", 12345, "a.b/v1.2.12345.SVG"),
        ("out/.json.gz", 7, "out/.0007.json.gz"),
        (".hidden.folded", 7, ".hidden.0007.folded"),
    ];
    for (whole, number, expected) in cases {
        assert_eq!(Output::new(whole).unwrap().interval(number).path(), Path::new(expected));
    }
}
