//! The range table: snapshots reused under readers, and the publisher's claim.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::range::{Range, RangeTable, RangeTableView};
use sigring_loom::{explore, explore_within};

fn publish_publications(table: &RangeTableView, publications: u64) {
    let mut publisher = table.publisher().unwrap();
    for id in 1..=publications {
        publisher.build(&mut [0, 1].map(|start| Range { start, size: 1, id })).unwrap();
        publisher.publish().unwrap();
    }
}

/// The publication that a pin sees, whole. The empty table is publication 0.
fn publication(table: &RangeTableView) -> u64 {
    let snapshot = table.pin();
    let [first, second] = [0, 1].map(|at| snapshot.find(at).map_or(0, |range| range.id));
    assert_eq!(first, second);
    first
}

#[test]
fn a_reader_sees_whole_publications_in_order() {
    explore(20, || {
        let table = Rc::new(RangeTable::<2>::new());
        let publishing = spawn(&table, |table| publish_publications(table, 3));
        let reading = spawn(&table, |table| [(); 3].map(|()| publication(table)));
        assert!(reading.join().unwrap().is_sorted());
        publishing.join().unwrap();
        assert_eq!(publication(&table), 3);
    });
}

#[test]
fn a_snapshot_waits_for_all_of_its_readers() {
    explore_within(2, 100, || {
        let table = Rc::new(RangeTable::<2>::new());
        let publishing = spawn(&table, |table| publish_publications(table, 3));
        let reading = [(); 2].map(|()| spawn(&table, |table| publication(table)));
        reading.into_iter().for_each(|thread| assert!(thread.join().unwrap() <= 3));
        publishing.join().unwrap();
    });
}

#[test]
fn the_draft_passes_between_publishers() {
    explore(4, || {
        let table = Rc::new(RangeTable::<2>::new());
        let add = |start| {
            spawn(&table, move |table| {
                let mut publisher = table.publisher().ok()?;
                publisher.insert(Range { start, size: 1, id: 0 }).unwrap();
                publisher.publish().unwrap();
                Some(start)
            })
        };
        let added = [0, 1].map(add).map(|thread| thread.join().unwrap());
        assert!(table.pin().iter().map(|range| range.start).eq(added.into_iter().flatten()));
    });
}

#[test]
fn readers_see_whole_publications_across_a_take_over() {
    explore(20, || {
        let table = Rc::new(RangeTable::<2>::new());
        let reading = spawn(&table, |table| [(); 2].map(|()| publication(table)));
        let dying = spawn(&table, |table| {
            publish_publications(table, 1);
            let mut publisher = table.publisher().unwrap();
            publisher.remove(0);
            std::mem::forget(publisher);
        });
        dying.join().unwrap();
        // SAFETY: the only publisher's thread was joined.
        let mut publisher = unsafe { table.take_over_publisher() };
        (0..2).for_each(|_| publisher.publish().unwrap());
        assert!(reading.join().unwrap().is_sorted());
        assert_eq!(publication(&table), 1);
    });
}

#[test]
fn a_snapshot_waits_for_its_readers_while_its_count_of_pins_wraps() {
    explore_within(2, 100, || {
        let mut table = RangeTable::<2>::new();
        table.skip_pins(usize::MAX);
        let table = Rc::new(table);
        let publishing = spawn(&table, |table| publish_publications(table, 3));
        let reading = [(); 2].map(|()| spawn(&table, |table| publication(table)));
        reading.into_iter().for_each(|thread| assert!(thread.join().unwrap() <= 3));
        publishing.join().unwrap();

        // No snapshot was lost to the wrap: each of the four can be published and held.
        let _held = [(); 3].map(|()| (table.pin(), publish_publications(&table, 1)));
    });
}
