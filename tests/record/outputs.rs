//! The three formats, opened with the tools that people use, and with names that bite.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use crate::{
    fixture::{Fixture, is_root},
    run::Run,
    support,
};

const SYMBOL: &[u8] = b"odd=x;<script>document.title='run'</script>]]>\"\n\xfe 7";
const FOLDED_SYMBOL: &str = "x:<script>document.title='run'</script>]]>\"\\n\u{fffd}\u{a0}7";
const FOLDED_THREADS: [&str; 3] = ["a:b\\n\"c\" \u{fffd}\\u{1b}[2J", "<script>&'", "#\u{a0}12"];

fn record_odd_names() -> (Fixture, Run) {
    let fixture = Fixture::with(&[]);
    fixture.compile("odd_names.c", "odd_names", &["-g0"]);
    support::succeed(
        fixture
            .command("objcopy")
            .arg("--redefine-sym")
            .arg(OsStr::from_bytes(SYMBOL))
            .arg("odd_names"),
    );
    let output = fixture
        .plain()
        .recorder()
        .args(["-o", "out.SVG", "-o", "out.pb.gz", "./odd_names"])
        .output()
        .unwrap();
    let run = fixture.plain().result(output);
    (fixture, run)
}

#[test]
fn odd_names_stay_text_in_folded_stacks_and_on_the_terminal() {
    let (_lab, run) = record_odd_names();
    for thread in FOLDED_THREADS {
        let seconds = run.seconds(|stack| stack.names[0] == thread && stack.has(FOLDED_SYMBOL));
        run.expect_within(thread, seconds, 0.02..=0.1);
    }
    run.expect("the symbol", run.stderr.contains("</script>]]>\"\\n\u{fffd} 7\n"));
    run.expect(
        "no control characters",
        !run.stderr.contains(|c: char| c.is_control() && c != '\n'),
    );
}

#[test]
fn a_browser_shows_odd_names_as_text() {
    let Some(chromium) = support::tool("chromium") else { return };
    let (fixture, _) = record_odd_names();
    fs::rename(fixture.path("out.SVG"), fixture.path("flame.svg")).unwrap();
    let mut command = fixture.command(chromium.to_str().unwrap());
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--user-data-dir=browser",
    ]);
    command.args(is_root().then_some("--no-sandbox"));
    let page = support::succeed(
        command.arg("--dump-dom").arg(format!("file://{}", fixture.path("flame.svg").display())),
    );

    assert!(!page.contains("<parsererror"), "{page}");
    assert_eq!(page.matches("<script").count(), 1, "only the graph's own script");
    for name in FOLDED_THREADS.into_iter().chain([FOLDED_SYMBOL]) {
        let as_markup = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        assert!(page.contains(&format!("<title>{as_markup} (")), "no frame for {name:?}");
    }
}

#[test]
fn go_tool_pprof_reads_the_same_times_names_and_threads() {
    let Some(go) = support::tool("go") else { return };
    let (fixture, run) = record_odd_names();
    let pprof = |view| {
        support::succeed(fixture.command(go.to_str().unwrap()).args([
            "tool",
            "pprof",
            "-unit=us",
            view,
            "out.pb.gz",
        ]))
    };
    let top = pprof("-top");
    let total =
        top.split_once("us total").unwrap().0.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    run.expect_within(
        "pprof's total over ours",
        total / 1e6 / run.seconds(|_| true),
        0.999..=1.001,
    );
    assert!(
        top.contains("File: odd_names") && top.contains("x;<script>") && top.contains(" main\n"),
        "{top}"
    );
    let tags = pprof("-tags");
    assert!(tags.contains("<script>&'") && tags.contains("# 12"), "{tags}");

    for host in ["host1.pb.gz", "host2.pb.gz"] {
        fs::copy(fixture.path("out.pb.gz"), fixture.path(host)).unwrap();
    }
    let manual =
        include_str!("../../docs/record.md").replace("thread=python3", "process=odd_names");
    let commands = manual.lines().filter_map(|line| line.strip_prefix("go "));
    let run =
        |line: &str| support::succeed(fixture.command(go.to_str().unwrap()).args(line.split(' ')));
    assert!(commands.map(run).collect::<String>().contains(" main\n"));
}

#[test]
fn a_run_without_samples_says_so_and_still_writes_its_files() {
    let fixture = Fixture::with(&[]);
    let output = fixture
        .plain()
        .command(env!("CARGO_BIN_EXE_sigring"))
        .args(["record", "--hz=1", "--clock=timer", "-o", "a.svg", "-o", "a.pb.gz", "true"])
        .output()
        .unwrap();
    assert!(output.status.success() && support::stderr(&output).contains("no samples were taken"));
    assert!(fs::read_to_string(fixture.path("a.svg")).unwrap().contains("No samples"));
    assert!(fs::read(fixture.path("a.pb.gz")).unwrap().starts_with(&[0x1f, 0x8b]));
}
