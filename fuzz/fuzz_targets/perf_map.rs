//! Any bytes as a JIT compiler's map. Read as it grows, it gives the names that it gives when read whole.
#![no_main]

use std::io::Write;

use libfuzzer_sys::fuzz_target;
use sigring_symbols::PerfMap;

fuzz_target!(|text: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut growing = PerfMap::read(file.reopen().unwrap(), u64::MAX).unwrap();
    for piece in text.chunks(text.len() / 5 + 1) {
        file.write_all(piece).unwrap();
        growing.read_changes(false, drop).unwrap();
    }
    let mut whole = PerfMap::read(file.reopen().unwrap(), u64::MAX).unwrap();
    growing.read_changes(true, drop).unwrap();
    whole.read_changes(true, drop).unwrap();

    let text = String::from_utf8_lossy(text);
    let numbers =
        text.split([' ', '\n', 'x']).filter_map(|word| u64::from_str_radix(word, 16).ok());
    for address in numbers.flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)]) {
        let name = whole.find(address);
        assert_eq!(name, growing.find(address));
        assert!(name.is_none_or(|name| !name.is_empty() && !name.contains('\n')));
    }
});
