//! The manual's commands and outputs, on the examples that ship.

use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::Value;
use sigring::store::Store;

use crate::{
    EXAMPLE, Folder, pc_samples,
    support::{self, stderr},
    values_in,
};

const PAGE: &str = include_str!("../../docs/counters.md");
const PC_SAMPLES: &str = include_str!("../../docs/pc-samples.md");

fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let fence = format!("```{language}\n");
    page.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// Each step's arguments, and what it prints.
fn steps() -> impl Iterator<Item = (String, &'static str)> {
    let sessions = blocks(PAGE, "console").into_iter();
    sessions.flat_map(|session| session.split("$ sigring counters ").skip(1)).map(|step| {
        let (arguments, printed) = step.split_once('\n').unwrap();
        (arguments.replace('\'', ""), printed)
    })
}

fn folder_with_examples() -> Folder {
    let folder = Folder::with(&[]);
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples"), folder.path("examples")).unwrap();
    folder
}

fn shell(folder: &Folder, script: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_sigring")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    support::succeed(shell.args(["-ec", script]).env("PATH", path).current_dir(folder.path("")))
}

/// Whether some part of `real` has the fields and types of `shown`. Fields in lower case are the
/// format's, and the others are users' names.
fn has_form(real: &Value, shown: &Value) -> bool {
    match (real, shown) {
        (Value::Array(real), Value::Array(shown)) => {
            shown.iter().all(|shown| real.iter().any(|real| has_form(real, shown)))
        }
        (Value::Object(real), Value::Object(shown)) => shown.iter().all(|(key, shown)| {
            let is_a_name = key.starts_with(char::is_uppercase);
            real.iter().any(|(name, real)| (is_a_name || name == key) && has_form(real, shown))
        }),
        _ => std::mem::discriminant(real) == std::mem::discriminant(shown),
    }
}

#[test]
fn the_sessions_are_what_the_command_prints() {
    let folder = folder_with_examples();
    let steps = steps().map(|(arguments, printed)| {
        let output = folder.command(&arguments).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        assert_eq!(String::from_utf8_lossy(&output.stdout) + &*stderr(&output), printed);
    });
    assert_eq!(steps.count(), 8);
}

#[test]
fn the_json_has_the_form_that_is_shown() {
    let folder = folder_with_examples();
    steps().filter(|it| it.0.starts_with("import")).for_each(|it| drop(folder.run(&it.0)));
    let shown = blocks(PAGE, "json");
    assert_eq!(shown.len(), 3);
    for (command, shown) in ["metrics", "diff", "summary"].into_iter().zip(shown) {
        let (arguments, _) = steps().find(|it| it.0.starts_with(command)).unwrap();
        let real = folder.json(&arguments);
        assert!(has_form(&real, &serde_json::from_str(shown).unwrap()), "{real} is not as {shown}");
    }
}

#[test]
fn the_repair_keeps_what_is_readable() {
    let folder = Folder::imported(EXAMPLE);
    let mut bytes = fs::read(folder.path("s")).unwrap();
    bytes.truncate(bytes.len() - 8);
    fs::write(folder.path("damaged.counters"), bytes).unwrap();
    shell(&folder, &blocks(PAGE, "sh").concat());
    folder.run("check clean.counters");
    let kept = values_in(folder.run("export clean.counters"));
    assert!(kept.len() >= 9 && kept == values_in(folder.fail("export damaged.counters").0));

    let (_, closed) = std::io::pipe().unwrap();
    let status = folder.command("export damaged.counters").stdout(closed).output().unwrap().status;
    assert_eq!(status.code(), Some(1), "a reader that has gone must not hide the damage");
}

#[test]
fn duckdb_sums_an_export() {
    let Some(_) = support::tool("duckdb") else { return };
    let folder = folder_with_examples();
    folder.run(&steps().next().unwrap().0);
    let tools = blocks(include_str!("../../docs/record.md"), "sh").concat();
    let table = shell(&folder, tools.split_once("\n\n").unwrap().1);
    let row = table.lines().find(|line| line.contains("scale(float*, float, int)"));
    assert!(row.is_some_and(|row| row.contains("32768")), "{table}");
}

#[test]
fn the_first_example_on_pc_samples_prints_what_is_shown() {
    let (command, shown) = blocks(PC_SAMPLES, "console")[0].split_once('\n').unwrap();
    let printed = shell(&folder_with_examples(), command.strip_prefix("$ ").unwrap());
    assert!(shown.split("...\n").all(|part| printed.contains(part)), "{printed}");
}

#[test]
fn the_other_commands_on_pc_samples_work() {
    let (folder, viewer) = (folder_with_examples(), pc_samples::viewer(true));
    symlink(viewer.path("ui"), folder.path("ui_output_agent_1_dispatch_2")).unwrap();
    // In place of rocprofv3, which needs a GPU.
    shell(&folder, "cp -R examples/pc-samples out; cp -R out before");
    let lines = blocks(PC_SAMPLES, "sh").into_iter().flat_map(str::lines);
    let commands = Vec::from_iter(lines.filter(|line| line.starts_with("sigring ")));
    let expected = ["10 samples", "7 samples in this part", "No change", "105 PC samples"];
    assert_eq!(commands.len(), expected.len());
    for (command, expected) in commands.into_iter().zip(expected) {
        let printed = shell(&folder, command);
        assert!(printed.contains(expected), "{command}: {printed}");
    }
    assert!(fs::read_to_string(folder.path("flame.svg")).unwrap().contains("row_sum.hip:7"));
    assert!(shell(&folder, "sigring report gpu.pb.gz").contains("[stall: WAITCNT]"));
}

#[test]
fn the_notes_that_the_store_format_shows_are_understood() {
    let folder = Folder::imported(EXAMPLE);
    let store = Store::open(folder.path("s")).unwrap();
    for note in blocks(include_str!("../../docs/store-format.md"), "json") {
        store.add_note(note.trim()).unwrap();
    }
    store.flush().unwrap();
    drop(store);
    assert!(folder.run("check s").contains("imported from pmc_perf.csv"));
    let found = folder.json("metrics s Wavefronts simds=simd_count -k scale");
    let metrics = &found["kernels"][0]["metrics"];
    assert_eq!([&metrics["Wavefronts"], &metrics["simds"]], [16384.0, 1216.0], "{found}");
}
