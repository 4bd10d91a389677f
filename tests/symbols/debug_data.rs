//! Each place and form in which debug data is kept.

use std::fs::{self, File};

use crate::{
    fixture::{Fixture, WITH_LINES, describe},
    symbols,
};

#[test]
fn each_version_and_compression() {
    let Some(fixture) = Fixture::with(&["objcopy"]) else { return };
    for flags in ["-gdwarf-3", "-gdwarf-4 -no-pie", "-gdwarf-5 -gdwarf64", "-g -flto", "-g"] {
        fixture.sh(&format!("cc -O1 {flags} inlined.c -o a"));
        let spot = fixture.address("a", "spot");
        for format in ["none", "zlib", "zlib-gnu", "zstd"] {
            fixture.sh(&format!("objcopy --compress-debug-sections={format} a {format}"));
            fixture.expect(format, spot, WITH_LINES);
        }
    }
    let section = |file| symbols::section(&File::open(fixture.path(file)).unwrap(), ".debug_info");
    assert!(section("none").is_some_and(|(_, bytes)| bytes.len() > 100));
    assert_eq!([section("zlib-gnu"), section("zstd")], [section("none"), section("none")]);
}

#[test]
fn a_debug_link_by_build_id_or_by_checksum() {
    let Some(fixture) = Fixture::with(&["objcopy"]) else { return };
    for id in ["sha1", "none"] {
        fixture.sh(&format!(
            "cc -O1 -g -Wl,--build-id={id} inlined.c -o a; cc -g -Wl,--build-id={id} inlined.c -o other
             objcopy --only-keep-debug a b.debug; objcopy -S --add-gnu-debuglink=b.debug a b"
        ));
        let spot = fixture.address("a", "spot");
        fixture.expect("b", spot, WITH_LINES);
        fixture.sh("mkdir -p .debug; mv b.debug .debug; cp other b.debug");
        fixture.expect("b", spot, WITH_LINES);
        fixture.sh("rm -r .debug");
        fixture.expect_remark("b", spot, &["b.debug", "another build"]);
    }
}

#[test]
fn a_stripped_file_has_starts_and_advice() {
    let Some(fixture) = Fixture::with(&["strip"]) else { return };
    fixture.sh("cc -O1 inlined.c -o a; strip a -o b");
    let (spot, outer) = (fixture.address("a", "spot"), fixture.address("a", "outer"));
    let (mut whole, mut stripped) = (fixture.open("a"), fixture.open("b"));
    assert_eq!((describe(&mut whole, spot), whole.advice()), ("outer".into(), None));
    assert_eq!(describe(&mut stripped, spot), format!("b+{outer:#x}"));
    assert!(stripped.advice().unwrap().contains("not stripped"));

    let file = File::open(fixture.path("b")).unwrap();
    let mut packaged = symbols::Symbols::open(file, "/usr/lib/libb.so".as_ref()).unwrap();
    packaged.find(spot);
    let command = format!("debuginfod-find debuginfo {}", packaged.build_id());
    assert!(fixture.sh("readelf -n b").contains(&format!("Build ID: {}\n", packaged.build_id())));
    assert!(packaged.advice().unwrap().contains(&command));
}

/// As Fedora makes it: only the functions that `.dynsym` lacks.
#[test]
fn mini_debug_info() {
    let Some(fixture) = Fixture::with(&["objcopy", "xz"]) else { return };
    fixture.sh(
        "cc -O1 -rdynamic inlined.c -o a; objcopy --only-keep-debug a all; objcopy -S -K outer all mini
         xz --block-size=1000 mini; objcopy -S --add-section .gnu_debugdata=mini.xz a b
         head -c 200 mini.xz > cut.xz; objcopy -S --add-section .gnu_debugdata=cut.xz a cut",
    );
    fixture.expect("b", fixture.address("a", "spot"), "outer");
    fixture.expect("b", fixture.address("a", "main"), "main");
    fixture.expect_remark("cut", fixture.address("a", "spot"), &[".gnu_debugdata"]);
}

#[test]
fn split_dwarf_where_it_was_built_moved_and_packaged() {
    let Some(fixture) = Fixture::with(&["clang", "llvm-dwp"]) else { return };
    for compiler in ["cc -gdwarf-4", "cc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"] {
        fixture.sh(&format!(
            "rm -rf *.dw? a; mkdir build; cd build
             {compiler} -O1 -gsplit-dwarf -c ../inlined.c; cc inlined.o -o ../a"
        ));
        let spot = fixture.address("a", "spot");
        fixture.expect("a", spot, WITH_LINES);
        fixture.sh("mv build/inlined.dwo .; rm -r build");
        fixture.expect("a", spot, WITH_LINES);
        // This tool cannot package what gcc writes as version 5.
        if compiler != "cc -gdwarf-5" {
            fixture.sh("llvm-dwp inlined.dwo -o a.dwp; rm inlined.dwo");
            fixture.expect("a", spot, WITH_LINES);
        }
        fixture.sh("rm -f *.dw?");
        fixture.expect_remark("a", spot, &["build/inlined.dwo", "missing"]);
        fixture.sh(&format!("{compiler} -O1 -gsplit-dwarf -c calls.c; mv calls.dwo inlined.dwo"));
        fixture.expect_remark("a", spot, &["inlined.dwo", "another build"]);
    }
}

#[test]
fn split_dwarf_behind_units_of_types() {
    let Some(fixture) = Fixture::with(&[]) else { return };
    fixture.sh("cc -O1 -g -gsplit-dwarf -fdebug-types-section inlined.c -o a");
    fixture.expect("a", fixture.address("a", "spot"), WITH_LINES);
}

#[test]
fn what_dwz_moved_to_a_shared_file() {
    let Some(fixture) = Fixture::with(&["dwz"]) else { return };
    for flags in ["-M $PWD/shared/common", "-r", "-r --dwarf-5"] {
        fixture.sh(&format!(
            "mkdir -p shared; cc -O1 -g inlined.c -o a; cp a b; dwz -m shared/common {flags} a b"
        ));
        let spot = fixture.address("a", "spot");
        fixture.expect("a", spot, WITH_LINES);
        fs::remove_file(fixture.path("shared/common")).unwrap();
        fixture.expect_remark("a", spot, &["shared/common", "missing"]);
        // A file that only links to it is no stand-in, whatever its name.
        fixture.sh("cp a common");
        fixture.expect_remark("common", spot, &["shared/common", "missing"]);
        fs::remove_file(fixture.path("common")).unwrap();
    }
}

/// Such debug data has `total` alone, which many functions may be called.
#[test]
fn a_function_keeps_its_namespace_with_line_tables_only() {
    let Some(fixture) = Fixture::with(&["clang"]) else { return };
    fixture.sh("echo 'namespace shop { int total(int n) { return n; } } int main() {}' > a.cpp
         clang -gline-tables-only a.cpp -o a");
    fixture.expect("a", fixture.address("a", "_ZN4shop5totalEi"), "shop::total(int) a.cpp:1");
}

#[test]
fn symbols_with_aliases_without_a_size_and_inside_others() {
    let Some(fixture) = Fixture::with(&[]) else { return };
    let function = |name, size| format!(".type {name}, %function; .size {name}, {size}; {name}:\n");
    let code = [
        function("__libc_free", 32) + &function("free", 32) + &function("cfree", 32) + ".zero 8",
        function("inner", 8) + ".zero 24",
        ".globl bare; bare: .cfi_startproc; .zero 8; .cfi_endproc".into(),
        ".cfi_startproc; .zero 8; .cfi_endproc\n".into(),
    ];
    fs::write(fixture.path("a.s"), code.join("\n")).unwrap();
    fixture.sh("cc -shared -nostdlib a.s -o a");
    let start = fixture.address("a", "free");
    let nameless = format!("a+{:#x}", start + 40);
    for (offset, name) in [(0, "free"), (8, "inner"), (16, "free"), (36, "bare"), (44, &nameless)] {
        fixture.expect("a", start + offset, name);
    }
}
