//! Files that were cut, flipped or overwritten.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fs,
};

use proptest::prelude::*;

use super::*;

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watched;

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got it from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn assert_allocations_were_small() {
    assert!((1..1 << 20).contains(&LARGEST_ALLOCATION.get()));
}

#[test]
fn what_is_appended_after_damage_and_a_torn_frame_is_kept() {
    let (path, _folder) = scratch();
    let (mut bytes, written) = sample_file(10);
    let [damaged, last] = [8, 9].map(|index| u64::from(written[index].0) as usize);
    bytes[damaged..last].fill(0xff);
    for len in last..bytes.len() {
        // Their first bytes differ, and one of them may complete the torn head.
        for first_len in if len == last + 11 { 0..256 } else { 0..1 } {
            fs::write(&path, &bytes[..len]).unwrap();
            let store = Store::open(&path).unwrap();
            store.add_note(&"n".repeat(first_len)).unwrap();
            let position = append_sample(&store, 1).unwrap();
            drop(store);

            let store = Store::open_read_only(&path).unwrap();
            let found = Vec::from_iter(store.scan().flatten().map(|(position, _)| position));
            assert_eq!((found.len(), found[8], store.notes().len()), (9, position, 1), "{len}");
        }
    }
}

#[test]
fn a_file_cut_at_any_length_keeps_its_whole_records() {
    let (path, _folder) = scratch();
    let (bytes, written) = sample_file(10);
    for len in 0..=bytes.len() {
        fs::write(&path, &bytes[..len]).unwrap();
        let whole = written.iter().filter(|record| record.2 <= len as u64);
        let mut expected: Vec<_> = whole.map(|record| (record.0, record.1.clone())).collect();
        let reader = Store::open_read_only(&path).unwrap();
        assert_eq!(records(&reader), expected, "cut at {len}");
        assert_eq!(fs::read(&path).unwrap().len(), len);

        let writer = Store::open(&path).unwrap();
        assert_eq!(writer.condition(), reader.condition());
        assert_eq!(writer.condition().is_damaged(), len < 64);
        let kept = fs::metadata(&path).unwrap().len();
        assert_eq!(writer.condition().torn_tail, (kept < len as u64).then_some(kept..len as u64));
        if let Some(cut) = written.iter().find(|r| (r.0.into()..r.2).contains(&(len as u64))) {
            assert_eq!(kept, u64::from(cut.0));
            assert!(matches!(reader.read(cut.0), Err(Error::NotARecord(_))));
        }

        let position = append_sample(&writer, 99).unwrap();
        expected.push((position, writer.read(position).unwrap()));
        drop(writer);
        let healed = Store::open_read_only(&path).unwrap();
        assert_eq!(records(&healed), expected);
        assert!(healed.condition().torn_tail.is_none() && !healed.condition().is_damaged());
    }
    assert_allocations_were_small();
}

#[test]
fn any_flipped_byte_is_reported_and_costs_at_most_its_own_record() {
    let (path, _folder) = scratch();
    let (bytes, written) = sample_file(10);
    for (offset, mask) in (0..bytes.len() as u64).flat_map(|at| [1, 0x80, 0xff].map(|m| (at, m))) {
        let mut flipped = bytes.clone();
        flipped[offset as usize] ^= mask;
        fs::write(&path, &flipped).unwrap();
        let store = match (Store::open(&path), offset) {
            (Err(Error::NotAStore), 0..8) | (Err(Error::NewerVersion(_)), 8..12) => continue,
            (opened, _) => opened.unwrap(),
        };
        let [span] = &store.condition().damage[..] else { panic!("{offset}: {store:?}") };
        assert!(span.contains(&offset) && store.condition().torn_tail.is_none());

        let mut intact = Vec::new();
        for (position, record, end) in &written {
            if (u64::from(*position)..*end).contains(&offset) {
                let Err(Error::Damaged { offset, len }) = store.read(*position) else { panic!() };
                assert_eq!((offset, offset + len), ((*position).into(), *end));
            } else {
                assert_eq!(&store.read(*position).unwrap(), record);
                intact.push((*position, record.clone()));
            }
        }
        assert_eq!(store.scan().flatten().collect::<Vec<_>>(), intact);
        assert_eq!(store.scan().filter(Result::is_err).count(), usize::from(offset >= 64));

        // A lost name's id must not go to a new name, which old values would then appear under.
        let new = store.counter("new").unwrap();
        assert!(intact.iter().flat_map(|r| &r.1.values).all(|value| value.0 != new));
        let position = append_sample(&store, 7).unwrap();
        drop(store);
        assert!(fs::read(&path).unwrap().starts_with(&flipped));
        let reopened = Store::open_read_only(&path).unwrap();
        assert_is_sample(&reopened, reopened.read(position).unwrap(), 7);
        assert_eq!(reopened.condition().records, intact.len() as u64 + 1);
    }
    assert_allocations_were_small();
}

#[test]
fn zeros_after_a_power_loss_are_a_torn_tail() {
    let (path, _folder) = scratch();
    let (bytes, _) = sample_file(3);
    fs::write(&path, [&bytes[..], &[0; 300_000]].concat()).unwrap();
    let store = Store::open(&path).unwrap();
    let end = bytes.len() as u64;
    assert_eq!(store.condition().torn_tail, Some(end..end + 300_000));
    assert_eq!(fs::read(&path).unwrap(), bytes);
}

#[test]
fn a_cut_below_the_last_sync_is_damage_even_between_records() {
    let (path, _folder) = scratch();
    let (bytes, written) = sample_file(3);
    fs::write(&path, &bytes).unwrap();
    Store::open(&path).unwrap().sync().unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(written[1].2).unwrap();

    let store = Store::open_read_only(&path).unwrap();
    assert_eq!(store.condition().missing, Some(written[1].2..written[2].2));
    assert!(store.condition().is_damaged());
}

proptest! {
    #![proptest_config(crate::support::seeded(256))]

    /// As a misdirected write does, with frames that are sound but in the wrong place.
    #[test]
    fn bytes_copied_over_others_never_give_a_wrong_record(
        from in 64..1000usize,
        to in 64..1000usize,
        len in 1..300usize,
    ) {
        let (path, _folder) = scratch();
        let (bytes, written) = sample_file(20);
        let mut copied = bytes.clone();
        copied.copy_within(from..from + len, to);
        fs::write(&path, &copied).unwrap();

        let untouched = written.into_iter().filter(|(position, _, end)| {
            let span = u64::from(*position) as usize..*end as usize;
            copied[span.clone()] == bytes[span]
        });
        let store = Store::open_read_only(&path).unwrap();
        prop_assert!(store.scan().flatten().eq(untouched.map(|record| (record.0, record.1))));
        prop_assert_eq!(store.condition().is_damaged(), copied != bytes);
    }
}
