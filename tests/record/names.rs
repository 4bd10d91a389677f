//! What `tests/symbols` finds in files reaches the profile and the report.

use std::{fs, os::unix::process::CommandExt};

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

#[test]
fn generated_code_keeps_its_name_when_its_address_is_used_again_and_in_a_child() {
    let fixture = Fixture::with(&["replace_code.c"]);
    // Intervals count their samples in another way.
    for options in [&[][..], &["--every", "0.3"]] {
        let mut command = fixture.plain().recorder();
        command.args(options).arg("./replace_code");
        let run = fixture.plain().result(command.output().unwrap());
        fs::remove_file(run.stdout.trim()).unwrap();
        for calls in [["before", "older"], ["after", "newer"], ["in_child", "older"]] {
            let (named, all) = (run.seconds(|it| it.has_calls(&calls)), run.seconds_in(calls[0]));
            run.expect_within(calls[0], named / all, 0.7..=1.0);
        }
    }
}

#[test]
fn unloaded_libraries_do_not_use_up_the_descriptors() {
    let fixture = Fixture::with(&["load_each.c"]).and_plugins();
    let libraries = Vec::from_iter((0..150).map(|number| format!("./lib{number}.so")));
    libraries
        .iter()
        .for_each(|it| _ = fs::copy(fixture.path("liba.so"), fixture.path(it)).unwrap());
    let mut command = fixture.plain().recorder();
    command.args(["--every", "0.1", "./load_each"]).args(&libraries);
    let limit = libc::rlimit { rlim_cur: 100, rlim_max: 100 };
    // SAFETY: the hook makes only a system call.
    unsafe {
        command.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            Ok(())
        });
    }
    let run = fixture.plain().result(command.output().unwrap());
    run.expect(
        "every file, and every name",
        run.code == Some(0) && !run.stderr.contains("no names"),
    );
    run.expect_within("named", run.share(|it| it.has("in_a")), 0.6..=1.0);
}
