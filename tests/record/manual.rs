//! The README's table of commands, and the pages on Python, waiting time, profiles and troubleshooting.

use std::{fs, path::Path};

use crate::{
    readme::{lab_with_examples, run},
    support,
};

#[test]
fn the_commands_on_python_and_on_waiting_work() {
    if support::tool("python3").is_none() {
        return;
    }
    let fixture = lab_with_examples();
    let pages = [
        (include_str!("../../docs/python.md"), ["main (", "json_job.py"]),
        (
            include_str!("../../docs/waiting.md"),
            ["← handle_request ← worker", "sleep       call_backend"],
        ),
    ];
    for (page, expected) in pages {
        let lines = page.split("```").skip(1).step_by(2).flat_map(str::lines);
        let commands = lines.filter_map(|it| it.trim_start_matches("$ ").strip_prefix("sigring "));
        let printed: String = commands.map(|arguments| run(&fixture, arguments)).collect();
        assert!(expected.iter().all(|it| printed.contains(it)), "{printed}");
    }
}

#[test]
fn the_first_example_on_profiles_draws_a_flame_graph() {
    let Some(_) = support::tool("python3") else { return };
    let fixture = lab_with_examples();
    let example = include_str!("../../docs/profiles.md").split("```").nth(1).unwrap();
    let commands = example.lines().filter_map(|line| line.strip_prefix("sigring "));
    let printed: Vec<_> = commands.map(|arguments| run(&fixture, arguments)).collect();
    assert!(printed[1].contains("Hottest functions"), "{printed:?}");
    assert!(fs::read_to_string(fixture.path("flame.svg")).unwrap().contains("json_job.py"));
}

#[test]
fn the_readmes_commands_work_with_their_placeholders_filled_in() {
    let Some(_) = support::tool("python3") else { return };
    let fixture = lab_with_examples();
    fs::write(fixture.path("old.folded"), "main;parse 4\n").unwrap();
    fs::write(fixture.path("new.folded"), "main;parse 8\n").unwrap();
    let fill = |word| match word {
        "PROGRAM" => "python3 examples/json_job.py 5",
        "FILE" | "OLD" => "old.folded",
        "NEW" => "new.folded",
        "FOLDER" => "examples/pc-samples",
        "SHELL" => "bash",
        "kernel.s" => "examples/prefetch.s",
        "plan" => "plan --defs examples/definitions.yaml --target gfx942 TA_BUSY",
        word => word,
    };
    let spans = include_str!("../../README.md").split('`');
    let commands = spans.filter_map(|code| code.strip_prefix("sigring "));
    // A bare `sigring record` only names the command.
    let printed: String = (commands.filter(|it| *it != "record"))
        .map(|it| run(&fixture, &Vec::from_iter(it.split(' ').map(fill)).join(" ")))
        .collect();
    for expected in [
        "wrote flame.svg",
        "call_backend",
        "wrote timeline.json.gz",
        "Hottest functions",
        "+100%",
        "wrote gains.svg",
        "no missing wait",
        "[stall: WAITCNT]",
        "pmc: TA_BUSY",
    ] {
        assert!(printed.contains(expected), "no {expected:?} in\n{printed}");
    }
}

/// The Rust sources below a folder, with their continued strings joined.
fn sources(folder: &Path, text: &mut String) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        if entry.file_type().unwrap().is_dir() && !path.ends_with("target") {
            sources(&path, text);
        } else if path.extension().is_some_and(|it| it == "rs") {
            text.extend(fs::read_to_string(path).unwrap().split("\\\n").map(str::trim_start));
        }
    }
}

#[test]
fn each_message_on_the_troubleshooting_page_exists() {
    let mut text = String::new();
    sources(Path::new(env!("CARGO_MANIFEST_DIR")), &mut text);
    let rows =
        include_str!("../../docs/troubleshooting.md").lines().filter(|it| it.starts_with("| `"));
    let cells = rows.filter_map(|row| row.split('|').nth(1));
    let messages: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let stale: Vec<_> = messages.iter().filter(|it| !text.contains(**it)).collect();
    assert!(messages.len() > 25 && stale.is_empty(), "{stale:?}");
}
