//! The range table against a plain list, and under readers.
#![cfg(not(loom))]

mod common;

use std::{
    mem,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use common::Memory;
use proptest::prelude::*;
use sigring_core::{
    ClaimError, MemoryError,
    range::{
        Cursor, InsertError, PublishError, Publisher, Range, RangeTable, RangeTableView, Snapshot,
    },
};
use static_assertions::assert_impl_all;

assert_impl_all!(RangeTable<1>: Send, Sync);
assert_impl_all!(Publisher<'static>: Send);
assert_impl_all!(Snapshot<'static>: Send, Sync);

const fn range(start: u64, size: u64, id: u64) -> Range {
    Range { start, size, id }
}

fn publish(table: &RangeTableView, ranges: &[Range]) -> Result<(), PublishError> {
    let mut publisher = table.publisher().unwrap();
    publisher.build(&mut ranges.to_vec()).unwrap();
    publisher.publish()
}

#[derive(Clone, Debug)]
enum Step {
    Insert(Range),
    Remove(u64),
    RemoveOverlapping(u64, u64),
    Publish,
}

/// Addresses lie this close to either end of the address space.
const REACH: u64 = 60;

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let address = || (0..2 * REACH).prop_map(|offset| offset.wrapping_sub(REACH));
    let step = prop_oneof![
        12 => (address(), 0..4u64, 0..9u64).prop_map(|(at, size, id)| Step::Insert(range(at, size, id))),
        2 => address().prop_map(Step::Remove),
        1 => (address(), 0..9u64).prop_map(|(at, size)| Step::RemoveOverlapping(at, size)),
        1 => Just(Step::Publish),
    ];
    prop::collection::vec(step, 0..150)
}

fn end(range: &Range) -> u128 {
    u128::from(range.start) + u128::from(range.size)
}

fn overlap(a: &Range, b: &Range) -> bool {
    u128::from(a.start.max(b.start)) < end(a).min(end(b))
}

fn assert_holds(snapshot: &Snapshot, model: &[Range], cursor: &mut Cursor) {
    assert_eq!((snapshot.iter().collect(), snapshot.len()), (model.to_vec(), model.len()));
    let addresses: Vec<u64> = (0..2 * REACH + 4).map(|offset| offset.wrapping_sub(REACH)).collect();
    let mut batch = vec![Some(Range::default()); addresses.len()];
    assert_eq!(snapshot.find_batch(&addresses, &mut batch), addresses.len());
    for (&address, batched) in addresses.iter().zip(batch) {
        let expected = model.iter().copied().find(|other| overlap(other, &range(address, 1, 0)));
        let found = [snapshot.find(address), snapshot.find_with(cursor, address), batched];
        assert_eq!(found, [expected; 3]);
    }
}

fn follow_model(table: &RangeTableView, steps: &[Step]) {
    let (mut draft, mut published) = (Vec::<Range>::new(), Vec::new());
    let mut cursor = Cursor::new();
    for step in steps {
        let mut publisher = table.publisher().unwrap();
        match *step {
            Step::Insert(range) => {
                let expected = match draft.iter().find(|other| overlap(other, &range)) {
                    _ if range.size == 0 => Err(InsertError::Empty(range)),
                    _ if end(&range) > 1 << 64 => Err(InsertError::Wraps(range)),
                    Some(&other) => Err(InsertError::Overlaps { range, other }),
                    None if draft.len() == table.capacity() => Err(InsertError::Full),
                    None => Ok(()),
                };
                assert_eq!(publisher.insert(range), expected);
                draft.extend(expected.map(|()| range));
                draft.sort_by_key(|range| range.start);
            }
            Step::Remove(at) => {
                let removed = draft.extract_if(.., |other| overlap(other, &range(at, 1, 0))).next();
                assert_eq!(publisher.remove(at), removed);
            }
            Step::RemoveOverlapping(at, size) => {
                let removed = draft.extract_if(.., |other| overlap(other, &range(at, size, 0)));
                assert_eq!(publisher.remove_overlapping(at, size), removed.count());
            }
            Step::Publish => {
                let old = table.pin();
                publisher.publish().unwrap();
                assert_holds(&old, &mem::replace(&mut published, draft.clone()), &mut cursor);
                assert_holds(&table.pin(), &published, &mut cursor);
            }
        }
        assert_eq!(publisher.ranges(), draft);
    }
}

proptest! {
    #![proptest_config(common::seeded(300))]

    #[test]
    fn follows_a_list(steps in steps(), capacity in 1..40usize, before_wrap in 0..8usize) {
        follow_model(&RangeTable::<64>::new(), &steps);
        let mut memory = Memory::new(RangeTableView::layout(capacity).unwrap());
        let table = RangeTableView::init(memory.exact(), capacity).unwrap();
        table.skip_pins(before_wrap.wrapping_neg());
        follow_model(table, &steps);
    }
}

#[test]
fn ranges_reach_both_ends_of_the_address_space() {
    let table = RangeTable::<2>::new();
    for whole in
        [[range(0, u64::MAX, 1), range(u64::MAX, 1, 2)], [range(0, 1, 1), range(1, u64::MAX, 2)]]
    {
        publish(&table, &whole).unwrap();
        assert_eq!([0, u64::MAX].map(|address| table.pin().find(address)), whole.map(Some));
    }
}

#[test]
fn a_refused_build_names_the_fault_and_changes_nothing() {
    let table = RangeTable::<2>::new();
    let mut publisher = table.publisher().unwrap();
    let [a, b, c] = [range(10, 5, 1), range(15, 5, 2), range(20, 5, 3)];
    publisher.build(&mut [b, a]).unwrap();

    let (empty, wraps, across) = (range(1, 0, 4), range(2, u64::MAX, 5), range(14, 1, 6));
    assert_eq!(publisher.build(&mut [c, empty]), Err(InsertError::Empty(empty)));
    assert_eq!(publisher.build(&mut [wraps]), Err(InsertError::Wraps(wraps)));
    assert_eq!(publisher.build(&mut [a, b, c]), Err(InsertError::Full));
    let error = publisher.build(&mut [across, a]).unwrap_err();
    assert_eq!(error.to_string(), "range 0xe+0x1 (id 6) overlaps 0xa+0x5 (id 1)");
    assert_eq!(publisher.ranges(), [a, b]);
}

#[test]
fn a_cursor_is_not_misled_by_another_table_in_the_same_memory() {
    let mut memory = Memory::new(RangeTableView::layout(1).unwrap());
    let mut cursor = Cursor::new();
    for id in 0..3 {
        let table = RangeTableView::init(memory.exact(), 1).unwrap();
        assert_eq!(table.pin().find_with(&mut cursor, 4), None);
        publish(table, &[range(0, 8, id)]).unwrap();
        assert_eq!(table.pin().find_with(&mut cursor, 4), Some(range(0, 8, id)));
    }
}

#[test]
fn a_batch_stops_at_the_shorter_slice() {
    let (table, only) = (RangeTable::<1>::new(), range(0, 9, 1));
    publish(&table, &[only]).unwrap();
    let (marker, snapshot) = (Some(Range::default()), table.pin());
    for (addresses, places) in [(0, 3), (3, 0), (65, 140), (140, 65)] {
        let (mut found, len) = (vec![marker; places], addresses.min(places));
        assert_eq!(snapshot.find_batch(&vec![5; addresses], &mut found), len);
        assert_eq!(found, [vec![Some(only); len], vec![marker; places - len]].concat());
    }
}

#[test]
fn with_every_snapshot_pinned_publishing_fails_and_finding_works() {
    // Full snapshots, at sizes where their trees come closest to one another.
    for capacity in [1, 16, 17, 113, 273, 4625] {
        let mut memory = Memory::new(RangeTableView::layout(capacity).unwrap());
        let table = &*RangeTableView::init(memory.exact(), capacity).unwrap();
        let publication =
            |id| (0..capacity as u64).map(|at| range(at * 2, 1, id)).collect::<Vec<_>>();
        let pin_publication = |id| publish(table, &publication(id)).map(|()| table.pin()).unwrap();
        let mut pins: Vec<_> = (0..RangeTableView::SNAPSHOTS as u64).map(pin_publication).collect();

        assert_eq!(publish(table, &publication(9)), Err(PublishError));
        for (id, pin) in (0..).zip(&pins) {
            assert!(publication(id).iter().all(|range| pin.find(range.start) == Some(*range)));
        }
        assert_eq!(table.pin().find(0), pins.last().unwrap().find(0));

        drop(pins.remove(1));
        table.publisher().unwrap().publish().unwrap();
        assert_eq!(table.pin().iter().collect::<Vec<_>>(), publication(9));
    }
}

#[test]
fn forgotten_guards_cost_only_what_they_hold() {
    let table = RangeTable::<1>::new();
    for id in 0..10 {
        if id < RangeTableView::SNAPSHOTS as u64 - 2 {
            mem::forget(table.pin());
        }
        publish(&table, &[range(0, 1, id)]).unwrap();
    }
    mem::forget(table.publisher().unwrap());
    assert_eq!(table.publisher().err(), Some(ClaimError));
    assert_eq!(table.pin().find(0), Some(range(0, 1, 9)));
}

#[test]
#[cfg(target_pointer_width = "32")]
fn a_whole_word_of_forgotten_pins_does_not_free_a_snapshot() {
    let table = RangeTable::<1>::new();
    publish(&table, &[range(0, 1, 0)]).unwrap();
    let held = table.pin();
    (1..1 << 30).for_each(|_| mem::forget(table.pin()));
    for id in 1..10 {
        publish(&table, &[range(0, 1, id)]).unwrap();
    }
    assert_eq!(held.find(0), Some(range(0, 1, 0)));
}

#[test]
fn readers_never_see_two_publications_mixed() {
    let (table, done) = (RangeTable::<40>::new(), AtomicBool::new(false));
    let publication = |id| (0..40).map(|at| range(at * 8, 8, id)).collect::<Vec<_>>();
    publish(&table, &publication(0)).unwrap();
    let read = || {
        let mut newest = 0;
        while !done.load(Ordering::Relaxed) {
            let snapshot = table.pin();
            let id = snapshot.find(0).unwrap().id;
            assert!(id >= newest && (0..320).all(|at| snapshot.find(at).unwrap().id == id));
            newest = id;
        }
    };
    thread::scope(|scope| {
        scope.spawn(read);
        scope.spawn(read);
        // Two readers hold at most two spares.
        let published = (1..20_000).try_for_each(|id| publish(&table, &publication(id)));
        done.store(true, Ordering::Relaxed);
        assert_eq!(published, Ok(()));
    });
}

#[test]
fn unfit_memory_is_refused() {
    let mut memory = Memory::new(RangeTableView::layout(100).unwrap());
    let init = |memory: &mut _, capacity| RangeTableView::init(memory, capacity).err();
    assert_eq!(init(memory.short(), 100), Some(MemoryError::TooSmall));
    assert_eq!(init(memory.misaligned(), 100), Some(MemoryError::Misaligned));
    for capacity in [0, RangeTableView::MAX_CAPACITY + 1, usize::MAX] {
        assert_eq!(init(memory.exact(), capacity), Some(MemoryError::BadCapacity));
    }
    assert!(size_of::<RangeTable<1000>>() <= 124 * 1000 + 7 * 1024);
}

#[test]
fn sixty_four_megabytes_are_built_in_place() {
    const CAPACITY: usize = 550_000;
    static INLINE: RangeTable<CAPACITY> = RangeTable::new();
    common::on_small_stack(|| {
        let mut memory = Memory::new(RangeTableView::layout(CAPACITY).unwrap());
        let ranges: Vec<_> = (0..CAPACITY as u64).rev().map(|id| range(id * 4, 4, id)).collect();
        for table in [&*INLINE, RangeTableView::init(memory.exact(), CAPACITY).unwrap()] {
            assert!(size_of_val(table) >= 64 << 20);
            publish(table, &ranges).unwrap();
            assert_eq!(table.pin().find(2_000_001), Some(range(2_000_000, 4, 500_000)));
        }
    });
}

#[test]
fn a_take_over_keeps_the_draft_only_of_a_publisher_that_let_go() {
    let table = RangeTable::<64>::new();
    let range = |id| Range { start: 0x10 * id, size: 1 + id % 0x10, id };
    let mut publisher = table.publisher().unwrap();
    (1..40).for_each(|id| publisher.insert(range(id)).unwrap());
    publisher.publish().unwrap();
    publisher.insert(range(0)).unwrap();
    drop(publisher);

    // SAFETY: there is no publisher.
    let publisher = unsafe { table.take_over_publisher() };
    assert_eq!(publisher.ranges(), Vec::from_iter((0..40).map(range)));
    std::mem::forget(publisher);
    // SAFETY: it was forgotten.
    let publisher = unsafe { table.take_over_publisher() };
    assert_eq!(publisher.ranges(), Vec::from_iter((1..40).map(range)));
    assert!(table.publisher().is_err());
}

#[test]
fn recovery_frees_every_snapshot_and_the_publisher() {
    const SNAPSHOTS: u64 = RangeTableView::SNAPSHOTS as u64;
    for (before_wrap, loses_publisher) in [(0_usize, false), (0, true), (1, false), (3, true)] {
        let mut memory = Memory::new(RangeTableView::layout(2).unwrap());
        let table = RangeTableView::init(memory.exact(), 2).unwrap();
        table.skip_pins(before_wrap.wrapping_neg());
        let table = &*table;
        let pin_new = |id| publish(table, &[range(0, 1, id)]).map(|()| table.pin());
        // At most the first pin gets this thread's hazard slot, and the others are counted.
        (0..SNAPSHOTS).for_each(|id| mem::forget((pin_new(id).unwrap(), table.pin())));
        assert_eq!(pin_new(9).err(), Some(PublishError));
        if loses_publisher {
            mem::forget(table.publisher().unwrap());
        }

        // SAFETY: every guard was forgotten.
        assert_eq!(unsafe { table.recover() }, loses_publisher);
        assert_eq!(table.pin().find(0), Some(range(0, 1, SNAPSHOTS - 1)));
        let draft = range(0, 1, if loses_publisher { SNAPSHOTS - 1 } else { 9 });
        assert_eq!(table.publisher().unwrap().ranges(), [draft]);

        // Each snapshot is there again, and new pins hold.
        let pins = Vec::from_iter((10..10 + SNAPSHOTS).map(|id| pin_new(id).unwrap()));
        assert_eq!(pin_new(9).err(), Some(PublishError));
        assert!((10..).zip(&pins).all(|(id, pin)| pin.find(0) == Some(range(0, 1, id))));
    }
}
