//! The wrappers replace only what a program was linked to in glibc.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{fixture::Fixture, support};

/// Each name that the preload library exports, with its version.
fn exports(fixture: &Fixture, library: &str) -> BTreeSet<(String, String)> {
    let listed = support::succeed(fixture.command("nm").args(["-Dj", "--defined-only", library]));
    let split =
        |line: &str| line.split_once('@').map(|(name, version)| (name.into(), version.into()));
    listed.lines().filter_map(split).collect()
}

fn preload_library(fixture: &Fixture) -> &'static str {
    fs::write(fixture.path("agent.so"), sigring_record::LIBRARY).unwrap();
    "agent.so"
}

#[test]
fn each_wrapper_stands_for_the_version_that_programs_are_linked_to_today() {
    let fixture = Fixture::with(&[]);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let libc =
        maps.split_whitespace().find(|it| it.ends_with("/libc.so.6") || it.contains("/libc-2."));
    let ours = exports(&fixture, preload_library(&fixture));
    assert!(ours.len() > 50, "{ours:?}");
    for (name, version) in exports(&fixture, libc.unwrap()) {
        let Some(default) = version.strip_prefix('@') else { continue };
        let mut versions = ours.iter().filter(|it| it.0 == name).peekable();
        let is_wrapped = versions.peek().is_some();
        assert!(!is_wrapped || versions.any(|it| it.1.ends_with(default)), "{name}@{default}");
    }
}

#[test]
fn a_librarys_variables_keep_their_names() {
    let fixture = Fixture::with(&[]);
    let ours = exports(&fixture, preload_library(&fixture));
    let is_hidden = |name: &String| !ours.iter().any(|it| it.0 == *name && it.1.starts_with('@'));
    let names = BTreeSet::from_iter(ours.iter().map(|it| &it.0).filter(|name| is_hidden(name)));
    assert!(names.iter().any(|name| *name == "signal"), "{names:?}");
    let (variables, sum): (String, String) =
        names.iter().map(|name| (format!("int {name};\n"), format!(" + ({name} = 1)"))).unzip();
    fs::write(fixture.path("data.c"), format!("{variables}int sum(void) {{ return 0{sum}; }}"))
        .unwrap();
    fs::write(fixture.path("main.c"), "int sum(void); int main(void) { return sum(); }").unwrap();
    let build = "cc -w -fno-builtin -shared -fPIC data.c -o libdata.so && cc main.c libdata.so -o a.out -Wl,-rpath,$PWD";
    support::succeed(fixture.command("sh").args(["-c", build]));
    let run = fixture.plain().record(&["./a.out"]);
    run.expect("their sum", run.code == Some(names.len() as i32));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn older_versions_keep_their_behaviour() {
    let fixture = Fixture::with(&["old_versions.c"]);
    support::succeed(
        fixture.command("sh").args(["-c", "echo 'echo ran' >script; chmod +x script"]),
    );
    let run = crate::harmless::unchanged(fixture.plain(), &["./old_versions"]);
    run.expect("the old ways", run.stdout == "ran\nspawn: 0\nthe next word: -1\n");
    run.expect_about("in_thread", 0.05);
}

#[test]
fn a_32_bit_child_gets_no_complaint_from_its_loader() {
    const LOADER: &str = "/lib/ld-linux.so.2";
    if !Path::new(LOADER).exists() {
        return support::skip("there is no 32-bit loader");
    }
    let fixture = Fixture::with(&[]);
    fs::write(
        fixture.path("exit.s"),
        ".globl _start\n_start: mov $1, %eax; mov $7, %ebx; int $0x80\n",
    )
    .unwrap();
    let build =
        format!("as --32 exit.s -o exit.o && ld -m elf_i386 -pie --dynamic-linker {LOADER} exit.o");
    support::succeed(fixture.command("sh").args(["-c", &build]));
    let run = fixture.plain().record(&["sh", "-c", "exec 2>&1; ./a.out; env ./a.out; echo $?"]);
    run.expect("only its status", run.stdout == "7\n");
}
