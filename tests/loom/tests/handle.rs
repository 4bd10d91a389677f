//! The handle counter, and a registry slot's whole life under look-ups.
#![cfg(loom)]

mod common;

use std::{
    rc::Rc,
    sync::atomic::{AtomicUsize, Ordering},
};

use common::spawn;
use loom::cell::UnsafeCell;
use sigring_core::handle::{Handle, HandleCounter, Registry};
use sigring_loom::explore;

/// Its `Drop` is a write, so loom reports a read that is not ordered before it. The count of drops
/// is hidden from loom, so that it orders nothing.
struct Object(UnsafeCell<u32>, Rc<AtomicUsize>);

impl Drop for Object {
    fn drop(&mut self) {
        self.0.with_mut(|_| self.1.fetch_add(1, Ordering::Relaxed));
    }
}

#[derive(Default)]
struct Objects<const N: usize> {
    registry: Registry<Object, N>,
    drops: Rc<AtomicUsize>,
}

type World = Objects<1>;

impl<const N: usize> Objects<N> {
    fn insert(&self, value: u32) -> Option<Handle> {
        self.registry.insert(Object(UnsafeCell::new(value), Rc::clone(&self.drops))).ok()
    }

    fn read(&self, handle: Handle) -> Option<u32> {
        // SAFETY: loom checks this read.
        Some(self.registry.pin(handle).ok()?.0.with(|value| unsafe { *value }))
    }

    fn drops(&self) -> usize {
        self.drops.load(Ordering::Relaxed)
    }
}

/// A full registry whose sets have two levels, and the handles of the slots under its second leaf.
fn two_levels() -> (Rc<Objects<20>>, [Handle; 4]) {
    let world = Rc::new(Objects::default());
    let handles: Vec<_> = (0..20).map(|value| world.insert(value).unwrap()).collect();
    (world, *handles.last_chunk().unwrap())
}

const FIRST: Handle = Handle::new(1).unwrap();

#[test]
fn the_last_handles_go_to_one_caller_each() {
    explore(4, || {
        let counter = Rc::new(HandleCounter::with_handles_left(2));
        let taking = [(); 2].map(|()| spawn(&counter, |counter| [counter.next(), counter.next()]));
        let taken: Vec<_> = taking.into_iter().flat_map(|t| t.join().unwrap()).flatten().collect();
        assert!(taken.len() == 2 && taken[0] != taken[1]);
        assert_eq!(counter.dropped(), 2);
    });
}

#[test]
fn a_look_up_that_races_an_insert_sees_it_whole() {
    explore(3, || {
        let world = Rc::new(World::default());
        let inserting = spawn(&world, |world| world.insert(7));
        let reading = spawn(&world, |world| [world.read(FIRST), world.read(FIRST)]);
        assert!(matches!(reading.join().unwrap(), [None, None] | [None | Some(7), Some(7)]));
        assert_eq!(inserting.join().unwrap(), Some(FIRST));
    });
}

#[test]
fn an_object_outlives_its_pins_and_a_stale_handle_misses_the_next() {
    explore(10, || {
        let world = Rc::new(World::default());
        world.insert(1);
        let reading = spawn(&world, |world| [world.read(FIRST), world.read(FIRST)]);
        let replacing = spawn(&world, |world| {
            assert!(world.registry.remove(FIRST));
            (world.registry.collect() == 1).then(|| world.insert(2).unwrap())
        });
        assert!(matches!(reading.join().unwrap(), [None, None] | [Some(1), None | Some(1)]));
        match replacing.join().unwrap() {
            Some(second) => assert_eq!(world.read(second), Some(2)),
            None => assert_eq!(world.registry.collect(), 1),
        }
        assert_eq!(world.drops(), 1);
    });
}

#[test]
fn a_slot_retires_after_its_last_generation_so_no_stale_handle_finds_another_object() {
    explore(10, || {
        let world =
            Rc::new(World { registry: Registry::with_generations_left(1), drops: Rc::default() });
        let last = world.insert(1).unwrap();
        let reading = spawn(&world, move |world| [world.read(last), world.read(FIRST)]);
        let replacing = spawn(&world, move |world| {
            assert!(world.registry.remove(last));
            world.registry.collect();
            world.insert(2)
        });
        assert!(matches!(reading.join().unwrap(), [None | Some(1), None]));
        assert_eq!(replacing.join().unwrap(), None);
        world.registry.collect();
        assert_eq!(world.insert(3), None);
    });
}

/// There is one hazard slot under loom. So either the second reader counts its pin in the slot, or the
/// hazard slot passes from one reader to the other.
#[test]
fn an_object_outlives_the_pins_of_two_readers() {
    explore(100, || {
        let world = Rc::new(World::default());
        world.insert(1);
        let reading = [(); 2].map(|()| spawn(&world, |world| world.read(FIRST)));
        let clearing = spawn(&world, |world| {
            assert!(world.registry.remove(FIRST));
            world.registry.collect()
        });
        assert!(reading.into_iter().all(|t| matches!(t.join().unwrap(), None | Some(1))));
        assert_eq!((clearing.join().unwrap() + world.registry.collect(), world.drops()), (1, 1));
    });
}

#[test]
fn a_counted_look_up_that_races_an_insert_sees_it_whole() {
    explore(3, || {
        let world =
            Rc::new(World { registry: Registry::without_hazard_slots(), drops: Rc::default() });
        let inserting = spawn(&world, |world| world.insert(7));
        let reading = spawn(&world, |world| world.read(FIRST));
        assert!(matches!(reading.join().unwrap(), None | Some(7)));
        assert_eq!(inserting.join().unwrap(), Some(FIRST));
    });
}

#[test]
fn one_of_two_removes_and_collects_wins() {
    explore(10, || {
        let world = Rc::new(World::default());
        world.insert(1);
        let job = |world: &World| (world.registry.remove(FIRST), world.registry.collect());
        let [a, b] = [(); 2].map(|()| spawn(&world, job)).map(|t| t.join().unwrap());
        assert_ne!(a.0, b.0);
        assert_eq!((a.1 + b.1 + world.registry.collect(), world.drops()), (1, 1));
    });
}

#[test]
fn two_removes_at_once_lose_no_slot() {
    explore(4, || {
        let registry = Rc::new(Registry::<u32, 2>::new());
        let handles = [1, 2].map(|value| registry.insert(value).unwrap());
        let removing = handles.map(|it| spawn(&registry, move |registry| registry.remove(it)));
        assert!(removing.into_iter().all(|thread| thread.join().unwrap()));
        assert_eq!(registry.collect(), 2);
        let handles = [3, 4].map(|value| registry.insert(value).unwrap());
        assert_eq!(handles.map(|it| *registry.pin(it).unwrap()), [3, 4]);
    });
}

#[test]
fn a_slot_passes_from_an_insert_to_a_collect_to_an_insert() {
    explore(20, || {
        let world = Rc::new(World::default());
        let inserting = [1, 2].map(|value| spawn(&world, move |world| world.insert(value)));
        let clearing =
            spawn(&world, |world| (world.registry.remove(FIRST), world.registry.collect()));
        let [a, b] = inserting.map(|thread| thread.join().unwrap());
        let (_, collected) = clearing.join().unwrap();
        assert_ne!(a, b);
        assert_eq!(world.drops(), collected + world.registry.dropped() as usize);
    });
}

#[test]
fn a_late_remove_spares_the_next_object() {
    explore(10, || {
        let world = Rc::new(World::default());
        world.insert(1);
        let late = spawn(&world, |world| world.registry.remove(FIRST));
        let replacing = spawn(&world, |world| {
            world.registry.remove(FIRST);
            world.registry.collect();
            world.insert(2)
        });
        late.join().unwrap();
        let second = replacing.join().unwrap();
        assert!(second.is_none_or(|second| world.read(second) == Some(2)));
    });
}

/// A hazard slot that is written just before the removal must stop a collect that began before both.
#[test]
fn an_object_outlives_its_pin_when_the_collector_is_not_the_remover() {
    explore(10, || {
        let world = Rc::new(World::default());
        world.insert(1);
        let collecting = spawn(&world, |world| world.registry.collect());
        let removing = spawn(&world, |world| {
            let pinned = world.registry.pin(FIRST).unwrap();
            assert!(world.registry.remove(FIRST));
            // SAFETY: loom checks this read.
            pinned.0.with(|value| unsafe { *value })
        });
        assert_eq!(removing.join().unwrap(), 1);
        assert_eq!((collecting.join().unwrap() + world.registry.collect(), world.drops()), (1, 1));
    });
}

#[test]
fn slots_pass_through_the_trees_from_a_remove_to_a_collect_to_an_insert() {
    explore(100, || {
        let (world, [a, b, ..]) = two_levels();
        assert!(world.registry.remove(a));
        let removing =
            spawn(&world, move |world| world.read(b).filter(|_| world.registry.remove(b)));
        let collecting = spawn(&world, |world| world.registry.collect());
        let inserting = spawn(&world, |world| [20, 21].map(|value| world.insert(value)));
        assert_eq!(removing.join().unwrap(), Some(17));
        let inserted = inserting.join().unwrap().iter().flatten().count();
        assert_eq!(collecting.join().unwrap() + world.registry.collect(), 2);
        assert_eq!(inserted + (0..3).filter_map(|value| world.insert(value)).count(), 2);
    });
}

/// An insert that takes a leaf's last slot clears the bit above it. If that hid the slots that came
/// meanwhile, for however short a time, an insert that is abandoned there would hide them for good.
#[test]
fn an_insert_that_empties_a_leaf_never_hides_the_slots_freed_meanwhile() {
    explore(100, || {
        let (world, [a, b, c, d]) = two_levels();
        assert!(world.registry.remove(a) && world.registry.remove(b));
        world.registry.collect();
        world.insert(20);
        assert!(world.registry.remove(c) && world.registry.remove(d));

        let emptying = spawn(&world, |world| world.insert(21));
        let freeing = spawn(&world, |world| {
            assert_eq!(world.registry.collect(), 2);
            [22, 23].map(|value| world.insert(value).expect("a free slot was hidden"))
        });
        assert!(!freeing.join().unwrap().contains(&emptying.join().unwrap().unwrap()));
    });
}
