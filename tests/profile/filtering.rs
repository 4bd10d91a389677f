//! Filters, folds and the call tree.

use std::{path::Path, process::Command};

use serde_json::Value;
use sigring::profile::{
    Clock, Coverage, Format, Profile,
    builder::{Builder, Name},
};

use crate::{DECLARED, file, ours, support, text};

fn report(path: &Path, options: &str) -> String {
    support::succeed(support::sigring().arg("report").arg(path).args(options.split_whitespace()))
}

#[test]
fn filters_give_what_they_give_in_go_tool_pprof() {
    let Some(go) = support::tool("go") else { return };
    let path = file("go-cpu.prof");
    let cases = [
        "--focus=mallocgc --ignore=gcAssist",
        "--hide=^runtime",
        "--show=encoding/json/.*go$",
        "--show-from=Marshal",
        "--noinlines",
    ];
    for options in cases {
        let json: Value =
            serde_json::from_str(&report(&path, &format!("--json {options}"))).unwrap();
        let row = |it: &Value| {
            let [own, total] =
                ["self", "total"].map(|key| (it[key].as_f64().unwrap() * 1e3).round() as u64);
            let mark = match it["inlined"].as_str() {
                Some("always") => " (inline)",
                Some(_) => " (partial-inline)",
                None => "",
            };
            (own, total, it["name"].as_str().unwrap().to_owned(), mark.to_owned())
        };
        let mut ours: Vec<_> = json["functions"].as_array().unwrap().iter().map(row).collect();

        let top = support::succeed(
            Command::new(&go)
                .args(["tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-symbolize=none"])
                .args(options.replace("show-from", "show_from").split(' '))
                .arg(&path),
        );
        let rows = top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
            let cells: Vec<_> = row.split_whitespace().collect();
            let millis = |cell: &str| cell.trim_end_matches("ms").parse().unwrap();
            let mut name = cells[5..].join(" ");
            let mark = name.split_off(
                name.rfind(" (").filter(|_| name.ends_with("inline)")).unwrap_or(name.len()),
            );
            (millis(cells[0]), millis(cells[3]), name, mark)
        });
        let mut theirs: Vec<_> = rows.collect();
        // pprof marks a function by the calls that are left, and we by how it was compiled.
        if !options.starts_with("--focus") {
            ours.iter_mut().chain(&mut theirs).for_each(|row| row.3.clear());
        }
        ours.sort();
        theirs.sort();
        assert!(theirs.len() > 3, "{options}: {top}");
        assert_eq!(ours, theirs, "{options}");
    }
}

#[test]
fn recursion_folds_to_a_functions_last_frame() {
    let profile =
        ours("t;main;a;a;a 1000\nt;main;a;b;a;b;c 2000\nt;main;a;b;c 4000\n").fold_recursion();
    assert_eq!(
        text(&profile, Format::Folded),
        format!("{DECLARED}t;main;a 1000\nt;main;a;b;c 6000\n")
    );
}

fn with_inlined_calls() -> Profile {
    let mut builder = Builder::with_timeline();
    let module = Some(builder.module("/bin/app", ""));
    let thread = builder.thread("app", 1, 1, "app");
    let stacks: [(&[&[&str]], u64); 4] = [
        (&[&["main"], &["load", "next"], &["eval"]], 60),
        (&[&["main"], &["load"]], 5),
        (&[&["main"], &["score"], &["next"]], 30),
        (&[&["main"], &["log"]], 5),
    ];
    for (stack, millis) in stacks {
        let location = |names: &&[&str]| {
            builder.location(module, 0, names.iter().map(|function| Name { function, line: None }))
        };
        let locations: Vec<_> = stack.iter().map(location).collect();
        let call = builder.stack(locations);
        builder.sample(thread, call, std::time::Duration::from_millis(millis), millis * 1_000_000);
    }
    builder.finish(Coverage::new(Clock::Unknown, 1000))
}

#[test]
fn the_report_has_total_only_rows_a_tree_and_inlined_marks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cpu.pb.gz");
    with_inlined_calls().save(&path).unwrap();
    let tree = "  Total    Self  Function
 100.0%    0.0%  main
  65.0%    5.0%  ├ load
  60.0%    0.0%  │ next (inline)
  60.0%   60.0%  │ eval
  30.0%    0.0%  └ score
  30.0%   30.0%    next

";
    assert!(report(&path, "--tree=10").contains(tree), "{}", report(&path, "--tree=10"));
    let names = |options| {
        let table = report(&path, options);
        let rows = table.lines().skip(3).take_while(|line| !line.is_empty());
        rows.map(|row| row[40..].to_owned()).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(names(""), "eval, next (partial-inline), load, log, main, score");
    assert_eq!(names("--sort total --top 3"), "main, next (partial-inline), load");
    assert_eq!(names("--fold-inlined --hide eval|log"), "load, next, main, score");

    let output = support::sigring().arg("report").arg(&path).arg("--focus=gc").output().unwrap();
    assert!(
        !output.status.success()
            && support::stderr(&output).contains("--focus `gc` leaves no stack")
    );
}

#[test]
fn filters_reach_every_output() {
    let profile = with_inlined_calls().ignore(|name| name == "score").hide(|name| name == "load");
    for format in [Format::Folded, Format::FlameGraph, Format::Pprof, Format::Timeline] {
        let mut bytes = crate::written(&profile, format);
        if matches!(format, Format::Pprof | Format::Timeline) {
            bytes = crate::reading::unpacked(&bytes);
        }
        let has = |name| String::from_utf8_lossy(&bytes).contains(name);
        assert_eq!(
            ["eval", "next", "load", "score"].map(has),
            [true, true, false, false],
            "{format:?}"
        );
    }
}
