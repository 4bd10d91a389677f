//! The installed files, and the symbols that the libraries offer and need.

use std::{path::Path, process::Command};

use crate::{
    installed::{compiler, installed, make, source, symbols},
    support::{stderr, succeed, tool},
};

fn files_under(folder: &Path) -> Vec<String> {
    let found = succeed(Command::new("find").args([".", "!", "-type", "d"]).current_dir(folder));
    let mut files: Vec<_> = found.lines().map(String::from).collect();
    files.sort();
    files
}

#[test]
fn a_staged_install_has_these_files_and_uninstall_removes_them() {
    let Some(_) = installed() else { return };
    let stage = tempfile::tempdir().unwrap();
    let places = ["PREFIX=/opt/my tools".to_owned(), format!("DESTDIR={}", stage.path().display())];
    succeed(make().arg("install").args(&places));
    let expected = [
        "include/sigring.h",
        "include/sigring.hpp",
        "lib/cmake/sigring/sigring-config-version.cmake",
        "lib/cmake/sigring/sigring-config.cmake",
        "lib/libsigring.a",
        "lib/libsigring.so",
        concat!("lib/libsigring.so.", env!("CARGO_PKG_VERSION_MAJOR")),
        concat!("lib/libsigring.so.", env!("CARGO_PKG_VERSION")),
        "lib/pkgconfig/sigring.pc",
    ];
    assert_eq!(files_under(stage.path()), expected.map(|file| format!("./opt/my tools/{file}")));
    let flags = succeed(
        Command::new("pkg-config")
            .args(["--cflags", "sigring"])
            .env("PKG_CONFIG_PATH", stage.path().join("opt/my tools/lib/pkgconfig")),
    );
    assert_eq!(flags.trim(), r"-I/opt/my\ tools/include");

    succeed(make().arg("uninstall").args(&places));
    assert_eq!(files_under(stage.path()), [""; 0]);
}

#[test]
fn a_relative_prefix_is_refused() {
    let Some(_) = installed() else { return };
    let output = make().args(["install", "PREFIX=target/relative"]).output().unwrap();
    assert!(!output.status.success());
    assert!(stderr(&output).contains("not an absolute path"), "{}", stderr(&output));
}

#[test]
fn pkg_config_gives_the_version_and_a_program_that_binds_as_it_loads() {
    let Some(library) = installed() else { return };
    assert_eq!(library.pkg_config(&["--modversion"]), [env!("CARGO_PKG_VERSION")]);
    let program = library.build("tests/c/programs/first_handle.c");
    let dynamic = succeed(Command::new("readelf").arg("-d").arg(&program));
    let soname = concat!("[libsigring.so.", env!("CARGO_PKG_VERSION_MAJOR"), "]");
    assert!(dynamic.contains(soname) && dynamic.contains("BIND_NOW"), "{dynamic}");
    assert_eq!(succeed(&mut Command::new(program)), "1\n");
}

#[test]
fn both_libraries_export_the_headers_functions_and_nothing_else() {
    let Some(library) = installed() else { return };
    let declared = library.function_names();
    assert!(declared.iter().all(|name| name.starts_with("sigring_")), "{declared:?}");
    assert_eq!(symbols(&library.library("libsigring.so"), &["-D", "--defined-only"]), declared);
    assert_eq!(symbols(&library.library("libsigring.a"), &["-g", "--defined-only"]), declared);
}

#[test]
fn neither_library_imports_an_allocator_or_an_unwinder() {
    let Some(library) = installed() else { return };
    let called = ["abort", "bcmp", "getauxval", "memcmp", "memcpy", "memmove", "memset", "strlen"];
    let from_the_linker = ["_GLOBAL_OFFSET_TABLE_", "_ITM_", "__cxa_finalize", "__gmon_start__"];
    for (file, option) in [("libsigring.so", "-D"), ("libsigring.a", "-g")] {
        let mut imports = symbols(&library.library(file), &[option, "--undefined-only"]);
        assert!(imports.iter().any(|name| name == "memcpy"), "{file}: {imports:?}");
        imports.retain(|name| !called.contains(&name.as_str()));
        imports.retain(|name| !from_the_linker.iter().any(|start| name.starts_with(start)));
        assert_eq!(imports, [""; 0], "{file}");
    }
}

#[test]
fn no_handler_safe_function_can_reach_a_panic() {
    let Some(library) = installed() else { return };
    let folder = tempfile::tempdir().unwrap();
    let kept = folder.path().join("kept");
    // The linker keeps what these functions can reach, and a panic ends in `abort`.
    let can_panic = |mark: &str| {
        let marked = library.functions().into_iter().filter(|(_, comment)| comment.contains(mark));
        succeed(
            Command::new("gcc")
                .args(["-nostartfiles", "-Wl,--gc-sections,--entry=sigring_status_text"])
                .args(marked.map(|(name, _)| format!("-Wl,--require-defined={name}")))
                .arg(library.library("libsigring.a"))
                .arg("-o")
                .arg(&kept),
        );
        symbols(&kept, &["-D", "--undefined-only"]).contains(&"abort".to_owned())
    };
    assert!(can_panic("**Not for handlers"), "this way of looking finds no panic at all");
    assert!(!can_panic("**Handler-safe"));
}

#[test]
fn the_static_library_links_beside_another_rust_library() {
    let (Some(library), Some(rustc)) = (installed(), tool("rustc")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let (ours, other) = (library.library("libsigring.a"), folder.path().join("libother.a"));
    succeed(
        Command::new(rustc)
            .args(["--edition=2024", "--crate-type=staticlib", "-o"])
            .args([&other, &source("tests/c/programs/other.rs")]),
    );
    let program = folder.path().join("beside");
    for order in [[&ours, &other], [&other, &ours]] {
        succeed(
            compiler(&source("tests/c/programs/beside.c"))
                .args(library.pkg_config(&["--cflags"]))
                .args(order)
                .args(["-pthread", "-ldl", "-lm", "-o"])
                .arg(&program),
        );
        assert_eq!(succeed(&mut Command::new(&program)), "handle 1, caught 1\n");
    }
}
