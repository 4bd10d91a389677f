//! What `tests/symbols` finds in files reaches the profile and the report.

use std::fs;

use crate::{fixture::Fixture, support};

const INLINED: &str = "shop::Cart<int>::weigh(int)";

fn sh(fixture: &Fixture, script: &str) -> String {
    support::succeed(fixture.command("sh").args(["-ec", script]))
}

#[test]
fn a_stripped_program_gets_advice_and_then_names_from_debuginfods_cache() {
    let fixture = Fixture::with(&["inlined.cpp"]);
    sh(
        &fixture,
        "objcopy --only-keep-debug --compress-debug-sections=zstd inlined debuginfo; strip inlined",
    );
    let id = sh(&fixture, "readelf -n inlined | sed -n 's/.*Build ID: //p'");
    let cached = fixture.path("debuginfod").join(id.trim()).join("debuginfo");
    let record = || {
        let mut command = fixture.plain().recorder();
        command.env("DEBUGINFOD_CACHE_PATH", fixture.path("debuginfod")).arg("./inlined");
        fixture.plain().result(command.output().unwrap())
    };
    // So debuginfod notes that its server had nothing.
    fs::create_dir_all(cached.parent().unwrap()).unwrap();
    fs::write(&cached, "").unwrap();
    let run = record();
    run.expect("advice", run.stderr.contains("inlined is stripped"));
    run.expect("no other remark", !run.stderr.contains("cannot be read"));

    fs::rename(fixture.path("debuginfo"), &cached).unwrap();
    let run = record();
    run.expect_about(INLINED, 0.15);
    run.expect("no advice", !run.stderr.contains("is stripped"));
}

#[test]
fn split_dwarf_gives_inlined_calls_or_a_warning() {
    let fixture = Fixture::with(&[]);
    fixture.compile("inlined.cpp", "inlined", &["-gsplit-dwarf"]);
    fixture.plain().record(&["./inlined"]).expect_about(INLINED, 0.15);
    sh(&fixture, "rm *.dwo");
    let run = fixture.plain().record(&["./inlined"]);
    run.expect_about("shop::Cart<int>::total(int)", 0.15);
    run.expect("the cause", run.stderr.contains(".dwo: it is missing"));
}

#[test]
fn a_stub_has_its_name_and_its_caller() {
    let fixture = Fixture::with(&[]);
    let Some(setup) = fixture.each_clock().into_iter().find(|it| it.clock == "perf") else {
        return;
    };
    for linker in [support::tool("ld.bfd"), support::llvm("ld.lld"), support::tool("ld.mold")] {
        let Some(linker) = linker else { continue };
        // The compiler takes the `ld` in this folder.
        sh(&fixture, &format!("ln -sf {} ld", linker.display()));
        fixture.compile("through_stub.c", "program", &["-B.", "-fno-builtin"]);
        // The stub is one instruction, which few samples meet.
        let run = setup.at_10_khz().record(&["./program"]);
        let in_stub = run.seconds(|stack| stack.leaf() == "abs@plt");
        let called = |stack: &crate::run::Stack| {
            stack.names.ends_with(&["main", "caller", "abs@plt"].map(String::from))
        };
        run.expect("samples in the stub", in_stub > 0.0);
        run.expect("their callers", run.seconds(called) == in_stub);
    }
}
