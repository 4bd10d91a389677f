//! The SPSC ring. Loom sees each use of a slot as a write, so any missing ordering is a race.
#![cfg(loom)]

mod common;

use std::rc::Rc;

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
