//! Profiles in any unit, and labels.

use std::{path::Path, process::Command};

use serde_json::{Value, json};
use sigring::profile::{Diff, Format, Profile, ProfileBuilder, Reader, Unit, ValueType};

use crate::{file, ours, read, support, text, written};

fn heap(parse_bytes: u64) -> Profile {
    let types = [ValueType::samples(), ValueType::new("space", Unit::Bytes)];
    let mut builder = ProfileBuilder::with_values(types);
    builder.set_labels([("endpoint", "/login"), ("tenant", "a=b")]);
    builder.add_names_with("app", ["parse", "main"], &[parse_bytes / 4096, parse_bytes]);
    builder.set_labels([("endpoint", "/search"), ("thread", "mine")]);
    builder.add_names_with("app", ["parse", "main"], &[1000, 4_096_000]);
    builder.set_labels([]);
    builder.add_names_with("app", ["main"], &[1, 424]);
    builder.finish()
}

fn run(folder: &Path, arguments: &str) -> String {
    support::succeed(support::sigring().current_dir(folder).args(arguments.split(' ')))
}

#[test]
fn bytes_stay_bytes_in_every_output() {
    let profile = heap(35_328_000);
    for format in [Format::Pprof, Format::Folded] {
        let again = read(written(&profile, format));
        assert_eq!((again.value_type(), again.total()), (profile.value_type(), 39_424_424));
        assert!(again.coverage().gaps().is_empty() && again.functions()[0].self_time.is_zero());
    }
    assert_eq!(
        text(&profile, Format::Folded),
        "# sigring type=space unit=bytes 0\napp;main 424\napp;main;parse 39424000\n"
    );
    let svg = text(&profile, Format::FlameGraph);
    assert!(svg.contains("<title>parse (39,424,000 bytes") && !svg.contains("µs"));
}

#[test]
fn the_commands_show_bytes_and_narrow_to_labels() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    heap(35_328_000).save(folder.join("old.pb.gz")).unwrap();
    heap(40_000_000).save(folder.join("new.pb.gz")).unwrap();
    let report = run(folder, "report old.pb.gz");
    for line in [
        "Space by endpoint",
        " 89.6%     35.3 MB  /login",
        "424 B  [none]",
        "Total    39.4 MB of space",
    ] {
        assert!(report.contains(line), "{report}");
    }
    let diff = run(folder, "diff old.pb.gz new.pb.gz");
    assert!(diff.contains("39.4 MB   44.1 MB    +4.7 MB    +12% *  parse"), "{diff}");

    let total = |options: &str| {
        let report = run(folder, &format!("report old.pb.gz --json {options}"));
        serde_json::from_str::<Value>(&report).unwrap()["value"].clone()
    };
    assert_eq!(total("--label endpoint=/search"), json!(4_096_000));
    assert_eq!(total("--label endpoint=/search --label endpoint=/login"), json!(39_424_000));
    assert_eq!(total("--label endpoint --label tenant=a=b"), json!(35_328_000));
    assert_eq!(total("--label thread=mine --thread app --value samples"), json!(1000));
    for (option, offered) in
        [("--label=endpoint=/x", "`endpoint=/login`"), ("--value=cpu", "`space`")]
    {
        let output = support::sigring()
            .current_dir(folder)
            .args(["report", "old.pb.gz", option])
            .output()
            .unwrap();
        assert!(
            !output.status.success() && support::stderr(&output).contains(offered),
            "{output:?}"
        );
    }
}

#[test]
fn different_things_are_neither_summed_nor_compared() {
    let sum = |parts: [Profile; 2]| parts.into_iter().try_fold(Reader::new(), Reader::add_profile);
    let error = sum([heap(1), ours("t;f 1000")]).unwrap_err().to_string();
    assert_eq!(error, "it holds CPU time, which cannot be added to the space in bytes before it");
    let counts = || read("# sigring type=samples unit=count 0\nt;f 3\n");
    assert!(sum([counts(), heap(1)]).is_err() && sum([heap(1), counts()]).is_err());
    let twice = sum([heap(1000), read(text(&heap(2000), Format::Folded))]).unwrap().finish();
    assert_eq!((twice.total(), twice.value_types().count()), (2 * 4_096_424 + 3000, 1));
    assert_eq!(twice.labels().len(), 4);
    assert_eq!(sum([read(""), heap(0)]).unwrap().finish().total(), 4_096_424);

    let (old, new) = (heap(1), ours("t;f 1000"));
    let diff = Diff::new(&old, &new);
    assert!(diff.functions().is_empty() && diff.mismatch().unwrap().contains("space in bytes"));
}

#[test]
fn gos_heap_profile_gives_what_go_tool_pprof_gives() {
    let mut profile = Profile::load(file("go-heap.prof")).unwrap();
    assert_eq!(profile.value_type(), &ValueType::new("inuse_space", Unit::Bytes));
    let Some(go) = support::tool("go") else { return };
    let folder = tempfile::tempdir().unwrap();
    let converted = folder.path().join("heap.pb.gz");
    profile.save(&converted).unwrap();
    let pprof = |path: &Path, options: &[&str]| {
        let start = ["tool", "pprof", "-nodefraction=0", "-symbolize=none"];
        support::succeed(Command::new(&go).args(start).args(options).arg(path))
    };
    assert_eq!(pprof(&converted, &["-tags"]), pprof(&file("go-heap.prof"), &["-tags"]));
    for (value, unit) in [("alloc_space", "-unit=B"), ("inuse_objects", "-unit=count")] {
        profile.select(value).unwrap();
        let mut ours: Vec<_> =
            profile.functions().iter().map(|it| (it.self_value, it.total_value)).collect();
        ours.sort_unstable();
        let top = pprof(&converted, &["-top", unit, "-sample_index", value]);
        let rows = top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
            let cell = |index| {
                row.split_whitespace().nth(index).unwrap().trim_end_matches(char::is_alphabetic)
            };
            (cell(0).parse().unwrap(), cell(3).parse().unwrap())
        });
        let mut theirs: Vec<(u64, u64)> = rows.collect();
        theirs.sort_unstable();
        assert!(theirs.len() > 2 && ours == theirs, "{ours:?}\n{top}");
    }
}
