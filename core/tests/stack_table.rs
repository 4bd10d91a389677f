//! The stack table against a `HashMap`, at its limits, and in memory that others scribble on.
#![cfg(not(loom))]

mod common;

use std::{collections::HashMap, mem::MaybeUninit, ptr::NonNull, thread};

use common::Memory;
use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    stack::{StackTable, StackTableView},
};
use static_assertions::assert_impl_all;

assert_impl_all!(StackTable<16>: Send, Sync);

fn adds() -> impl Strategy<Value = Vec<(Vec<u64>, u64)>> {
    let frame = prop_oneof![0..2u64, Just(1 << 32), Just(u64::MAX)];
    let frames = prop_oneof![4 => 0..3usize, 1 => 3..40usize]
        .prop_flat_map(move |len| prop::collection::vec(frame.clone(), len));
    let weight = prop_oneof![4 => 0..4u64, 1 => Just(StackTableView::MAX_COUNT >> 10)];
    prop::collection::vec((frames, weight), 0..100)
}

/// Each stack's id and count.
fn all(table: &StackTableView) -> HashMap<Vec<u64>, (u32, u64)> {
    table.iter().map(|entry| (entry.frames().collect(), (entry.id, entry.count))).collect()
}

/// Up to 512 words an add sees every slot, so it is known exactly what fits.
fn follow_model(table: &StackTableView, adds: &[(Vec<u64>, u64)]) {
    let slots = table.capacity() / 8;
    let (mut model, mut dropped, mut words) = (HashMap::new(), 0, table.capacity() - slots);
    for (frames, weight) in adds {
        let is_new = !model.contains_key(frames);
        let fits = !is_new || model.len() < slots && frames.len() + 2 <= words;
        let added = table.add_weighted(frames, *weight);
        assert_eq!(added.is_some(), fits);
        if let Some(added) = added {
            words -= if is_new { frames.len() + 2 } else { 0 };
            let (id, count) = model.entry(frames.clone()).or_insert((added.id, 0));
            *count += weight;
            assert_eq!((added.id, added.count, added.is_new), (*id, *count, is_new));
        } else {
            dropped += weight;
        }
    }
    assert_eq!((table.len(), table.is_empty()), (model.len(), model.is_empty()));
    let known = (0..=slots as u32).chain([u32::MAX]).filter_map(|id| table.get(id)).count();
    assert_eq!((known, table.dropped()), (model.len(), dropped));
    assert_eq!(all(table), model);
}

fn attach(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&StackTableView, MemoryError> {
    let bytes = NonNull::slice_from_raw_parts(NonNull::from(&mut *memory).cast(), memory.len());
    // SAFETY: the tests' memory is initialized, and the result keeps it borrowed.
    unsafe { StackTableView::attach(bytes, capacity) }
}

proptest! {
    #![proptest_config(common::seeded(500))]

    #[test]
    fn follows_a_map(adds in adds(), log in 4..10u32) {
        follow_model(&StackTable::<512>::new(), &adds);
        let mut memory = Memory::new(StackTableView::layout(1 << log).unwrap());
        follow_model(StackTableView::init(memory.exact(), 1 << log).unwrap(), &adds);
        memory.exact().fill(MaybeUninit::new(0));
        follow_model(attach(memory.exact(), 1 << log).unwrap(), &adds);
    }

    #[test]
    fn no_content_leads_outside_the_memory(
        adds in adds(),
        scribbles in prop::collection::vec((any::<usize>(), prop_oneof![0..70u64, any::<u64>()]), 1..40),
    ) {
        let mut memory = Memory::new(StackTableView::layout(64).unwrap());
        memory.exact().fill(MaybeUninit::new(0));
        for (place, value) in scribbles {
            let words = memory.exact().as_chunks_mut::<8>().0;
            words[place % words.len()] = value.to_ne_bytes().map(MaybeUninit::new);
            let table = attach(memory.exact(), 64).unwrap();
            for (frames, weight) in adds.iter().take(8) {
                assert!(table.add_weighted(frames, *weight).is_none_or(|added| added.id < 8));
            }
            assert!(table.iter().all(|entry| entry.frames().count() <= 62));
        }
    }
}

#[test]
fn stacks_with_the_same_hash_stay_apart() {
    // A first factor of zero hides the second.
    let stacks = [1, 2, 3].map(|hidden| [0x243f_6a88_85a3_08d3, hidden]);
    assert!(stacks.iter().all(|s| StackTableView::hash(s) == StackTableView::hash(&stacks[0])));
    let adds: Vec<_> = stacks.iter().chain(&stacks).map(|frames| (frames.to_vec(), 1)).collect();
    follow_model(&StackTable::<64>::new(), &adds);
}

#[test]
fn a_difference_in_any_one_frame_makes_another_stack() {
    for len in 1..40 {
        for changed in 0..len {
            let other = (0..len).map(|at| u64::from(at == changed) << 40).collect();
            let adds = [(vec![0; len], 1), (other, 2)];
            follow_model(&StackTable::<128>::new(), &[adds.clone(), adds].concat());
        }
    }
}

#[test]
fn counts_stop_instead_of_wrapping() {
    let table = StackTable::<16>::new();
    assert!(table.add_weighted(&[8], StackTableView::MAX_COUNT - 1).is_some());
    let counts = [2, 1, 1].map(|weight| table.add_weighted(&[8], weight).map(|added| added.count));
    assert_eq!((counts, table.dropped()), ([None, Some(StackTableView::MAX_COUNT), None], 3));

    assert_eq!(table.add_weighted(&[9], u64::MAX), None);
    assert_eq!((table.len(), table.dropped()), (1, u64::MAX));
}

#[test]
fn the_deepest_stack_fits_and_one_more_frame_is_refused() {
    static TABLE: StackTable<{ 1 << 18 }> = StackTable::new();
    let frames: Vec<u64> = (0..=StackTableView::MAX_FRAMES as u64).collect();
    assert_eq!((TABLE.add(&frames), TABLE.dropped()), (None, 1));
    let id = TABLE.add(&frames[1..]).unwrap().id;
    assert!(TABLE.get(id).unwrap().frames().eq(1..=StackTableView::MAX_FRAMES as u64));
}

#[test]
fn regular_stacks_fill_three_quarters_of_the_index_without_a_loss() {
    const SLOTS: usize = 1 << 12;
    let mut memory = Memory::new(StackTableView::layout(8 * SLOTS).unwrap());
    let mut fill = |name: String, stack: &dyn Fn(u64) -> Vec<u64>| {
        let table = StackTableView::init(memory.exact(), 8 * SLOTS).unwrap();
        (0..SLOTS as u64 * 3 / 4).for_each(|number| _ = table.add(&stack(number)));
        assert_eq!((table.dropped(), table.len()), (0, SLOTS * 3 / 4), "{name}");
    };
    for shift in 0..50 {
        for (len, varied) in [(1, 0), (2, 0), (2, 1), (5, 2), (5, 4)] {
            fill(format!("frame {varied} of {len}, stride 2^{shift}"), &|number| {
                (0..len).map(|at| if at == varied { number << shift } else { 0x40_1000 }).collect()
            });
        }
    }
    fill("four functions in any order".into(), &|number| {
        (0..6).map(|at| 0x40_1000 + (number >> (2 * at) & 3) * 16).collect()
    });
}

#[test]
fn threads_agree_on_each_id_while_a_reader_sees_whole_stacks() {
    static TABLE: StackTable<{ 1 << 16 }> = StackTable::new();
    let add_all = || (0..500).map(|n| TABLE.add(&[n; 9]).unwrap()).collect::<Vec<_>>();
    let results = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(add_all));
        while !threads.iter().all(|thread| thread.is_finished()) {
            assert!(all(&TABLE).keys().all(|frames| *frames == [frames[0]; 9]));
        }
        threads.map(|thread| thread.join().unwrap())
    });
    let stacks = all(&TABLE);
    for n in 0..500 {
        assert_eq!(results.iter().filter(|added| added[n].is_new).count(), 1);
        assert!(results.iter().all(|added| stacks[&[n as u64; 9][..]] == (added[n].id, 4)));
    }
}

#[test]
fn unfit_memory_is_refused() {
    let mut memory = Memory::new(StackTableView::layout(16).unwrap());
    let refusals = |memory: &mut [_], capacity| {
        [attach(memory, capacity).err(), StackTableView::init(memory, capacity).err()]
    };
    assert_eq!(refusals(memory.short(), 16), [Some(MemoryError::TooSmall); 2]);
    assert_eq!(refusals(memory.misaligned(), 16), [Some(MemoryError::Misaligned); 2]);
    for capacity in [0, 8, 24, 1 << 31] {
        assert_eq!(refusals(memory.exact(), capacity), [Some(MemoryError::BadCapacity); 2]);
    }
}
