//! The SPSC ring. Loom sees each use of a slot as a write, so any missing ordering is a race.
#![cfg(loom)]

mod common;

use std::{cell::Cell, rc::Rc};

use common::spawn;
use sigring_core::ring::spsc::SpscRing;
use sigring_loom::explore;

fn drain<const N: usize>(ring: &SpscRing<u32, N>) -> Vec<u32> {
    let mut consumer = ring.consumer().unwrap();
    std::iter::from_fn(|| consumer.pop()).collect()
}

#[test]
fn single_items_arrive_in_order_through_reused_slots() {
    explore(20, || {
        let ring = Rc::new(SpscRing::<u32, 2>::starting_at(u32::MAX - 1));
        let pushing = spawn(&ring, |ring| {
            let mut producer = ring.producer().unwrap();
            (0..4).filter(|&item| producer.push(item).is_ok()).collect::<Vec<_>>()
        });
        let popping = spawn(&ring, |ring| {
            let mut consumer = ring.consumer().unwrap();
            (0..3).filter_map(|_| consumer.pop()).collect::<Vec<_>>()
        });
        let (pushed, popped) = (pushing.join().unwrap(), popping.join().unwrap());
        assert_eq!(pushed.len() as u64 + ring.dropped(), 4);
        assert_eq!([popped, drain(&ring)].concat(), pushed);
    });
}

#[test]
fn slices_arrive_in_order_around_the_end() {
    explore(10, || {
        let ring = Rc::new(SpscRing::<u32, 4>::starting_at(u32::MAX - 1));
        let pushing = spawn(&ring, |ring| {
            let mut producer = ring.producer().unwrap();
            let push = |items: [u32; 3]| items[..producer.push_slice(&items)].to_vec();
            [[0, 1, 2], [3, 4, 5], [6, 7, 8]].map(push).concat()
        });
        let popping = spawn(&ring, |ring| {
            let mut consumer = ring.consumer().unwrap();
            let pop = |mut buffer: [u32; 3]| {
                let len = consumer.pop_slice(&mut buffer);
                buffer[..len].to_vec()
            };
            [[0; 3]; 2].map(pop).concat()
        });
        let (pushed, popped) = (pushing.join().unwrap(), popping.join().unwrap());
        assert_eq!(pushed.len() as u64 + ring.dropped(), 9);
        assert_eq!([popped, drain(&ring)].concat(), pushed);
    });
}

#[test]
fn the_producers_end_passes_between_threads() {
    explore(4, || {
        let ring = Rc::new(SpscRing::<u32, 2>::new());
        let push =
            |item| move |ring: &SpscRing<u32, 2>| ring.push(item).map_or(vec![], |()| vec![item]);
        let pushed =
            [1, 2].map(|item| spawn(&ring, push(item))).map(|t| t.join().unwrap()).concat();
        let mut popped = drain(&ring);
        popped.sort_unstable();
        assert_eq!(pushed.len() as u64 + ring.dropped(), 2);
        assert_eq!(popped, pushed);
    });
}

#[test]
fn the_consumers_end_passes_between_threads() {
    explore(4, || {
        let ring = Rc::new(SpscRing::<u32, 2>::new());
        ring.push_slice(&[1, 2]);
        let pop = |ring: &SpscRing<u32, 2>| {
            Vec::from_iter(ring.consumer().ok().and_then(|mut c| c.pop()))
        };
        let mut popped = [(); 2].map(|()| spawn(&ring, pop)).map(|t| t.join().unwrap()).concat();
        popped.sort_unstable();
        assert_eq!([popped, drain(&ring)].concat(), [1, 2]);
    });
}

#[test]
fn chunks_arrive_in_order_around_the_end() {
    explore(10, || {
        let ring = Rc::new(SpscRing::<u32, 4>::starting_at(u32::MAX - 1));
        let pushing = spawn(&ring, |ring| {
            let (mut producer, mut items) = (ring.producer().unwrap(), 0..);
            (0..3).for_each(|_| _ = producer.write_chunk_uninit(3).commit_from(&mut items));
            items.start
        });
        let popping = spawn(&ring, |ring| {
            let mut consumer = ring.consumer().unwrap();
            let pop = |most| {
                let peeked = consumer.peek().copied();
                let chunk = consumer.read_chunk(most);
                let items = <[_; 2]>::from(chunk.as_slices()).concat();
                assert!(peeked.is_none_or(|peeked| peeked == items[0]));
                chunk.commit(most);
                items
            };
            [3, 3].map(pop).concat()
        });
        let (pushed, popped) = (pushing.join().unwrap(), popping.join().unwrap());
        assert_eq!([popped, drain(&ring)].concat(), Vec::from_iter(0..pushed));
    });
}

/// The owner's word that it is done orders nothing, so the claim has to.
#[test]
fn an_end_is_taken_over_from_an_owner_that_let_go() {
    explore(1, || {
        let shared = Rc::new((SpscRing::<u32, 2>::new(), Cell::new(false)));
        let first = spawn(&shared, |(ring, is_done)| is_done.set(ring.push(1).is_ok()));
        let second = spawn(&shared, |(ring, is_done)| {
            // SAFETY: the only other producer has returned.
            is_done.get().then(|| unsafe { ring.take_over_producer() }.push(2).unwrap())
        });
        let pushed = second.join().unwrap().map_or(1, |()| 2);
        first.join().unwrap();
        assert_eq!(drain(&shared.0), [1, 2][..pushed]);
    });
}

#[test]
fn two_slices_that_are_refused_at_once_are_both_counted() {
    explore(4, || {
        let ring = Rc::new(SpscRing::<u32, 4>::new());
        let _producer = ring.producer().unwrap();
        let pushing = [(); 2].map(|()| spawn(&ring, |ring| ring.push_slice(&[1, 2, 3])));
        assert_eq!(pushing.map(|thread| thread.join().unwrap()), [0, 0]);
        assert_eq!((ring.dropped(), ring.refused_claims()), (6, 2));
    });
}
