//! Loom models of the typed ring for many producers.
#![cfg(loom)]

mod common;

use std::{iter, rc::Rc};

use common::spawn;
use sigring_core::ring::mpsc::MpscRing;
use sigring_loom::explore_within;

/// Two items to a lane.
type Ring<const LANES: usize> = MpscRing<u8, LANES, 64>;

/// What comes out of `pops` tries while `write` runs, and then the rest.
fn received<const LANES: usize>(pops: usize, write: fn(&Ring<LANES>)) -> Vec<u8> {
    let ring = Rc::new(Ring::<LANES>::starting_at(usize::MAX - 3));
    let writer = spawn(&ring, write);
    let reader = spawn(&ring, move |ring| {
        let mut consumer = ring.consumer().unwrap();
        Vec::from_iter((0..pops).filter_map(|_| consumer.pop()))
    });
    let ((), mut seen) = (writer.join().unwrap(), reader.join().unwrap());
    let mut consumer = ring.consumer().unwrap();
    seen.extend(iter::from_fn(|| consumer.pop()));
    seen
}

#[test]
fn an_item_in_a_later_lane_waits_for_one_in_a_lane_that_looked_empty() {
    explore_within(2, 20, || {
        let seen = received::<2>(1, |ring| {
            let mut producer = ring.producer().unwrap();
            ring.push(1).unwrap();
            producer.push(2).unwrap();
            ring.push(3).unwrap();
        });
        assert_eq!(seen, [1, 2, 3]);
    });
}

#[test]
fn a_lone_writer_keeps_its_order_when_a_lane_fills() {
    explore_within(2, 20, || {
        let seen = received::<2>(2, |ring| (1..=4).for_each(|item| ring.push(item).unwrap()));
        assert_eq!(seen, [1, 2, 3, 4]);
    });
}

#[test]
fn a_chain_through_three_lanes_keeps_its_order() {
    explore_within(1, 20, || {
        let seen = received::<3>(1, |ring| {
            let [mut last, mut middle] = [(); 2].map(|()| ring.producer().unwrap());
            ring.push(1).unwrap();
            middle.push(2).unwrap();
            drop(middle);
            last.push(3).unwrap();
        });
        assert_eq!(seen, [1, 2, 3]);
    });
}

#[test]
fn two_writers_each_keep_their_order() {
    explore_within(2, 20, || {
        let ring = Rc::new(Ring::<2>::new());
        let write = |first: u8| {
            move |ring: &Ring<2>| {
                Vec::from_iter((first..first + 2).filter(|&n| ring.push(n).is_ok()))
            }
        };
        let writers = [spawn(&ring, write(0)), spawn(&ring, write(10))];
        let accepted = writers.map(|writer| writer.join().unwrap());
        let mut consumer = ring.consumer().unwrap();
        let (low, high): (Vec<_>, Vec<_>) = iter::from_fn(|| consumer.pop()).partition(|&n| n < 10);
        assert_eq!((low.len() + high.len()) as u64 + ring.dropped(), 4);
        assert_eq!([low, high], accepted);
    });
}
