//! Each place and form in which debug data is kept.

use std::fs::{self, File};

use crate::{
    shop::{Shop, WITH_LINES, describe},
    symbols,
};

#[test]
fn each_version_and_compression() {
    let Some(shop) = Shop::with(&["objcopy"]) else { return };
    for flags in ["-gdwarf-3", "-gdwarf-4 -no-pie", "-gdwarf-5 -gdwarf64", "-g -flto", "-g"] {
        shop.sh(&format!("cc -O1 {flags} inlined.c -o a"));
        let spot = shop.address("a", "spot");
        for format in ["none", "zlib", "zlib-gnu", "zstd"] {
            shop.sh(&format!("objcopy --compress-debug-sections={format} a {format}"));
            shop.expect(format, spot, WITH_LINES);
        }
    }
    let section = |file| symbols::section(&File::open(shop.path(file)).unwrap(), ".debug_info");
    assert!(section("none").is_some_and(|(_, bytes)| bytes.len() > 100));
    assert_eq!([section("zlib-gnu"), section("zstd")], [section("none"), section("none")]);
}

#[test]
fn a_debug_link_by_build_id_or_by_checksum() {
    let Some(shop) = Shop::with(&["objcopy"]) else { return };
    for id in ["sha1", "none"] {
        shop.sh(&format!(
            "cc -O1 -g -Wl,--build-id={id} inlined.c -o a; cc -g -Wl,--build-id={id} inlined.c -o other
             objcopy --only-keep-debug a b.debug; objcopy -S --add-gnu-debuglink=b.debug a b"
        ));
        let spot = shop.address("a", "spot");
        shop.expect("b", spot, WITH_LINES);
        shop.sh("mkdir -p .debug; mv b.debug .debug; cp other b.debug");
        shop.expect("b", spot, WITH_LINES);
        shop.sh("rm -r .debug");
        shop.expect_remark("b", spot, &["b.debug", "another build"]);
    }
}

#[test]
fn a_stripped_file_has_starts_and_advice() {
    let Some(shop) = Shop::with(&["strip"]) else { return };
    shop.sh("cc -O1 inlined.c -o a; strip a -o b");
    let (spot, outer) = (shop.address("a", "spot"), shop.address("a", "outer"));
    let (mut whole, mut stripped) = (shop.open("a"), shop.open("b"));
    assert_eq!((describe(&mut whole, spot), whole.advice()), ("outer".into(), None));
    assert_eq!(describe(&mut stripped, spot), format!("b+{outer:#x}"));
    assert!(stripped.advice().unwrap().contains("not stripped"));

    let file = File::open(shop.path("b")).unwrap();
    let mut packaged = symbols::Symbols::open(file, "/usr/lib/libb.so".as_ref()).unwrap();
    packaged.find(spot);
    let command = format!("debuginfod-find debuginfo {}", packaged.build_id());
    assert!(shop.sh("readelf -n b").contains(&format!("Build ID: {}\n", packaged.build_id())));
    assert!(packaged.advice().unwrap().contains(&command));
}

/// As Fedora makes it: only the functions that `.dynsym` lacks.
#[test]
fn mini_debug_info() {
    let Some(shop) = Shop::with(&["objcopy", "xz"]) else { return };
    shop.sh(
        "cc -O1 -rdynamic inlined.c -o a; objcopy --only-keep-debug a all; objcopy -S -K outer all mini
         xz --block-size=1000 mini; objcopy -S --add-section .gnu_debugdata=mini.xz a b
         head -c 200 mini.xz > cut.xz; objcopy -S --add-section .gnu_debugdata=cut.xz a cut",
    );
    shop.expect("b", shop.address("a", "spot"), "outer");
    shop.expect("b", shop.address("a", "main"), "main");
    shop.expect_remark("cut", shop.address("a", "spot"), &[".gnu_debugdata"]);
}

#[test]
fn split_dwarf_where_it_was_built_moved_and_packaged() {
    let Some(shop) = Shop::with(&["clang-22", "llvm-dwp-22"]) else { return };
    for compiler in ["cc -gdwarf-4", "cc -gdwarf-5", "clang-22 -gdwarf-4", "clang-22 -gdwarf-5"] {
        shop.sh(&format!(
            "rm -rf *.dw? a; mkdir build; cd build
             {compiler} -O1 -gsplit-dwarf -c ../inlined.c; cc inlined.o -o ../a"
        ));
        let spot = shop.address("a", "spot");
        shop.expect("a", spot, WITH_LINES);
        shop.sh("mv build/inlined.dwo .; rm -r build");
        shop.expect("a", spot, WITH_LINES);
        // This tool cannot package what gcc writes as version 5.
        if compiler != "cc -gdwarf-5" {
            shop.sh("llvm-dwp-22 inlined.dwo -o a.dwp; rm inlined.dwo");
            shop.expect("a", spot, WITH_LINES);
        }
        shop.sh("rm -f *.dw?");
        shop.expect_remark("a", spot, &["build/inlined.dwo", "missing"]);
        shop.sh(&format!("{compiler} -O1 -gsplit-dwarf -c calls.c; mv calls.dwo inlined.dwo"));
        shop.expect_remark("a", spot, &["inlined.dwo", "another build"]);
    }
}

#[test]
fn split_dwarf_behind_units_of_types() {
    let Some(shop) = Shop::with(&[]) else { return };
    shop.sh("cc -O1 -g -gsplit-dwarf -fdebug-types-section inlined.c -o a");
    shop.expect("a", shop.address("a", "spot"), WITH_LINES);
}

#[test]
fn what_dwz_moved_to_a_shared_file() {
    let Some(shop) = Shop::with(&["dwz"]) else { return };
    for flags in ["-M $PWD/shared/common", "-r", "-r --dwarf-5"] {
        shop.sh(&format!(
            "mkdir -p shared; cc -O1 -g inlined.c -o a; cp a b; dwz -m shared/common {flags} a b"
        ));
        let spot = shop.address("a", "spot");
        shop.expect("a", spot, WITH_LINES);
        fs::remove_file(shop.path("shared/common")).unwrap();
        shop.expect_remark("a", spot, &["shared/common", "missing"]);
    }
}

/// Such debug data has `total` alone, which many functions may be called.
#[test]
fn a_function_keeps_its_namespace_with_line_tables_only() {
    let Some(shop) = Shop::with(&["clang-22"]) else { return };
    shop.sh("echo 'namespace shop { int total(int n) { return n; } } int main() {}' > a.cpp
         clang-22 -gline-tables-only a.cpp -o a");
    shop.expect("a", shop.address("a", "_ZN4shop5totalEi"), "shop::total(int) a.cpp:1");
}

#[test]
fn symbols_with_aliases_without_a_size_and_inside_others() {
    let Some(shop) = Shop::with(&[]) else { return };
    let function = |name, size| format!(".type {name}, %function; .size {name}, {size}; {name}:\n");
    let code = [
        function("__libc_free", 32) + &function("free", 32) + &function("cfree", 32) + ".zero 8",
        function("inner", 8) + ".zero 24",
        ".globl bare; bare: .cfi_startproc; .zero 8; .cfi_endproc".into(),
        ".cfi_startproc; .zero 8; .cfi_endproc\n".into(),
    ];
    fs::write(shop.path("a.s"), code.join("\n")).unwrap();
    shop.sh("cc -shared -nostdlib a.s -o a");
    let start = shop.address("a", "free");
    let nameless = format!("a+{:#x}", start + 40);
    for (offset, name) in [(0, "free"), (8, "inner"), (16, "free"), (36, "bare"), (44, &nameless)] {
        shop.expect("a", start + offset, name);
    }
}
