//! The tally against a `BTreeMap`, and at its limits.
#![cfg(not(loom))]

mod common;

use std::{collections::BTreeMap, thread};

use common::Memory;
use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    tally::{Entry, Shard, Tally, TallyView},
};
use static_assertions::assert_impl_all;

assert_impl_all!(Tally<1>: Send, Sync);
assert_impl_all!(Shard<'static>: Send, Sync, Copy);

/// A shard's number, the number of shards, and what to add there.
type Add = (usize, usize, Entry);

fn adds() -> impl Strategy<Value = Vec<Add>> {
    let index = prop::sample::select(&[0, 1, u32::MAX][..]);
    let address = prop_oneof![0..6u64, Just(1 << 32), Just(u64::MAX)];
    let count = prop_oneof![4 => 0..4u64, 1 => Just(TallyView::MAX_COUNT >> 10)];
    let entry =
        (index, address, count).prop_map(|(index, address, count)| Entry { index, address, count });
    prop::collection::vec((0..6usize, 0..5usize, entry), 0..100)
}

fn all(tally: &TallyView) -> Vec<Entry> {
    tally.read_all(&mut vec![Entry::default(); tally.capacity()]).unwrap().to_vec()
}

fn follow_model(tally: &TallyView, adds: &[Add]) {
    let (mut model, mut dropped) = (BTreeMap::new(), 0);
    for &(number, shards, Entry { index, address, count }) in adds {
        if !tally.shard(number, shards).add_weighted(index, address, count) {
            // Up to 64 slots an add sees them all, so only a new key in a full table is refused.
            assert!(tally.len() == tally.capacity() && !model.contains_key(&(address, index)));
            dropped += count;
        } else if count > 0 {
            *model.entry((address, index)).or_default() += count;
        }
    }
    let entry = |((address, index), count)| Entry { index, address, count };
    let expected: Vec<Entry> = model.into_iter().map(entry).collect();
    assert_eq!((tally.dropped(), tally.is_empty()), (dropped, expected.is_empty()));

    // A buffer as long as the keys is enough, whatever their twins, and a shorter one is not.
    let mut buffer = vec![Entry::default(); expected.len()];
    assert_eq!(tally.read_all(&mut buffer).unwrap(), expected);
    if let Some(short) = buffer.get_mut(1..) {
        let needed = tally.read_all(short).unwrap_err().needed;
        assert!((expected.len()..=tally.len()).contains(&needed));
    }
    for index in [0, 1, 2, u32::MAX] {
        let expected: Vec<_> = expected.iter().copied().filter(|e| e.index == index).collect();
        assert_eq!(tally.read(index, &mut buffer[..expected.len()]).unwrap(), expected);
    }

    let merged = Tally::<64>::new();
    assert!(merged.merge(tally));
    assert_eq!((all(&merged), merged.dropped()), (expected, dropped));
}

proptest! {
    #![proptest_config(common::seeded(1000))]

    #[test]
    fn follows_a_map(adds in adds(), log in 0..7u32) {
        follow_model(&Tally::<64>::new(), &adds);
        let mut memory = Memory::new(TallyView::layout(1 << log).unwrap());
        follow_model(TallyView::init(memory.exact(), 1 << log).unwrap(), &adds);
    }

    #[test]
    fn slices_count_as_their_items_do(pairs in prop::collection::vec((0..24u64, 0..3u64), 0..60)) {
        let (batched, singly) = (Tally::<16>::new(), Tally::<16>::new());
        let addresses: Vec<u64> = pairs.iter().map(|pair| pair.0).collect();
        let counted = pairs.iter().filter(|pair| singly.add_weighted(3, pair.0, pair.1)).count();
        assert_eq!(batched.add_pairs(3, &pairs), counted);
        let counted = addresses.iter().filter(|&&address| singly.add(3, address)).count();
        assert_eq!(batched.add_slice(3, &addresses), counted);
        assert_eq!((all(&batched), batched.dropped()), (all(&singly), singly.dropped()));
    }
}

#[test]
fn a_full_table_counts_what_it_refused_and_keeps_its_keys() {
    let tally = Tally::<4>::new();
    assert_eq!(tally.add_slice(0, &[1, 2, 3, 4, 5, 1]), 5);
    assert!(!tally.add_weighted(1, 1, 10));
    assert_eq!(tally.dropped(), 11);

    let small = Tally::<2>::new();
    assert!(!small.merge(&tally));
    assert_eq!(small.iter().map(|entry| entry.count).sum::<u64>() + small.dropped(), 16);
}

#[test]
fn merging_with_itself_doubles_each_count() {
    for address in 0..100 {
        let tally = Tally::<64>::new();
        (0..4).for_each(|number| assert!(tally.shard(number, 4).add(0, address)));
        assert!(tally.merge(&tally));
        assert_eq!((all(&tally), tally.len()), (vec![Entry { index: 0, address, count: 8 }], 4));
    }

    let (tally, over_half) = (Tally::<2>::new(), TallyView::MAX_COUNT / 2 + 1);
    assert_eq!(tally.add_pairs(0, &[(1, over_half), (2, over_half - 1), (3, 5)]), 2);
    assert!(!tally.merge(&tally));
    let counts: Vec<_> = all(&tally).iter().map(|entry| entry.count).collect();
    assert_eq!((counts, tally.dropped()), (vec![over_half, 2 * over_half - 2], 10 + over_half));
}

#[test]
fn counts_stop_instead_of_wrapping() {
    let tally = Tally::<4>::new();
    assert!(tally.add_weighted(0, 8, TallyView::MAX_COUNT - 1));
    assert_eq!([2, 1, 1].map(|weight| tally.add_weighted(0, 8, weight)), [false, true, false]);
    assert_eq!(all(&tally), [Entry { index: 0, address: 8, count: TallyView::MAX_COUNT }]);
    assert_eq!(tally.dropped(), 3);

    assert!(!tally.add_weighted(0, 9, u64::MAX));
    assert_eq!((tally.len(), tally.dropped()), (1, u64::MAX));
}

#[test]
fn regular_keys_fill_three_quarters_without_a_loss() {
    const SLOTS: usize = 1 << 14;
    let mut memory = Memory::new(TallyView::layout(SLOTS).unwrap());
    let mut fill = |name: String, key: &dyn Fn(u64) -> (u32, u64)| {
        let tally = TallyView::init(memory.exact(), SLOTS).unwrap();
        (0..SLOTS as u64 * 3 / 4)
            .map(key)
            .for_each(|(index, address)| _ = tally.add(index, address));
        assert_eq!((tally.dropped(), tally.len()), (0, SLOTS * 3 / 4), "{name}");
    };
    for shift in 0..50 {
        fill(format!("address stride 2^{shift}"), &|number| (0, number << shift));
    }
    for shift in 0..18 {
        fill(format!("index stride 2^{shift}"), &|number| ((number << shift) as u32, 0));
    }
    fill("a grid".into(), &|number| (number as u32 % 128, 0x40_0000 + number / 128 * 4));
}

#[test]
fn more_threads_than_shards_lose_nothing() {
    let tally = Tally::<256>::new();
    thread::scope(|scope| {
        for number in (0..8).chain([usize::MAX]) {
            let shard = tally.shard(number, 2);
            scope.spawn(move || (0..20_000).for_each(|sample| assert!(shard.add(1, sample % 10))));
        }
    });
    let expected: Vec<_> =
        (0..10).map(|address| Entry { index: 1, address, count: 18_000 }).collect();
    assert_eq!(all(&tally), expected);
    assert!(tally.shard(usize::MAX, usize::MAX).add(0, 0));
}

#[test]
fn unfit_memory_is_refused() {
    let mut memory = Memory::new(TallyView::layout(4).unwrap());
    assert_eq!(TallyView::init(memory.short(), 4).err(), Some(MemoryError::TooSmall));
    assert_eq!(TallyView::init(memory.misaligned(), 4).err(), Some(MemoryError::Misaligned));
    for capacity in [0, 3, 1 << (usize::BITS - 1)] {
        assert_eq!(TallyView::init(memory.exact(), capacity).err(), Some(MemoryError::BadCapacity));
    }
}

#[test]
fn sixty_four_megabytes_are_built_in_place() {
    static INLINE: Tally<{ 4 << 20 }> = Tally::new();
    common::on_small_stack(|| {
        let mut memory = Memory::new(TallyView::layout(4 << 20).unwrap());
        for tally in [&*INLINE, TallyView::init(memory.exact(), 4 << 20).unwrap()] {
            assert!(size_of_val(tally) >= 64 << 20 && tally.add(1, 2));
            assert_eq!(tally.len(), 1);
        }
    });
}

#[test]
fn owners_and_others_count_one_key_together() {
    let tally = Tally::<16>::new();
    thread::scope(|scope| {
        for number in 0..2 {
            // One part, so that all of them meet in the same slots.
            let mut shard = tally.claim_shard(number, 1).unwrap();
            scope.spawn(move || (0..20_000).for_each(|_| assert!(shard.add(1, 8))));
        }
        (0..20_000).for_each(|_| assert!(tally.add(1, 8)));
    });
    assert_eq!(all(&tally), [Entry { index: 1, address: 8, count: 60_000 }]);
    assert!(tally.merge(&tally));
    assert_eq!(all(&tally), [Entry { index: 1, address: 8, count: 120_000 }]);
}

#[test]
fn a_shard_has_one_owner_at_a_time_and_stops_at_the_limit() {
    let tally = Tally::<4>::new();
    let mut shard = tally.claim_shard(1, 2).unwrap();
    assert!([1, 65].iter().all(|&number| tally.claim_shard(number, 2).is_err()));
    assert!(shard.add_weighted(u32::MAX, 8, TallyView::MAX_COUNT - 1));
    drop(shard);
    let mut shard = tally.claim_shard(65, 2).unwrap();
    assert_eq!(
        [2, 1, 1].map(|weight| shard.add_weighted(u32::MAX, 8, weight)),
        [false, true, false]
    );
    let entry = Entry { index: u32::MAX, address: 8, count: TallyView::MAX_COUNT };
    assert_eq!((all(&tally), tally.dropped()), (vec![entry], 3));
}
