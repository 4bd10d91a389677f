//! The PLT, as each linker lays it out.

use std::fs::File;

use crate::{
    fixture::{Fixture, describe, hex},
    symbols,
};

/// `main` calls these in this order, so the code itself says which stub is whose.
const CALLED: [&str; 4] = ["puts@plt", "getpid@plt", "rand@plt", "pick"];

fn check(fixture: &Fixture, compiler: &str, layouts: &[&str]) {
    for layout in layouts {
        let build = format!("{compiler} {layout} calls.c -o a");
        let listing = fixture.sh(&format!("{build}; llvm-objdump --disassemble-symbols=main a"));
        let calls =
            listing.lines().filter(|line| line.contains("\tcall") || line.contains("\tbl\t"));
        let targets = calls.map(|line| line.split_once("0x").unwrap().1.split(' ').next().unwrap());
        let targets: Vec<_> = targets.map(hex).collect();
        assert_eq!(targets.len(), CALLED.len(), "{build}");

        let (mut symbols, file) = (fixture.open("a"), File::open(fixture.path("a")).unwrap());
        let ranges = symbols::plt_ranges(&file);
        for (stub, name) in targets.into_iter().zip(CALLED) {
            assert!(ranges.iter().any(|range| range.contains(&stub)), "{build}");
            for found in [stub, stub + 7].map(|address| describe(&mut symbols, address)) {
                assert!(found.starts_with(name) && found.ends_with("@plt"), "{build}: {found}");
            }
        }
        for found in ranges.into_iter().flatten().map(|it| describe(&mut symbols, it)) {
            assert!(found.ends_with("@plt") || found == "[plt]", "{build}: {found}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn on_x86_64() {
    let Some(fixture) = Fixture::with(&["clang", "ld.lld", "mold", "llvm-objdump"]) else {
        return;
    };
    let layouts = [
        "-fuse-ld=bfd",
        "-fuse-ld=bfd -no-pie -Wl,-z,now",
        "-fuse-ld=bfd -Wl,-z,ibtplt",
        "-fuse-ld=lld",
        "-fuse-ld=lld -Wl,-z,force-ibt",
        "-fuse-ld=mold",
        "-fuse-ld=mold -Wl,-z,now",
    ];
    check(&fixture, "clang", &layouts);
}

#[test]
fn on_aarch64() {
    let tools = ["aarch64-linux-gnu-gcc", "clang", "ld.lld", "mold", "llvm-objdump"];
    let Some(fixture) = Fixture::with(&tools) else { return };
    let layouts = [
        "-fuse-ld=bfd",
        "-fuse-ld=bfd -no-pie -Wl,-z,force-bti,-z,pac-plt",
        "-fuse-ld=lld",
        "-fuse-ld=lld -Wl,-z,force-bti,-z,pac-plt",
        "-fuse-ld=mold",
    ];
    check(&fixture, "clang --target=aarch64-linux-gnu", &layouts);
}
