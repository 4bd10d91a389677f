//! The commands that the README and the manual show, run on the examples that ship.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::{
    fixture::{Fixture, source},
    support,
};

pub fn lab_with_examples() -> Fixture {
    let fixture = Fixture::with(&[]);
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    symlink(examples, fixture.path("examples")).unwrap();
    fixture
}

/// All that `sigring ARGUMENTS` prints, in order.
pub fn run(fixture: &Fixture, arguments: &str) -> String {
    let script = format!(r#"exec 2>&1; "$0" {arguments}"#);
    support::succeed(fixture.plain().command("sh").args([
        "-c",
        &script,
        env!("CARGO_BIN_EXE_sigring"),
    ]))
}

#[test]
fn each_commands_help_ends_with_an_example_and_is_in_the_manual() {
    let fixture = Fixture::with(&[]);
    let (manual, completions) =
        (run(&fixture, "man").replace('\\', ""), run(&fixture, "completions bash"));
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = run(&fixture, &format!("{command} --help"));
        let (_, examples) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("sigring{command}")), "{help}");
        assert!(manual.contains(&format!("SIGRING{}", command.to_uppercase())), "{command}");
        let inner = help.split_once("Commands:\n").map_or("", |(_, rest)| rest).lines();
        let names =
            inner.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
        commands.extend(
            names
                .inspect(|it| assert!(completions.contains(it)))
                .map(|it| format!("{command} {it}")),
        );
    }
    assert!(manual.contains("SIGRING COUNTERS PLAN") && manual.contains("--duration"));
}

#[test]
fn the_readmes_commands_work() {
    if support::tool("python3").is_none() {
        return;
    }
    let (fixture, readme) = (lab_with_examples(), include_str!("../../README.md"));
    let main_job = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- "));
    let report = run(&fixture, main_job.unwrap());
    let manual = include_str!("../../docs/record.md");
    let (command, shown) = manual.split_once("$ sigring ").unwrap().1.split_once('\n').unwrap();
    assert!(main_job.unwrap().starts_with(command));
    let labels =
        shown.split("```").next().unwrap().lines().filter(|it| it.starts_with(char::is_uppercase));
    for label in labels.filter_map(|line| line.split(' ').next()) {
        assert!(report.contains(&format!("\n{label} ")), "{label}: {report}");
    }
    assert!(fs::read_to_string(fixture.path("flame.svg")).unwrap().contains("<title>_start"));

    let others = readme.split('`').filter_map(|code| code.strip_prefix("sigring "));
    let others = others.filter(|arguments| arguments.contains("examples/"));
    let printed: String = others.map(|arguments| run(&fixture, arguments)).collect();
    assert!(printed.contains("12 values") && printed.contains("by a branch back"), "{printed}");
}

#[test]
fn node_and_java_name_their_code_with_the_manuals_options() {
    let (fixture, manual) = (Fixture::with(&[]), include_str!("../../docs/record.md"));
    for (runtime, program) in [("node", "hot.js"), ("java", "Hot.java")] {
        let Some(_) = support::tool(runtime) else { continue };
        let (_, rest) = manual.split_once(&format!("For {runtime}, pass `")).unwrap();
        let options = rest.split('`').next().unwrap().split_whitespace();
        let mut recorder = fixture.plain().recorder();
        recorder.args(["--", "sh", "-c", "echo $$ > pid; exec \"$@\"", "-", runtime]);
        recorder.args(options).arg(source(program));
        let run = fixture.plain().result(recorder.output().unwrap());
        // Another user's program with that pid could not replace it.
        let pid = fs::read_to_string(fixture.path("pid")).unwrap();
        fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
        let is_hot = |name: &str| name.contains("Hot.") || name.contains("hot.js");
        run.expect_within(runtime, run.seconds(|stack| is_hot(stack.leaf())), 0.2..=0.6);
    }
}
