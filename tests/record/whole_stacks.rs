//! Stacks are whole where no copy of the stack and no `.eh_frame` would do.

use std::fs;

use crate::{fixture::Fixture, support};

#[test]
fn frames_of_any_size_are_walked_by_either_kind_of_rules() {
    let fixture = Fixture::with(&[]);
    for flags in [&[][..], &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]] {
        fixture.compile("big_frames.c", "big_frames", flags);
        for setup in fixture.each_clock() {
            let run = setup.record(&["./big_frames"]);
            for caller in ["main", "start_thread"] {
                let whole = run.seconds(|it| {
                    !it.is_truncated()
                        && it.has_calls(&["outer", "inner"])
                        && it.has("main") == (caller == "main")
                });
                run.expect_within(caller, whole, 0.15..=0.25);
            }
            // aarch64's libc leaves one to follow until the collector has read `.debug_frame`.
            let is_early =
                || cfg!(target_arch = "aarch64") && run.figure("by frame pointer") < 10.0;
            let by_rules = !run.stderr.contains("by frame pointer") || is_early();
            run.expect("no step by a frame pointer", by_rules);
        }
    }
}

#[test]
fn lazy_binding_is_walked_through() {
    let fixture = Fixture::with(&[]);
    fixture.compile("bind_lazily.c", "bind_lazily", &["-Wl,-z,lazy", "-fno-builtin"]);
    let run = fixture.plain().result(
        fixture.plain().recorder().env("LD_BIND_NOT", "1").arg("./bind_lazily").output().unwrap(),
    );
    run.expect_within(
        "under the caller",
        run.share(|it| !it.is_truncated() && it.has_calls(&["main", "call_often"])),
        0.95..=1.0,
    );
    run.expect_within(
        "in the loader",
        run.share(|it| it.names.iter().any(|it| it.starts_with("_dl_") || it.starts_with("ld-"))),
        0.5..=1.0,
    );
}

#[test]
fn short_calls_are_whole_at_every_instruction_and_under_a_signal_frame() {
    let fixture = Fixture::with(&[]);
    let protections: &[&str] = match std::env::consts::ARCH {
        "x86_64" => &["-fcf-protection"],
        _ => &[
            "-mbranch-protection=none",
            "-mbranch-protection=standard",
            "-mbranch-protection=pac-ret+leaf+b-key",
        ],
    };
    for (protection, setup) in protections.iter().cycle().zip(fixture.setups()) {
        fixture.compile("short_calls.c", "short_calls", &[protection]);
        let run = setup.record(&["./short_calls"]);
        run.expect("samples in leaves", run.seconds(|it| it.leaf().starts_with("leaf")) > 0.0);
        for stack in
            run.stacks.iter().filter(|it| it.has("middle") || it.leaf().starts_with("leaf"))
        {
            let is_in_handler =
                stack.has_calls(&["main", "interrupted_leaf"]) && stack.has("handler");
            let caller = if is_in_handler { "handler" } else { "main" };
            let is_whole =
                stack.names[1] == "_start" && stack.has_calls(&[caller, "calls", "middle"]);
            run.expect(&format!("a whole stack, not {:?}", stack.names), is_whole);
        }
        run.expect_about("handler", 0.15);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn assembly_has_its_callers_or_is_marked() {
    let fixture = Fixture::with(&[]);
    fixture.compile("assembly.S", "assembly.o", &["-c", "-g0"]);
    fixture.compile("calls_assembly.c", "calls_assembly", &["assembly.o"]);
    let run = fixture.plain().record(&["./calls_assembly"]);
    for name in ["bare", "saves_registers", "base_in_rax", "base_in_rbx", "switches_stack"] {
        let whole =
            run.seconds(|it| it.names[1] == "_start" && it.has_calls(&["main", "caller", name]));
        run.expect_within(name, whole / run.seconds_in(name), 0.9..=1.0);
    }
    let cut = run.seconds(|it| it.is_truncated() && it.leaf() == "wrong_rule");
    run.expect_within("wrong_rule", cut / run.seconds_in("wrong_rule"), 0.9..=1.0);
    let advice = ["a rule in calls_assembly that leads to no caller", "no compiler option"];
    run.expect(
        "fitting advice",
        advice.iter().all(|it| run.stderr.contains(it)) && !run.stderr.contains("Build a"),
    );
}

#[test]
fn dropped_functions_second_mappings_and_a_chroot_hide_no_frame() {
    let fixture = Fixture::with(&["odd_modules.c"]).and_plugins();
    let flags = [
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
        "-ffunction-sections",
        "-Wl,--gc-sections",
    ];
    fixture.compile("odd_modules.c", "collected", &flags);
    let mut cases = vec![
        (["./collected", "plain"], ["main", "calls", "count_down"]),
        (["./odd_modules", "second-mapping"], ["main", "calls", "count_down"]),
    ];
    cases.extend(
        crate::fixture::is_root().then_some((["./odd_modules", "chroot"], ["main", "run", "in_a"])),
    );
    for (program, calls) in cases {
        let run = fixture.plain().record(&program);
        run.expect_within(
            program[1],
            run.share(|it| !it.is_truncated() && it.has_calls(&calls)),
            0.85..=1.0,
        );
    }
}

#[test]
fn the_vdso_has_its_callers() {
    let run = Fixture::with(&["read_clock.c"]).plain().record(&["./read_clock"]);
    run.expect_within("whole", run.share(|it| it.has_calls(&["main", "read_clock"])), 0.9..=1.0);
}

#[test]
fn go_is_walked_across_its_stacks_and_through_c() {
    let fixture = Fixture::with(&[]);
    if !fixture.build_go("through_c.go", &[]) {
        return;
    }
    for setup in fixture.each_clock() {
        let run = setup.record(&["./through_c"]);
        run.expect_within("whole", run.share(|it| !it.is_truncated()), 0.95..=1.0);
        let in_go = run
            .seconds(|it| it.has_calls(&["runtime.main", "main.main", "main.inGo", "main.leaf"]));
        run.expect_within("a leaf with no frame pointer", in_go, 0.2..=0.36);
        let in_c = run.seconds(|it| it.has("in_c") && it.has_calls(&["main.main", "main.callsC"]));
        run.expect_within("C under Go", in_c, 0.24..=0.36);
    }
}

#[test]
fn generated_code_is_named_by_its_own_processs_map() {
    for setup in Fixture::with(&["generate_code.c"]).setups() {
        let run = setup.record(&["./generate_code"]);
        run.stdout.lines().for_each(|map| fs::remove_file(map).unwrap());
        for name in ["the parent's", "the child's"] {
            let seconds =
                run.seconds(|it| !it.is_truncated() && it.has_calls(&["main", "run", name]));
            run.expect_within(name, seconds, 0.1..=0.2);
        }
        run.expect_within(
            "counted apart",
            run.figure("by frame pointer") / run.figure("taken,"),
            0.9..=1.0,
        );
    }
}

#[test]
fn a_real_compilers_stacks_are_whole() {
    let Some(clang) = support::llvm("clang++") else { return };
    let fixture = Fixture::with(&[]);
    fs::write(
        fixture.path("maps.cpp"),
        "#include <map>\n#include <string>\ntemplate class std::map<std::string, int>;",
    )
    .unwrap();
    let run = fixture.plain().record(&[clang.to_str().unwrap(), "-O1", "-c", "maps.cpp"]);
    run.expect_within("whole", run.share(|it| !it.is_truncated()), 0.97..=1.0);
    run.expect_within(
        "in the compiler",
        run.share(|it| it.has("clang::ParseAST(clang::Sema&, bool, bool)")),
        0.5..=1.0,
    );
}
