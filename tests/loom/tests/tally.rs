//! The tally: racing claims, twins, and reads beside writers.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::tally::{Entry, Tally, TallyView};
use sigring_loom::explore;

fn counts(tally: &TallyView) -> Vec<(u64, u64)> {
    let mut buffer = [Entry::default(); 2];
    tally.read(1, &mut buffer).unwrap().iter().map(|entry| (entry.address, entry.count)).collect()
}

#[test]
fn twins_add_up_to_one_key() {
    explore(10, || {
        let tally = Rc::new(Tally::<2>::new());
        let add = |weight| {
            spawn(&tally, move |tally| tally.add_weighted(1, 8, weight) && tally.add(1, 8))
        };
        assert_eq!([10, 100].map(add).map(|t| t.join().unwrap()), [true; 2]);
        assert_eq!(counts(&tally), [(8, 112)]);
    });
}

#[test]
fn keys_that_race_for_the_last_slot_are_counted_or_dropped() {
    explore(4, || {
        let tally = Rc::new(Tally::<1>::new());
        let add = |address| spawn(&tally, move |tally| tally.add_weighted(1, address, address));
        let (kept, lost) = match [3, 5].map(add).map(|t| t.join().unwrap()) {
            [true, false] => (3, 5),
            [false, true] => (5, 3),
            other => panic!("one slot took {other:?}"),
        };
        assert_eq!((counts(&tally), tally.dropped()), (vec![(kept, kept)], lost));
    });
}

#[test]
fn a_reader_sees_whole_keys() {
    explore(20, || {
        let tally = Rc::new(Tally::<2>::new());
        let adding =
            [3, 5].map(|at| spawn(&tally, move |tally| assert!(tally.add_weighted(1, at, at))));
        let reading = spawn(&tally, |tally| [counts(tally), counts(tally)].concat());
        assert!(reading.join().unwrap().iter().all(|seen| [(3, 3), (5, 5)].contains(seen)));
        adding.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(counts(&tally), [(3, 3), (5, 5)]);
    });
}

#[test]
fn heavy_weights_race_without_passing_the_limit() {
    const HEAVY: u64 = TallyView::MAX_COUNT / 3 * 2;
    explore(4, || {
        let tally = Rc::new(Tally::<1>::new());
        tally.add(1, 8);
        let adding = [(); 2].map(|()| spawn(&tally, |tally| tally.add_weighted(1, 8, HEAVY)));
        adding.into_iter().for_each(|thread| _ = thread.join().unwrap());
        assert_eq!((counts(&tally), tally.dropped()), (vec![(8, 1 + HEAVY)], HEAVY));
    });
}

/// Every search of a one-slot shard starts at that slot. The first ones are taken by other keys.
#[test]
fn keys_that_land_past_their_home_are_counted_whole() {
    for taken in [1, 2] {
        explore(20, move || {
            let tally = Rc::new(Tally::<4>::new());
            (0..taken).for_each(|other| assert!(tally.shard(0, 4).add(0, other)));
            let add = |tally: &Tally<4>, at| assert!(tally.shard(0, 4).add_weighted(1, at, at));
            let adding =
                [3, 5].map(|at| spawn(&tally, move |tally| [(); 2].map(|()| add(tally, at))));
            let is_whole = |&(at, count): &(u64, u64)| count == at || count == 2 * at;
            assert!(counts(&tally).iter().all(is_whole));
            adding.into_iter().for_each(|thread| _ = thread.join().unwrap());
            assert_eq!((counts(&tally), tally.len()), (vec![(3, 6), (5, 10)], taken as usize + 2));
        });
    }
}

#[test]
fn twins_past_their_home_add_up_to_one_key() {
    explore(10, || {
        let tally = Rc::new(Tally::<4>::new());
        tally.shard(0, 4).add(0, 8);
        let add = |weight| spawn(&tally, move |tally| tally.shard(0, 4).add_weighted(1, 8, weight));
        assert_eq!([10, 100].map(add).map(|t| t.join().unwrap()), [true; 2]);
        assert_eq!(counts(&tally), [(8, 110)]);
    });
}

#[test]
fn an_owned_shard_passes_between_writers_with_its_counts() {
    explore(4, || {
        let tally = Rc::new(Tally::<1>::new());
        tally.claim_shard(0, 1).unwrap().add(1, 8);
        let add = |tally: &Tally<1>| tally.claim_shard(0, 1).is_ok_and(|mut it| it.add(1, 8));
        let added = [(); 2].map(|()| spawn(&tally, add)).map(|it| u64::from(it.join().unwrap()));
        assert_eq!(counts(&tally), [(8, 1 + added[0] + added[1])]);
    });
}

#[test]
fn others_add_and_read_beside_an_owner() {
    explore(10, || {
        let tally = Rc::new(Tally::<2>::new());
        let owning = spawn(&tally, |tally| {
            let mut shard = tally.claim_shard(0, 1).unwrap();
            assert!(shard.add(1, 8) && shard.add(1, 8));
        });
        let sharing =
            spawn(&tally, |tally| tally.add_weighted(1, 8, 10) && counts(tally)[0].1 >= 10);
        assert!(sharing.join().unwrap());
        owning.join().unwrap();
        assert_eq!(counts(&tally), [(8, 12)]);
    });
}
