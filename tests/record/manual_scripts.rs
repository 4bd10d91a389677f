//! The shell commands of the manual's pages on names and on labels, run as they are written.

use std::{env, fs, hint::black_box};

use sigring::sampler::{Labels, Sampler};

use crate::{fixture::Fixture, support};

/// The page's first code block in this language.
fn block<'a>(page: &'a str, language: &str) -> &'a str {
    let mut blocks = page.split("```").skip(1).step_by(2);
    blocks.find_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).unwrap()
}

/// What the script prints to standard output.
fn run(fixture: &Fixture, script: &str) -> String {
    let script = format!("sigring() {{ \"$0\" \"$@\"; }}\n{script}");
    support::succeed(fixture.command("sh").args(["-ec", &script, env!("CARGO_BIN_EXE_sigring")]))
}

#[test]
fn a_stripped_program_is_named_from_its_debug_file() {
    let Some(_) = support::tool("objcopy") else { return };
    let (fixture, page) = (Fixture::with(&[]), include_str!("../../docs/names.md"));
    fs::write(fixture.path("work.c"), block(page, "c")).unwrap();
    assert_eq!(run(&fixture, block(page, "sh")), block(page, "text"));
}

/// With operators alone, so that the time is the function's own and the report's first rows name it.
macro_rules! working {
    ($($name:ident($steps:literal)),*) => {$(
        #[inline(never)]
        fn $name() {
            let (mut left, mut state) = (black_box($steps), 1u64);
            while left > 0u64 {
                (left, state) = (left - 1, (state * 31 + left) % 1_000_003);
            }
            black_box(state);
        }
    )*};
}

working!(log_in(50_000_000), log_out(50_000_001));

#[test]
fn each_command_on_labels_shows_only_the_labelled_samples() {
    const NAME: &str = "manual_scripts::each_command_on_labels_shows_only_the_labelled_samples";
    // In a process of its own, so that the sampler signals no other test's thread.
    if env::var_os("AS_PROGRAM").is_some() {
        let sampler = Sampler::start().unwrap();
        Labels::new([("endpoint", "/login")]).scope(log_in);
        Labels::new([("endpoint", "/logout")]).scope(log_out);
        return sampler.stop().unwrap().save("cpu.pb.gz").unwrap();
    }
    let Some(_) = support::tool("go") else { return };
    let fixture = Fixture::with(&[]);
    let mut program = fixture.command(env::current_exe().unwrap().to_str().unwrap());
    support::succeed(program.args(["--exact", NAME]).env("AS_PROGRAM", "1"));
    assert!(run(&fixture, "sigring report cpu.pb.gz").contains("::log_out"));

    for command in block(include_str!("../../docs/in-process.md"), "sh").lines() {
        let printed = run(&fixture, command);
        assert!(printed.contains("::log_in") && !printed.contains("::log_out"), "{printed}");
    }
}
