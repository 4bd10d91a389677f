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
struct World {
    registry: Registry<Object, 1>,
    drops: Rc<AtomicUsize>,
}

impl World {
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

/// There is one note under loom. So either the second reader counts its pin in the slot, or the
/// note passes from one reader to the other.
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
        let world = Rc::new(World { registry: Registry::without_notes(), drops: Rc::default() });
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
