//! Files that are damaged, or change while they are read.

use std::fs::{self, File};

use proptest::{collection::vec, prelude::*, sample::Index};

use crate::{
    fixture::{Fixture, WITH_LINES, describe},
    support,
    symbols::{self, Symbols},
};

fn program() -> Option<(Fixture, u64)> {
    let fixture = Fixture::with(&["objcopy"])?;
    fixture.sh("cc -O1 -g inlined.c -o a");
    let spot = fixture.address("a", "spot");
    Some((fixture, spot))
}

#[test]
fn a_deleted_file_keeps_its_names_and_is_let_go() {
    let Some((fixture, spot)) = program() else { return };
    let is_open = || {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        links.flat_map(|it| fs::read_link(it.path())).any(|it| it.starts_with(fixture.path("")))
    };
    let mut symbols = fixture.open("a");
    fixture.sh("rm a; cc -g calls.c -o a");
    assert_eq!(describe(&mut symbols, spot), WITH_LINES);
    assert!(is_open());
    drop(symbols);
    assert!(!is_open());
}

#[test]
fn a_file_that_is_rewritten_gives_no_wrong_name() {
    for change in [": > a", "truncate -s 5000 a", "cc -g calls.c -o b; cat b > a"] {
        let Some((fixture, spot)) = program() else { return };
        let mut symbols = fixture.open("a");
        fixture.sh(change);
        assert_eq!(describe(&mut symbols, spot), format!("a+{spot:#x}"));
        assert!(symbols.remarks().concat().contains("rewritten"));
    }
}

#[test]
fn damaged_debug_data_leaves_the_symbol_and_a_remark() {
    let Some((fixture, spot)) = program() else { return };
    fixture.sh(
        "printf '\\10\\0\\0\\0\\77\\0......' > junk; objcopy --update-section .debug_info=junk a b",
    );
    fixture.expect_remark("b", spot, &["debug data of", "version"]);

    fixture.sh("objcopy --compress-debug-sections=zlib a b");
    let header = fixture.sh("readelf -SW b | sed -n 's/.*.debug_info *PROGBITS *[0-9a-f]* //p'");
    let header = crate::fixture::hex(header.split(' ').next().unwrap()) as usize;
    for (offset, cause) in [(0, "compression type"), (13, "larger than"), (24, "zlib")] {
        let mut bytes = fs::read(fixture.path("b")).unwrap();
        bytes[header + offset] = 0x77;
        fs::write(fixture.path("c"), bytes).unwrap();
        fixture.expect_remark("c", spot, &[".debug_info", cause]);
    }
}

#[test]
fn a_pipe_in_place_of_a_debug_file_is_not_waited_for() {
    let Some((fixture, spot)) = program() else { return };
    fixture
        .sh("cp a b.debug; objcopy -g --add-gnu-debuglink=b.debug a b; rm b.debug; mkfifo b.debug");
    fixture.expect("b", spot, "outer");
}

#[test]
fn no_damage_makes_it_panic() {
    let Some(fixture) = Fixture::with(&[]) else { return };
    fixture.sh("cc -O1 -g -ffile-prefix-map=$PWD=. calls.c -Wl,-z,noseparate-code -o a");
    let (intact, path) = (fs::read(fixture.path("a")).unwrap(), fixture.path("damaged"));
    let main = fixture.address("a", "main");
    proptest!(support::seeded(1000), |(changes in vec((any::<Index>(), any::<u8>()), 1..40))| {
        let mut bytes = intact.clone();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        fs::write(&path, bytes).unwrap();
        let file = File::open(&path).unwrap();
        let stubs = symbols::plt_ranges(&file).into_iter().map(|range| range.end.wrapping_sub(1));
        if let Ok(mut symbols) = Symbols::open(file, &path) {
            for address in stubs.chain([0, main, main + 20, u64::MAX]) {
                prop_assert!(!symbols.find(address).is_empty());
            }
        }
    });
}
