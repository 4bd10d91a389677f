//! The SPSC ring against a `VecDeque`, and against faults that other queues have shipped.
#![cfg(not(loom))]

mod common;

use std::{
    cell::Cell,
    collections::VecDeque,
    mem, ptr,
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use common::{Drops, Memory, PageAligned};
use proptest::prelude::*;
use sigring_core::{
    ClaimError, MemoryError,
    ring::spsc::{Consumer, Producer, PushError, SpscRing, SpscRingView},
};
use static_assertions::assert_impl_all;

assert_impl_all!(SpscRing<Cell<u8>, 1>: Send, Sync);
assert_impl_all!(Producer<'static, Cell<u8>>: Send);
assert_impl_all!(Consumer<'static, Cell<u8>>: Send);

#[derive(Clone, Debug)]
enum Step {
    Push,
    PushSlice(usize),
    Pop,
    PopSlice(usize),
    /// How many to ask for, and how many to commit.
    WriteChunk(usize, usize),
    ReadChunk(usize, usize),
    CommitFrom(usize, usize),
    Clear,
    Reclaim,
    TakeOver,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => Just(Step::Push),
        4 => (0..11usize).prop_map(Step::PushSlice),
        6 => Just(Step::Pop),
        3 => (0..11usize).prop_map(Step::PopSlice),
        2 => (0..11usize, 0..11usize).prop_map(|(most, len)| Step::WriteChunk(most, len)),
        2 => (0..11usize, 0..11usize).prop_map(|(most, len)| Step::CommitFrom(most, len)),
        4 => (0..11usize, 0..11usize).prop_map(|(most, len)| Step::ReadChunk(most, len)),
        1 => Just(Step::TakeOver),
        1 => Just(Step::Clear),
        1 => Just(Step::Reclaim),
    ];
    prop::collection::vec(step, 0..80)
}

fn follow_model(ring: &SpscRingView<u32>, steps: &[Step]) {
    let (mut producer, mut consumer) = (ring.producer().unwrap(), ring.consumer().unwrap());
    let (mut model, mut dropped, mut numbers) = (VecDeque::new(), 0, 0..);
    for step in steps {
        let room = ring.capacity() - model.len();
        match *step {
            Step::Push => {
                let item = numbers.next().unwrap();
                if room > 0 {
                    assert_eq!(producer.push(item), Ok(()));
                    model.push_back(item);
                } else {
                    assert_eq!(producer.push(item), Err(PushError::Full(item)));
                    dropped += 1;
                }
            }
            Step::PushSlice(len) => {
                let items: Vec<u32> = numbers.by_ref().take(len).collect();
                assert_eq!(producer.push_slice(&items), len.min(room));
                model.extend(items.iter().take(room));
                dropped += len.saturating_sub(room) as u64;
            }
            Step::Pop => assert_eq!(consumer.pop(), model.pop_front()),
            Step::PopSlice(len) => {
                let mut buffer = vec![0; len];
                let popped = consumer.pop_slice(&mut buffer);
                assert_eq!(buffer[..popped], Vec::from_iter(model.drain(..len.min(model.len()))));
            }
            Step::WriteChunk(most, len) => {
                let mut chunk = producer.write_chunk(most);
                assert_eq!(chunk.len(), most.min(room));
                let items: Vec<u32> = numbers.by_ref().take(chunk.len()).collect();
                let (first, second) = chunk.as_mut_slices();
                for (slot, &item) in first.iter_mut().chain(second).zip(&items) {
                    assert_eq!(mem::replace(slot, item), 0);
                }
                chunk.commit(len);
                model.extend(items.iter().take(len));
            }
            Step::CommitFrom(most, len) => {
                let start = numbers.start;
                let items = numbers.by_ref().take(len);
                assert_eq!(
                    producer.write_chunk_uninit(most).commit_from(items),
                    len.min(most).min(room)
                );
                model.extend(start..numbers.start);
            }
            Step::ReadChunk(most, len) => {
                let chunk = consumer.read_chunk(most);
                let (first, second) = chunk.as_slices();
                assert!(first.iter().chain(second).eq(model.iter().take(most)));
                model.drain(..len.min(chunk.len()));
                chunk.commit(len);
                assert_eq!(consumer.peek(), model.front());
            }
            Step::TakeOver => {
                mem::forget((producer, consumer));
                // SAFETY: both ends were forgotten.
                (producer, consumer) =
                    unsafe { (ring.take_over_producer(), ring.take_over_consumer()) };
                assert!(ring.producer().is_err() && ring.consumer().is_err());
            }
            Step::Clear => assert_eq!(consumer.clear(), model.drain(..).count()),
            Step::Reclaim => {
                assert_eq!(producer.room(), room);
                drop((producer, consumer));
                (producer, consumer) = (ring.producer().unwrap(), ring.consumer().unwrap());
            }
        }
        assert_eq!(
            (ring.len(), consumer.len(), ring.dropped()),
            (model.len(), model.len(), dropped)
        );
    }
}

proptest! {
    #![proptest_config(common::seeded(1000))]

    #[test]
    fn follows_a_deque_across_the_wrap(steps in steps(), before_wrap in 0..40u32, log in 0..5u32) {
        follow_model(&SpscRing::<_, 8>::starting_at(before_wrap.wrapping_neg()), &steps);
        follow_model(&SpscRing::<_, 1>::starting_at(before_wrap.wrapping_neg()), &steps);
        let mut memory = Memory::new(SpscRingView::<u32>::layout(1 << log).unwrap());
        follow_model(SpscRingView::init(memory.exact(), 1 << log).unwrap(), &steps);
    }
}

#[test]
fn stays_full_while_its_positions_wrap() {
    let ring = SpscRing::<u32, 4>::starting_at(u32::MAX - 8);
    let mut consumer = ring.consumer().unwrap();
    assert_eq!(ring.push_slice(&[0, 1, 2, 3]), 4);
    for number in 0..16 {
        assert_eq!(ring.push(99), Err(PushError::Full(99)));
        assert_eq!((ring.len(), consumer.pop()), (4, Some(number)));
        ring.push(number + 4).unwrap();
    }
    assert_eq!(ring.dropped(), 16);
}

#[test]
fn a_second_claim_is_refused_and_counted() {
    let ring = SpscRing::<u8, 4>::new();
    let (mut producer, mut consumer) = (ring.producer().unwrap(), ring.consumer().unwrap());
    assert_eq!(
        (ring.producer().err(), ring.consumer().err()),
        (Some(ClaimError), Some(ClaimError))
    );
    assert_eq!(ring.push(1), Err(PushError::Busy(1)));
    assert_eq!(ring.push_slice(&[2, 3]), 0);
    assert_eq!((ring.dropped(), ring.refused_claims()), (3, 4));

    producer.push(4).unwrap();
    mem::forget(producer);
    assert_eq!(ring.push(5).unwrap_err().into_inner(), 5);
    assert_eq!((consumer.pop(), consumer.pop()), (Some(4), None));
}

#[test]
fn unread_items_are_dropped_once_even_if_one_panics() {
    for bad in 0..=4 {
        let drops = Drops::<4>::new();
        let ring = SpscRing::<_, 4>::starting_at(u32::MAX - 1);
        drops.items_with_panic(bad).for_each(|item| ring.push(item).unwrap());
        assert_eq!(common::panics(|| drop(ring)), bad < 4);
        assert_eq!(drops.counts(), [1; 4]);
    }
}

#[test]
fn a_panic_in_clear_leaves_the_later_items() {
    let drops = Drops::<4>::new();
    let ring = SpscRing::<_, 4>::new();
    drops.items_with_panic(1).for_each(|item| ring.push(item).unwrap());
    assert!(common::panics(|| _ = ring.consumer().unwrap().clear()));
    assert_eq!((drops.counts(), ring.len()), ([1, 1, 0, 0], 2));
    assert_eq!(ring.consumer().unwrap().clear(), 2);
    drop(ring);
    assert_eq!(drops.counts(), [1; 4]);
}

#[test]
fn dropping_a_view_drops_its_items() {
    let drops = Drops::<1>::new();
    let mut memory = Memory::new(SpscRingView::<common::Tracked>::layout(2).unwrap());
    let ring = SpscRingView::init(memory.exact(), 2).unwrap();
    ring.push(drops.item(0)).unwrap();
    // SAFETY: the view is not used again.
    unsafe { ptr::drop_in_place(ring) };
    assert_eq!(drops.counts(), [1]);
}

#[test]
fn zero_sized_items_are_counted_and_dropped() {
    static DROPS: AtomicU32 = AtomicU32::new(0);
    struct Nothing;
    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Ordering::Relaxed);
        }
    }
    let ring = SpscRing::<Nothing, 2>::starting_at(u32::MAX);
    assert_eq!([(); 3].map(|()| ring.push(Nothing).is_ok()), [true, true, false]);
    assert_eq!(DROPS.load(Ordering::Relaxed), 1);
    drop(ring);
    assert_eq!(DROPS.load(Ordering::Relaxed), 3);
}

#[test]
fn the_largest_ring_fills_and_wraps() {
    const LARGEST: usize = 1 << 31;
    let mut memory = Memory::new(SpscRingView::<()>::layout(LARGEST).unwrap());
    let ring = SpscRingView::<()>::init(memory.exact(), LARGEST).unwrap();
    for lap in 1..=3 {
        assert_eq!(ring.push_slice(&[(); LARGEST + 1]), LARGEST);
        assert_eq!((ring.len(), ring.dropped()), (LARGEST, lap));
        assert_eq!(ring.consumer().unwrap().pop_slice(&mut [(); LARGEST + 1]), LARGEST);
    }
}

#[test]
fn over_aligned_items_keep_their_alignment() {
    let layout = SpscRingView::<PageAligned>::layout(2).unwrap();
    assert_eq!(layout, std::alloc::Layout::new::<SpscRing<PageAligned, 2>>());
    assert_eq!(layout.align(), 4096);
    let mut memory = Memory::new(layout);
    let ring = SpscRingView::init(memory.exact(), 2).unwrap();
    assert_eq!(ring.push_slice(&[PageAligned(1), PageAligned(2)]), 2);
    let mut consumer = ring.consumer().unwrap();
    assert_eq!([consumer.pop(), consumer.pop()], [1, 2].map(|byte| Some(PageAligned(byte))));
}

#[test]
fn unfit_memory_is_refused() {
    let mut memory = Memory::new(SpscRingView::<u64>::layout(4).unwrap());
    let init = |memory: &mut _, capacity| SpscRingView::<u64>::init(memory, capacity).err();
    assert_eq!(init(memory.short(), 4), Some(MemoryError::TooSmall));
    assert_eq!(init(memory.misaligned(), 4), Some(MemoryError::Misaligned));
    for capacity in [0, 3, 1 << (usize::BITS - 1)] {
        assert_eq!(init(memory.exact(), capacity), Some(MemoryError::BadCapacity));
    }
}

#[test]
fn sixty_four_megabytes_are_built_in_place() {
    static INLINE: SpscRing<u64, { 8 << 20 }> = SpscRing::new();
    common::on_small_stack(|| {
        let mut memory = Memory::new(SpscRingView::<u64>::layout(8 << 20).unwrap());
        for ring in [&*INLINE, SpscRingView::init(memory.exact(), 8 << 20).unwrap()] {
            ring.push(7).unwrap();
            assert_eq!(ring.consumer().unwrap().pop(), Some(7));
        }
    });
}

#[test]
fn racing_producers_account_for_every_item() {
    const EACH: u64 = 50_000;
    let ring = SpscRing::<(usize, u64), 64>::starting_at(u32::MAX - 100);
    let (mut consumer, mut next, mut delivered) = (ring.consumer().unwrap(), [0; 3], 0);
    thread::scope(|scope| {
        let ring = &ring;
        let threads = [0, 1, 2].map(|thread| {
            scope.spawn(move || (0..EACH).for_each(|number| _ = ring.push((thread, number))))
        });
        while !threads.iter().all(|thread| thread.is_finished()) || !consumer.is_empty() {
            if let Some((thread, number)) = consumer.pop() {
                assert!(number >= next[thread], "out of order");
                (next[thread], delivered) = (number + 1, delivered + 1);
            }
        }
    });
    assert_eq!(delivered + consumer.clear() as u64 + ring.dropped(), 3 * EACH);
}

#[test]
fn a_panic_in_a_chunks_commit_drops_nothing_twice() {
    let drops = Drops::<4>::new();
    let ring = SpscRing::<_, 4>::starting_at(3);
    assert_eq!(
        ring.producer().unwrap().write_chunk_uninit(9).commit_from(drops.items_with_panic(1)),
        4
    );
    let mut consumer = ring.consumer().unwrap();
    assert!(common::panics(|| consumer.read_chunk(3).commit(3)));
    assert_eq!((consumer.len(), drops.counts()), (2, [1, 1, 0, 0]));
    consumer.read_chunk(2).commit(1);
    drop(consumer);
    drop(ring);
    assert_eq!(drops.counts(), [1; 4]);
}

#[test]
fn an_iterator_that_goes_on_after_its_end_leaves_no_gap_in_a_chunk() {
    let ring = SpscRing::<u8, 4>::starting_at(2);
    let mut answers = [Some(1), None, Some(2), Some(3)].into_iter();
    let items = std::iter::from_fn(|| answers.next().flatten());
    assert_eq!(ring.producer().unwrap().write_chunk_uninit(4).commit_from(items), 1);
    assert_eq!(ring.consumer().unwrap().read_chunk(4).as_slices(), (&[1][..], &[][..]));
}
