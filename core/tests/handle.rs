//! The handle counter, and the registry against a `HashMap`.
#![cfg(not(loom))]

mod common;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem, ptr,
    rc::Rc,
    thread,
};

use common::{Drops, Memory, PageAligned};
use proptest::{prelude::*, sample::Index};
use sigring_core::{
    MemoryError,
    handle::{
        Exhausted, Handle, HandleCounter, InsertError, PinError, Pinned, Registry, RegistryView,
    },
};
use static_assertions::assert_impl_all;

assert_impl_all!(Registry<String, 1>: Send, Sync);
assert_impl_all!(Pinned<'static, String>: Send, Sync);

#[derive(Clone, Debug)]
enum Step {
    Insert,
    Pin(Index),
    Unpin(Index),
    Remove(Index),
    Collect,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        Just(Step::Insert),
        any::<Index>().prop_map(Step::Pin),
        any::<Index>().prop_map(Step::Unpin),
        any::<Index>().prop_map(Step::Remove),
        Just(Step::Collect),
    ];
    prop::collection::vec(step, 0..120)
}

/// Each object is a clone of an `Rc` that the model keeps, whose count shows if it was dropped.
fn follow_model(registry: &RegistryView<Rc<usize>>, steps: &[Step]) {
    let (mut live, mut removed) = (HashMap::new(), HashMap::new());
    let (mut given, mut pins, mut refused) = (Vec::new(), Vec::new(), 0);
    for (number, step) in steps.iter().enumerate() {
        match step {
            Step::Insert => {
                let (object, room) =
                    (Rc::new(number), registry.capacity() - live.len() - removed.len());
                match registry.insert(Rc::clone(&object)) {
                    Ok(handle) => {
                        assert!(room > 0 && !given.contains(&handle));
                        given.push(handle);
                        live.insert(handle, object);
                    }
                    Err(InsertError(back)) => {
                        assert_eq!((room, back), (0, object));
                        refused += 1;
                    }
                }
            }
            Step::Pin(which) if !given.is_empty() => {
                let handle = *which.get(&given);
                let pinned = registry.pin(handle);
                assert_eq!(pinned.as_deref(), live.get(&handle).ok_or(&PinError::NotFound));
                pins.extend(pinned.map(|pinned| (handle, pinned)));
            }
            Step::Unpin(which) if !pins.is_empty() => {
                drop(pins.swap_remove(which.index(pins.len())))
            }
            Step::Remove(which) if !given.is_empty() => {
                let entry = live.remove_entry(which.get(&given));
                assert_eq!(registry.remove(*which.get(&given)), entry.is_some());
                removed.extend(entry);
            }
            Step::Collect => {
                let unpinned = |handle: &Handle, _: &mut _| pins.iter().all(|pin| pin.0 != *handle);
                let gone: Vec<_> = removed.extract_if(unpinned).collect();
                assert_eq!(registry.collect(), gone.len());
                assert!(gone.iter().all(|(_, object)| Rc::strong_count(object) == 1));
            }
            _ => {}
        }
        assert!(live.values().chain(removed.values()).all(|object| Rc::strong_count(object) == 2));
        assert_eq!((registry.len(), registry.dropped()), (live.len(), refused));
    }
}

proptest! {
    #![proptest_config(common::seeded(500))]

    #[test]
    fn follows_a_map(steps in steps(), capacity in 1..8usize) {
        follow_model(&Registry::<_, 3>::new(), &steps);
        let mut memory = Memory::new(RegistryView::<Rc<usize>>::layout(capacity).unwrap());
        let registry = RegistryView::init(memory.exact(), capacity).unwrap();
        follow_model(registry, &steps);
        // SAFETY: the view is not used again.
        unsafe { ptr::drop_in_place(registry) };
    }
}

proptest! {
    #![proptest_config(common::seeded(12))]

    /// The sets of free and removed slots gain a level past 16, 256 and 4,096.
    #[test]
    fn exactly_the_freed_slots_come_back_at_any_size(
        rounds in prop::collection::vec(prop::collection::vec(any::<Index>(), 0..80), 1..6),
    ) {
        for capacity in [1, 2, 16, 17, 33, 256, 257, 4096, 4097, 5000] {
            let mut memory = Memory::new(RegistryView::<usize>::layout(capacity).unwrap());
            let registry = RegistryView::init(memory.exact(), capacity).unwrap();
            let mut live: Vec<_> = (0..capacity).map(|n| registry.insert(n).unwrap()).collect();
            for round in &rounds {
                let chosen = round.iter().map(|which| which.index(capacity));
                let chosen: BTreeSet<_> = chosen.chain([capacity - 1]).collect();
                let pinned = registry.pin(live[capacity - 1]).unwrap();
                assert!(chosen.iter().all(|&n| registry.remove(live[n])));
                assert_eq!(registry.collect(), chosen.len() - 1);
                drop(pinned);
                assert_eq!((registry.collect(), registry.collect()), (1, 0));
                for &n in &chosen {
                    let stale = mem::replace(&mut live[n], registry.insert(n).unwrap());
                    assert!(registry.pin(stale).is_err());
                }
                assert!(registry.insert(0).is_err());
            }
            assert!(live.iter().enumerate().all(|(n, &handle)| *registry.pin(handle).unwrap() == n));
        }
    }
}

#[test]
fn threads_share_out_the_handles_from_one() {
    let counter = HandleCounter::new();
    let take = || (0..10_000).map(|_| counter.next().unwrap().get()).collect::<Vec<_>>();
    let taken =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(take)).map(|t| t.join().unwrap()));
    assert_eq!(HashSet::<u64>::from_iter(taken.concat()), (1..=40_000).collect());
}

#[test]
fn a_counter_ends_instead_of_wrapping() {
    let counter = HandleCounter::with_handles_left(1);
    assert_eq!(counter.next().unwrap().get(), isize::MAX as u64);
    assert_eq!([(); 3].map(|()| counter.next()), [Err(Exhausted); 3]);
    assert_eq!(counter.dropped(), 3);
}

#[test]
fn forged_handles_find_and_harm_nothing() {
    let registry = Registry::<u8, 2>::new();
    let handle = registry.insert(7).unwrap();
    assert_eq!((handle.get(), Handle::new(0)), (1, None));
    for forged in (0..64).map(|bit| 1 ^ 1 << bit).chain([2, u64::MAX]).filter_map(Handle::new) {
        assert_eq!(registry.pin(forged).err(), Some(PinError::NotFound), "{forged}");
        assert!(!registry.remove(forged));
    }
    assert_eq!(*registry.pin(handle).unwrap(), 7);
    assert_eq!(registry.insert(8).unwrap().get(), 2);
}

#[test]
fn a_slot_retires_after_its_last_generation() {
    let registry = Registry::<u8, 2>::with_generations_left(2);
    let mut given = HashSet::new();
    for value in 0..4 {
        let handle = registry.insert(value).unwrap();
        assert!(given.iter().all(|&stale| registry.pin(stale).is_err()));
        assert_eq!(*registry.pin(handle).unwrap(), value);
        assert!(given.insert(handle) && registry.remove(handle));
        assert_eq!(registry.collect(), 1);
    }
    assert_eq!(registry.insert(4), Err(InsertError(4)));
}

#[test]
fn slots_outlast_a_generation_of_any_narrower_width() {
    let registry = Registry::<u32, 4>::new();
    let first = registry.insert(0).unwrap();
    let mut latest = first;
    for value in 1..5 << 16 {
        assert!(registry.remove(latest) && registry.collect() == 1);
        latest = registry.insert(value).unwrap();
        assert!(registry.pin(first).is_err());
    }

    // Only the whole of a late generation finds its object.
    let registry = Registry::<u32, 4>::with_generations_left(1);
    let last = registry.insert(7).unwrap();
    assert_eq!(last.get() >> 2, (1 << 62) - 2);
    for earlier in (2..64).filter_map(|bit| Handle::new(last.get() ^ 1 << bit)) {
        assert!(registry.pin(earlier).is_err() && !registry.remove(earlier));
    }
    assert_eq!(*registry.pin(last).unwrap(), 7);
}

#[test]
fn forgotten_pins_stop_at_the_limit_and_cost_one_slot() {
    let drops = Drops::<2>::new();
    let mut registry = Registry::<_, 2>::without_hazard_slots();
    let handle = registry.insert(drops.item(0)).unwrap();
    registry.forget_pins(handle, RegistryView::<u8>::MAX_PINS - 1);
    let last = registry.pin(handle).unwrap();
    assert_eq!(registry.pin(handle).err(), Some(PinError::TooManyPins));
    drop(last);
    mem::forget(registry.pin(handle).unwrap());

    assert!(registry.remove(handle));
    assert_eq!((registry.collect(), drops.counts()), (0, [0, 0]));
    registry.insert(drops.item(1)).unwrap();
    drop(registry);
    assert_eq!(drops.counts(), [1, 1]);
}

#[test]
fn each_of_many_pins_from_many_threads_keeps_only_its_own_object() {
    let registry = Registry::<usize, 128>::new();
    let handles: Vec<_> = (0..128).map(|value| registry.insert(value).unwrap()).collect();
    let pins: Vec<_> = thread::scope(|scope| {
        let pin_two = |pair: &[Handle]| [0, 1].map(|place| registry.pin(pair[place]).unwrap());
        let threads: Vec<_> =
            handles.chunks(2).map(|pair| scope.spawn(move || pin_two(pair))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(handles.iter().all(|&handle| registry.remove(handle)));
    assert_eq!(registry.collect(), 0);
    for (value, pin) in pins.into_iter().enumerate() {
        assert_eq!(*pin, value);
        drop(pin);
        assert_eq!(registry.collect(), 1);
    }
}

#[test]
fn a_panic_in_collect_drops_nothing_twice_and_loses_no_slot() {
    let drops = Drops::<3>::new();
    let registry = Registry::<_, 3>::new();
    for item in drops.items_with_panic(1) {
        assert!(registry.remove(registry.insert(item).unwrap()));
    }
    assert!(common::panics(|| _ = registry.collect()));
    assert_eq!((registry.collect(), drops.counts()), (1, [1; 3]));

    drops.items_with_panic(0).for_each(|item| _ = registry.insert(item).unwrap());
    assert!(common::panics(|| drop(registry)));
    assert_eq!(drops.counts(), [2; 3]);
}

#[test]
fn zero_sized_and_over_aligned_objects_work() {
    let units = Registry::<(), 1>::new();
    assert!(units.pin(units.insert(()).unwrap()).is_ok() && units.insert(()).is_err());

    let mut memory = Memory::new(RegistryView::<PageAligned>::layout(2).unwrap());
    let pages = RegistryView::init(memory.exact(), 2).unwrap();
    for value in [PageAligned(1), PageAligned(2)] {
        let pinned = pages.pin(pages.insert(value).unwrap()).unwrap();
        assert_eq!((*pinned, ptr::from_ref(&*pinned).addr() % 4096), (value, 0));
    }
}

#[test]
fn unfit_memory_is_refused() {
    let mut memory = Memory::new(RegistryView::<u64>::layout(3).unwrap());
    let init = |memory: &mut _, capacity| RegistryView::<u64>::init(memory, capacity).err();
    assert_eq!(init(memory.short(), 3), Some(MemoryError::TooSmall));
    assert_eq!(init(memory.misaligned(), 3), Some(MemoryError::Misaligned));
    for capacity in [0, (1 << 31) + 1, usize::MAX] {
        assert_eq!(init(memory.exact(), capacity), Some(MemoryError::BadCapacity));
    }
}

#[test]
fn sixty_four_megabytes_are_built_in_place() {
    type Object = [u8; 48];
    static INLINE: Registry<Object, { 1 << 20 }> = Registry::new();
    common::on_small_stack(|| {
        let mut memory = Memory::new(RegistryView::<Object>::layout(1 << 20).unwrap());
        for registry in [&*INLINE, RegistryView::init(memory.exact(), 1 << 20).unwrap()] {
            assert_eq!(*registry.pin(registry.insert([7; 48]).unwrap()).unwrap(), [7; 48]);
        }
    });
}

#[test]
fn churning_threads_only_ever_see_their_own_objects() {
    let registry = Registry::<Box<(u32, u32)>, 3>::new();
    let churn = |thread| {
        let (mut inserted, mut collected, mut stale) = (0, 0, None);
        for round in 0..20_000 {
            assert!(stale.is_none_or(|stale| registry.pin(stale).is_err()));
            if let Ok(handle) = registry.insert(Box::new((thread, round))) {
                let pinned = registry.pin(handle).unwrap();
                assert!(registry.remove(handle));
                assert_eq!(**pinned, (thread, round));
                (inserted, stale) = (inserted + 1, Some(handle));
            }
            collected += registry.collect();
        }
        (inserted, collected)
    };
    let totals = thread::scope(|scope| {
        [0, 1, 2, 3].map(|thread| scope.spawn(move || churn(thread))).map(|t| t.join().unwrap())
    });
    let (inserted, collected) = totals.iter().fold((0, 0), |sum, t| (sum.0 + t.0, sum.1 + t.1));
    assert_eq!(inserted, collected + registry.collect());
    assert_eq!(inserted as u64 + registry.dropped(), 80_000);
}

#[test]
fn threads_that_race_through_the_trees_lose_no_slot() {
    let registry = Registry::<usize, 300>::new();
    let churn = |thread| {
        for _ in 0..300 {
            let handles: Vec<_> = (0..70).filter_map(|_| registry.insert(thread).ok()).collect();
            for handle in handles {
                assert!(*registry.pin(handle).unwrap() == thread && registry.remove(handle));
            }
            registry.collect();
        }
    };
    thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || churn(thread))));
    registry.collect();
    assert_eq!((0..400).filter(|&value| registry.insert(value).is_ok()).count(), 300);
}
