//! `libsigring_std`, as a C or C++ user meets it: installed under a prefix, and found by pkg-config or
//! CMake. It is made of the archive that cargo has built for this test, so nothing is compiled twice.
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use sigring::profile::{Profile, Stack};
use sigring_test_support::{skip, succeed, tool};
use tempfile::{TempDir, tempdir};

/// A path in the checkout.
fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-std").join(name)
}

/// A shell in `folder`, in which `make` uses cargo's archive and pkg-config finds the installation.
fn shell(folder: &Path, script: &str) -> Command {
    let built = fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap().flatten();
    let is_ours = |name: &str| name.starts_with("libsigring_std-") && name.ends_with(".a");
    let archives = built.filter(|file| is_ours(&file.file_name().to_string_lossy()));
    let newest = archives.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("ROOT", source(""));
    shell.env("RUST_ARCHIVE", newest.path()).env("LINK_DIR", scratch("link"));
    shell
        .env("INSTALLED", scratch("prefix"))
        .env("PKG_CONFIG_PATH", scratch("prefix/lib/pkgconfig"));
    shell
}

/// An empty folder to work in once the libraries are installed, or `None` after saying that the test
/// is skipped.
fn installed() -> Option<TempDir> {
    static INSTALLED: OnceLock<String> = OnceLock::new();
    for name in ["make", "gcc", "g++", "nm", "objcopy", "pkg-config"] {
        tool(name)?;
    }
    let folder = tempdir().unwrap();
    INSTALLED.get_or_init(|| {
        let install = r#"rm -rf "$INSTALLED" "$LINK_DIR"
            make -C "$ROOT/std-adapters/capi" install PREFIX="$INSTALLED""#;
        succeed(&mut shell(folder.path(), install))
    });
    Some(folder)
}

/// Builds a program of `programs/` against the shared libraries, and runs it in the folder returned.
fn passes(file: &str) -> Option<TempDir> {
    let folder = installed()?;
    let compiler = if file.ends_with(".c") { "gcc -std=c11" } else { "g++ -std=c++17" };
    let script = format!(
        r#"eval "set -- $(pkg-config --cflags --libs sigring-std)"
        {compiler} -g -Wall -Wextra -Wshadow -pedantic -Werror -pthread -I "$ROOT/tests/c/programs" \
            "$ROOT/tests/c-std/programs/{file}" "$@" -Wl,-rpath,"$INSTALLED/lib"
        ./a.out"#
    );
    assert_eq!(succeed(&mut shell(folder.path(), &script)), "passed\n");
    Some(folder)
}

#[test]
fn backtraces_are_whole_and_have_names() {
    passes("backtrace.c");
}

#[test]
fn the_example_profiler_finds_each_threads_time_in_whole_stacks() {
    let Some(folder) = installed() else { return };
    let script = r#"eval "set -- $(pkg-config --cflags --libs sigring-std)"
        gcc -std=c11 -Wall -Wextra -pedantic -Werror -pthread "$ROOT/tests/c-std/programs/threads.c" \
            "$ROOT/std-adapters/capi/examples/profiler.c" "$@" -lrt -Wl,-rpath,"$INSTALLED/lib"
        ./a.out"#;
    let output = succeed(&mut shell(folder.path(), script));
    let spent = |calls: &str| -> u32 {
        let stacks = output.lines().filter(|line| line.contains(calls));
        stacks.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap()).sum()
    };
    // All of this is CPU time, which other programs do not stretch.
    assert!(spent("_start;") > 150 && spent(";main;spend") > 150 && spent("") > 450, "{output}");
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = Vec::from_iter(release.split(['.', '-']).take(2).flat_map(str::parse::<u32>));
    if version < vec![6, 4] {
        return skip("before Linux 6.4, a process's timer signals its main thread");
    }
    assert!(spent(";worker;spend") > 240, "{output}");
}

#[test]
fn the_sampler_profiles_old_and_new_threads() {
    passes("sampler.c");
}

#[test]
fn the_sampler_shows_the_functions_of_a_python_that_loads_it() {
    let (Some(folder), Some(_)) = (installed(), tool("/usr/bin/python3")) else { return };
    let script = r#"gcc -shared -fPIC "$ROOT/tests/record/programs/calls_back.c" -o libcalls_back.so
        cp "$ROOT/tests/record/programs/phases.py" .
        LD_LIBRARY_PATH="$INSTALLED/lib" /usr/bin/python3 phases.py profile_self
        sed 's/ ([^;]*)//g' self.folded"#;
    let folded = succeed(&mut shell(folder.path(), script));
    for calls in [";profile_self;through_c;", ";called_back;spin", ";on_lock;Event.wait;"] {
        assert!(folded.contains(calls), "{calls}: {folded}");
    }
}

#[test]
fn labels_reach_the_samples_of_their_scopes_only() {
    let Some(folder) = passes("labels.cpp") else { return };
    let profile = Profile::load(folder.path().join("cpu.pb.gz")).unwrap();
    let labels_in = |function: &str| {
        let is_in = |stack: &Stack<'_>| stack.frames.iter().any(|name| name.starts_with(function));
        let stacks = profile.stacks().filter(is_in);
        BTreeSet::from_iter(stacks.map(|stack| stack.labels))
    };
    let both = BTreeSet::from([vec![("endpoint", "/login"), ("table", "users")]]);
    assert_eq!((labels_in("labelled"), labels_in("handed_on")), (both.clone(), both));
    assert_eq!(labels_in("unlabelled"), BTreeSet::from([vec![]]));
}

#[test]
fn the_store_keeps_what_threads_and_handlers_record() {
    passes("store.c");
}

#[test]
fn the_cpp_types_work_and_the_futex_wakes() {
    passes("types.cpp");
}

#[test]
fn the_counter_example_builds_with_cmake_from_an_installation_that_has_moved() {
    let (Some(folder), Some(_)) = (installed(), tool("cmake")) else { return };
    let script = r#"cp -a "$INSTALLED" "other place"
        cmake -S "$ROOT/std-adapters/capi/examples" -B build -DCMAKE_PREFIX_PATH="$PWD/other place" >&2
        cmake --build build >&2
        ldd build/gpu_counters | grep -q 'other place/lib/libsigring_std.so'
        build/gpu_counters"#;
    assert_eq!(
        succeed(&mut shell(folder.path(), script)),
        "handle 1: 500 records\nhandle 2: 500 records\n3500 values of 7 events read back as recorded\n"
    );
}

#[test]
fn the_static_libraries_link_with_cmake_beside_another_rust_library() {
    let (Some(folder), Some(_), Some(_)) = (installed(), tool("cmake"), tool("rustc")) else {
        return;
    };
    let project = r#"cmake_minimum_required(VERSION 3.16)
        project(beside C)
        find_package(sigring REQUIRED)
        add_executable(beside "$ENV{ROOT}/tests/c/programs/beside.c")
        target_link_libraries(beside sigring::std_static "${CMAKE_SOURCE_DIR}/libother.a")
        target_link_options(beside PRIVATE LINKER:--require-defined=sigring_sampler_start)"#;
    fs::write(folder.path().join("CMakeLists.txt"), project).unwrap();
    let script = r#"rustc --edition=2024 --crate-type=staticlib -o libother.a "$ROOT/tests/c/programs/other.rs"
        cmake -B build -DCMAKE_PREFIX_PATH="$INSTALLED" >&2
        cmake --build build >&2
        build/beside"#;
    assert_eq!(succeed(&mut shell(folder.path(), script)), "handle 1, caught 1\n");
}

#[test]
fn both_libraries_export_the_headers_functions_and_nothing_else() {
    let Some(folder) = installed() else { return };
    let header = fs::read_to_string(scratch("prefix/include/sigring_std.h")).unwrap();
    let (_, declarations) = header.split_once("extern \"C\" {").unwrap();
    let mut declared = Vec::new();
    for item in declarations.split_inclusive("SIGRING_NOEXCEPT;") {
        let Some((comment, (start, _))) =
            item.rsplit_once("*/").and_then(|(a, b)| Some((a, b.split_once('(')?)))
        else {
            continue;
        };
        assert!(
            comment.contains("**Async-signal-safe") != comment.contains("**Not for handlers"),
            "{item}"
        );
        declared.push(start.rsplit([' ', '*', '\n']).next().unwrap());
    }
    declared.sort_unstable();
    assert!(declared.contains(&"sigring_sampler_start"));
    for (option, file) in [("-D", "libsigring_std.so"), ("-g", "libsigring_std.a")] {
        let script = format!(r#"LC_ALL=C nm {option} --defined-only "$INSTALLED/lib/{file}""#);
        let listing = succeed(&mut shell(folder.path(), &script));
        assert_eq!(
            Vec::from_iter(listing.lines().filter_map(|line| line.split(' ').nth(2))),
            declared
        );
    }
}

#[test]
fn uninstall_removes_all_that_a_staged_install_made() {
    let Some(folder) = installed() else { return };
    let script = r#"for goal in install uninstall; do
            make -s -C "$ROOT/std-adapters/capi" $goal PREFIX="/opt/my tools" DESTDIR="$PWD" >&2
            find . ! -type d | wc -l
        done"#;
    assert_eq!(succeed(&mut shell(folder.path(), script)), "17\n0\n");
}

#[test]
fn the_manuals_commands_build_its_program_which_prints_what_the_page_shows() {
    let (Some(folder), Some(_)) = (installed(), tool("cmake")) else { return };
    let page = fs::read_to_string(source("docs/c-std.md")).unwrap();
    let (mut script, mut shown) = (String::new(), String::new());
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", text) => script += text,
            ("text", text) => shown += text,
            ("cpp", text) => fs::write(folder.path().join("profile.cpp"), text).unwrap(),
            ("cmake", text) => fs::write(folder.path().join("CMakeLists.txt"), text).unwrap(),
            (language, _) => panic!("nothing checks a block of {language:?}"),
        }
    }
    symlink(source("std-adapters"), folder.path().join("std-adapters")).unwrap();
    let output = succeed(&mut shell(folder.path(), &script));
    assert!(!shown.is_empty() && output.ends_with(&shown), "{output}");
}

/// The script itself unpacks the archive, and profiles a program with it on the old glibc.
#[test]
fn the_archive_works_on_glibc_2_28() {
    if env::var_os("SIGRING_TEST_GLIBC").is_none() {
        return skip("SIGRING_TEST_GLIBC is not set, and the script would download that glibc");
    }
    let Some(folder) = installed() else { return };
    let archive =
        succeed(&mut shell(folder.path(), r#"tar -tf "$("$ROOT/std-adapters/capi/archive")""#));
    assert!(archive.contains("/include/sigring_std.hpp\n"), "{archive}");
}
