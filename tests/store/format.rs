//! The file format, which must not change.

use sigring::store::KernelId;

use super::*;

const VERSION_1: &[u8] = include_bytes!("version-1.counters");

/// What the committed file holds.
fn write_version_1(store: &Store) {
    use Detail::*;
    let details = [
        Start,
        End,
        Agent,
        Queue,
        Process,
        Thread,
        Correlation,
        GridSize,
        WorkgroupSize,
        LdsSize,
        ScratchSize,
        Vgprs,
        AccumVgprs,
        Sgprs,
        WaveSize,
        Handle,
    ];
    (0..3).for_each(|id| _ = append_sample(store, id).unwrap());
    let bare = Dispatch::new(3, store.kernel("ядро<T>").unwrap());
    let full = details.into_iter().zip(100..).fold(bare, |all, (detail, n)| all.with(detail, n));
    store.append(&full, &[(CounterId(1), -0.5)]).unwrap();
    store.add_note("a note").unwrap();
    store.sync().unwrap();
}

/// A frame, made from the description in `docs/store-format.md` and none of the store's code.
fn push_frame(file: &mut Vec<u8>, kind: u64, body: &[u8]) -> Position {
    const G: u64 = 0x9e37_79b9_7f4a_7c15;
    let (offset, shape) = (file.len() as u64, body.len() as u64 | kind << 32);
    let seal = ((offset.wrapping_mul(G) ^ shape).wrapping_mul(G) >> 32) as u32;
    let crc = !body.iter().fold(!seal, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1)))
    });
    file.extend([&shape.to_le_bytes()[..], &seal.to_le_bytes(), &crc.to_le_bytes(), body].concat());
    offset.into()
}

fn record_body(mask: u32, details: &[u64], count: u32, rest: &[u8]) -> Vec<u8> {
    let mut body = 42u64.to_le_bytes().to_vec();
    body.extend([0, mask, count].map(u32::to_le_bytes).concat());
    body.extend(details.iter().flat_map(|detail| detail.to_le_bytes()));
    [&body[..], &2u32.to_le_bytes(), &2.5f64.to_le_bytes(), rest].concat()
}

fn open(bytes: &[u8]) -> Store {
    let (path, _folder) = scratch();
    fs::write(&path, bytes).unwrap();
    Store::open_read_only(&path).unwrap()
}

#[test]
fn the_committed_version_1_file_opens() {
    let store = open(VERSION_1);
    assert!(!store.condition().is_damaged());
    let mut found = records(&store);
    let full = found.pop().unwrap().1;
    assert_eq!(store.kernel_name(full.dispatch.kernel).as_deref(), Some("ядро<T>"));
    let details = [Detail::Start, Detail::GridSize, Detail::Handle].map(|d| full.dispatch.get(d));
    assert_eq!(details, [100, 107, 115].map(Some));
    assert_eq!(full.values, [(store.counter("C1").unwrap(), -0.5)]);
    assert_eq!((found.len(), store.notes()), (3, vec!["a note".into()]));
    found.into_iter().zip(0..).for_each(|((_, record), id)| assert_is_sample(&store, record, id));
}

#[test]
fn the_same_records_still_give_the_same_bytes() {
    let (path, _folder) = scratch();
    write_version_1(&Store::create(&path).unwrap());
    assert_eq!(fs::read(&path).unwrap(), VERSION_1);
}

#[test]
fn what_a_later_release_may_add_is_passed_over() {
    let mut file = VERSION_1.to_vec();
    push_frame(&mut file, 999, b"a new kind of frame");
    let position = push_frame(&mut file, 1, &record_body(1 << 1 | 1 << 20, &[5, 6], 1, b"new"));
    let store = open(&file);
    assert_eq!((store.condition().is_damaged(), records(&store).len()), (false, 5));
    let record = store.read(position).unwrap();
    assert_eq!(record.dispatch, Dispatch::new(42, KernelId(0)).with(Detail::End, 5));
    assert_eq!(record.values, [(CounterId(2), 2.5)]);
}

#[test]
fn a_malformed_body_under_a_sound_checksum_is_damage() {
    let too_many = record_body(0, &[], u32::MAX, &[]);
    for (kind, body) in [(1, &too_many[..]), (1, b""), (2, b"id"), (3, b"\0\0\0\0\xff")] {
        let mut file = VERSION_1.to_vec();
        let start = push_frame(&mut file, kind, body);
        let store = open(&file);
        assert_eq!(store.condition().damage.first(), Some(&(start.into()..file.len() as u64)));
        assert!(matches!(store.read(start), Err(Error::Damaged { .. })));
        assert_eq!(store.scan().flatten().count(), 4);
    }
}
