//! A JIT compiler's list of its code.

use std::{fs::File, io::Write};

use proptest::{collection::vec, prelude::*};
use tempfile::NamedTempFile;

use crate::{support, symbols::PerfMap};

fn map_of(text: impl AsRef<[u8]>) -> (PerfMap, NamedTempFile) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_ref()).unwrap();
    (PerfMap::read(file.reopen().unwrap(), u64::MAX).unwrap(), file)
}

#[test]
fn lines_as_node_and_java_write_them_among_others() {
    let (map, _) = map_of(
        b"\xef\xbb\xbf1000 10 JS:*work /a b.js:1:14\r\n\nnonsense\n1000 0 empty\n1000 10 \n\
          0x0000000000002000 0x0000000000000020 long Main.work(int)\n\
          ffffffffffffffff 2 wraps\n3000\t1A  \xff\n",
    );
    assert_eq!([0xfff, 0x1010, u64::MAX].map(|it| map.find(it)), [None; 3]);
    assert_eq!(map.find(0x100f), Some("JS:*work /a b.js:1:14"));
    assert_eq!(map.find(0x2000), Some("long Main.work(int)"));
    assert_eq!(map.find(0x3019), Some("\u{fffd}"));
}

#[test]
fn a_half_written_line_waits_for_its_end_or_the_writers() {
    let long = "x".repeat(10_000);
    let (mut map, mut file) = map_of(format!("10 1 {long}"));
    assert_eq!(map.find(0x10), None);
    file.write_all(b"30 1 still the name\n20 1 wo").unwrap();
    map.read_changes(false, drop).unwrap();
    assert_eq!([0x10, 0x20, 0x30].map(|it| map.find(it)), [Some(&long[..4091]), None, None]);
    file.write_all(b"rk").unwrap();
    map.read_changes(true, drop).unwrap();
    assert_eq!(map.find(0x20), Some("work"));
}

#[test]
fn a_file_that_is_written_anew_is_read_anew() {
    let (mut map, file) = map_of("10 1 first\n");
    for (text, name) in [("10 1 second one\n20 1 more\n", "second one"), ("10 1 3rd\n", "3rd")] {
        std::fs::write(&file, text).unwrap();
        map.read_changes(false, drop).unwrap();
        assert_eq!(map.find(0x10), Some(name));
    }
}

#[test]
fn an_endless_file_is_read_only_to_the_limit() {
    assert!(PerfMap::read(File::open("/dev/zero").unwrap(), u64::MAX).is_err());
    let (mut map, file) = map_of("10 1 first\n");
    file.as_file().set_len(1 << 40).unwrap();
    assert!(map.read_changes(true, drop).unwrap_err().to_string().contains("256 MiB"));
    assert_eq!(map.find(0x10), Some("first"));
}

proptest! {
    #![proptest_config(support::seeded(200))]

    #[test]
    fn the_last_line_that_covers_an_address_names_it(
        lines in vec((0..60_u64, 0..20_u64), 0..30),
        piece in 1..50_usize,
    ) {
        let text = lines.iter().enumerate().map(|(n, (start, size))| format!("{start:x} {size:x} {n}\n"));
        let (mut map, mut file) = map_of("");
        for piece in text.collect::<String>().as_bytes().chunks(piece) {
            file.write_all(piece).unwrap();
            map.read_changes(false, drop).unwrap();
        }
        for address in 0..80 {
            let last = lines.iter().rposition(|(start, size)| (*start..start + size).contains(&address));
            prop_assert_eq!(map.find(address).map(|name| name.parse().unwrap()), last);
        }
    }
}
