//! `sigring report`.

use std::{fs, process::Output};

use serde_json::{Value, json};

use crate::{DECLARED, support};

const STACKS: &str = "\
app;main;load;app::parse(int);lex 300000
app;main;reload;app::parse(int);app::parse(int);lex 100000
app;main;load;app::parse(int) 200000
app;main;app::parse_flags() 50000
worker;run;lex 350000
";

fn report(stacks: &str, arguments: &str) -> (tempfile::TempDir, Output) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.folded"), format!("{DECLARED}{stacks}")).unwrap();
    let mut command = support::sigring();
    let output = command
        .current_dir(&folder)
        .args(["report", "a.folded"])
        .args(arguments.split_whitespace())
        .output();
    (folder, output.unwrap())
}

fn as_json(arguments: &str) -> Value {
    serde_json::from_slice(&report(STACKS, &format!("--json {arguments}")).1.stdout).unwrap()
}

#[test]
fn files_are_summed_and_can_be_narrowed_to_a_thread() {
    let sum = as_json("a.folded");
    assert_eq!(
        sum["functions"][0],
        json!({"name": "lex", "module": "", "self": 1.5, "total": 1.5})
    );
    assert_eq!(sum["threads"][1], json!({"name": "worker", "pid": null, "tid": null, "time": 0.7}));
    let worker = as_json("--thread work");
    assert_eq!((&worker["time"], worker["functions"].as_array().unwrap().len()), (&json!(0.35), 2));
}

#[test]
fn a_function_shows_its_callers_and_callees() {
    let parse = as_json("--function parse");
    assert_eq!((&parse["time"], &parse["matches"]), (&json!(0.6), &json!(["app::parse(int)"])));
    assert_eq!(
        parse["callers"],
        json!([{"name": "load", "time": 0.5}, {"name": "reload", "time": 0.1}])
    );
    assert_eq!(parse["callees"], json!([{"name": "lex", "time": 0.4}]));
    assert_eq!(as_json("--function pars")["time"], 0.65);

    let printed = String::from_utf8(report(STACKS, "--function parse").1.stdout).unwrap();
    for expected in [
        "Callers of app::parse(int)",
        "83.3%       0.500  load",
        "0.200  [own code]",
        "60.0% of 1.000 s",
    ] {
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn what_matches_nothing_is_an_error_and_writes_nothing() {
    for (arguments, expected) in
        [("--thread gc", "`app`, `worker`"), ("--function gc", "`gc`"), ("b.folded", "b.folded")]
    {
        let (folder, output) = report(STACKS, &format!("{arguments} -o out.svg"));
        assert_eq!(output.status.code(), Some(1));
        assert!(support::stderr(&output).contains(expected), "{}", support::stderr(&output));
        assert!(!folder.path().join("out.svg").exists());
    }
}

#[test]
fn an_output_that_fails_does_not_cost_the_others() {
    let (folder, output) = report(STACKS, "--thread worker -o t.json.gz -o no/b.svg -o a.folded");
    assert_eq!(output.status.code(), Some(1));
    let stderr = support::stderr(&output);
    assert!(stderr.contains("no timeline") && stderr.contains("cannot write no/b.svg"), "{stderr}");
    assert_eq!(
        fs::read_to_string(folder.path().join("a.folded")).unwrap(),
        format!("{DECLARED}worker;run;lex 350000\n")
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn names_stay_text_and_many_threads_fit_the_table() {
    let stacks: String = (0..20).map(|n| format!("\x1b[2J{n};f\x1b[2J 5000\n")).collect();
    let printed = String::from_utf8(report(&stacks, "").1.stdout).unwrap();
    assert!(!printed.contains('\x1b') && printed.contains(r"f\u{1b}[2J"), "{printed}");
    assert!(printed.contains("60.0%       0.060  [others] (12 threads)"), "{printed}");
}
