//! Rows that hold a long-used structure against a fresh one that does the same work. The rule
//! cache's are with the walker's.

use std::{hint::black_box, rc::Rc};

use sigring::{
    handle::{Handle, RegistryView},
    interval::Intervals,
    range::{Range, RangeTableView},
    ring::{record::RecordRing, spsc::SpscRingView},
    stack::StackTableView,
    tally::{Tally, TallyView},
};

use super::harness::{self, AS_WHEN_FRESH};
use crate::{Case, Lap, Row};

const FRESH: &str = "sigring, fresh";
/// How many keys, stacks, objects or ranges are in use.
const HOT: usize = 1 << 10;
const OPERATIONS: usize = 1 << 17;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("long use/tally, after 3k one-off keys", tally),
        Case::new("long use/stack table, after 3k one-off stacks", stack_table),
        Case::new("long use/intervals, after 1k takes of other keys", intervals),
        Case::new("long use/registry, after 1M replacements", registry),
        Case::new("long use/range table, after 10k publications", range_table),
        Case::new("long use/record ring, after overflows and 5 GB", record_ring),
        Case::new("long use/spsc, after 5G items", spsc),
    ]
}

/// `work` does one operation for each of its numbers, which are below [`HOT`] and drawn by Zipf's law.
/// It returns how many succeeded. The fresh structure is made anew for each lap.
fn row<T: 'static>(new: fn() -> T, wear: fn(&mut T), work: fn(&T, &[usize]) -> usize) -> Row {
    let mut random = fastrand::Rng::with_seed(3);
    let numbers: Rc<[usize]> = harness::zipf(HOT, &mut random).take(2 * OPERATIONS).collect();
    let lap = move |structure: &T| {
        let (warm_up, timed) = numbers.split_at(OPERATIONS);
        work(structure, warm_up);
        Lap::checked(OPERATIONS as u64, OPERATIONS as u64, || work(structure, timed) as u64)
    };
    let (mut used, same_lap) = (new(), lap.clone());
    wear(&mut used);
    Row::ours(move || lap(&used))
        .peer(FRESH, move || same_lap(&new()))
        .goal(AS_WHEN_FRESH, &[FRESH])
}

#[inline(always)]
fn count(numbers: &[usize], mut operation: impl FnMut(usize) -> bool) -> usize {
    numbers.iter().filter(|&&number| operation(number)).count()
}

fn address(number: usize) -> u64 {
    0x5555_0000_0000 + number as u64 * 37
}

/// The keys in use come last, and take the table to the half of its slots that its manual advises.
fn tally() -> Row {
    row(
        || harness::boxed(TallyView::layout, TallyView::init, 8 * HOT),
        |tally| (HOT..4 * HOT).for_each(|number| assert!(tally.add(0, address(number)))),
        |tally, numbers| count(numbers, |number| tally.add(0, address(number))),
    )
}

fn stack_table() -> Row {
    type State = (Box<StackTableView>, Vec<[u64; 30]>);
    fn stack(number: usize) -> [u64; 30] {
        std::array::from_fn(|depth| address(number >> depth))
    }
    let new = || -> State {
        let table = harness::boxed(StackTableView::layout, StackTableView::init, 1 << 18);
        (table, (0..HOT).map(stack).collect())
    };
    row(
        new,
        |(table, _)| (HOT..4 * HOT).for_each(|number| _ = table.add(&stack(number)).unwrap()),
        |(table, stacks), numbers| count(numbers, |number| table.add(&stacks[number]).is_some()),
    )
}

fn intervals() -> Row {
    row(
        Box::<Intervals<Tally<{ 8 * HOT }>>>::default,
        |intervals| {
            for take in 1..=1000 {
                let keys = (0..3 * HOT).map(|number| address(3 * HOT * take + number));
                keys.for_each(|key| assert!(intervals.pin().add(0, key)));
                intervals.take(|_| ()).unwrap();
            }
        },
        |intervals, numbers| count(numbers, |number| intervals.pin().add(0, address(number))),
    )
}

/// An operation looks an object up, and inserts, removes and collects another.
fn registry() -> Row {
    let new = || -> (Box<RegistryView<usize>>, Vec<Handle>) {
        let registry = harness::boxed(RegistryView::<usize>::layout, RegistryView::init, 4 * HOT);
        let handles = (0..HOT).map(|number| registry.insert(number).unwrap()).collect();
        (registry, handles)
    };
    row(
        new,
        |(registry, handles)| {
            for _ in 0..1000 {
                fastrand::shuffle(handles);
                handles.iter().for_each(|&handle| assert!(registry.remove(handle)));
                handles.fill_with(|| registry.insert(0).unwrap());
                assert_eq!(registry.collect(), HOT);
            }
        },
        |(registry, handles), numbers| {
            count(numbers, |number| {
                let other = registry.insert(*registry.pin(handles[number]).unwrap()).unwrap();
                registry.remove(other) && registry.collect() == 1
            })
        },
    )
}

fn range_table() -> Row {
    fn range(number: usize) -> Range {
        Range { start: address(number), size: 20, id: number as u64 }
    }
    let new = || {
        let table = harness::boxed(RangeTableView::layout, RangeTableView::init, HOT);
        let mut publisher = table.publisher().unwrap();
        publisher.build(&mut Vec::from_iter((0..HOT).map(range))).unwrap();
        publisher.publish().unwrap();
        drop(publisher);
        table
    };
    row(
        new,
        |table| {
            let mut publisher = table.publisher().unwrap();
            for replaced in (0..10_000).map(|_| range(fastrand::usize(..HOT))) {
                let _reader = table.pin();
                publisher.remove(replaced.start).unwrap();
                publisher.insert(replaced).unwrap();
                publisher.publish().unwrap();
            }
        },
        |table, numbers| count(numbers, |number| table.pin().find(address(number)).is_some()),
    )
}

/// Each of its lanes has filled up many times, and the positions in the first have wrapped.
fn record_ring() -> Row {
    const BYTES: usize = 4096;
    row(
        || Box::new(RecordRing::<16, { 16 * BYTES }>::new()),
        |ring| {
            let mut consumer = ring.consumer().unwrap();
            for turn in 0..5_000_000_000 / (8 * BYTES) {
                let records = if turn % 1000 == 0 { 1000 } else { 8 };
                (0..records).for_each(|_| _ = ring.push(&[1; BYTES]));
                consumer.drain(|_| ());
            }
            assert!(ring.dropped() > 0);
        },
        |ring, numbers| {
            let mut consumer = ring.consumer().unwrap();
            let burst = |numbers| {
                count(numbers, |number| ring.push(&black_box([number as u8; 24])).is_ok());
                consumer.drain(|_| ())
            };
            numbers.chunks(1024).map(burst).sum()
        },
    )
}

/// Its positions have wrapped.
fn spsc() -> Row {
    const CAPACITY: usize = 4096;
    row(
        || harness::boxed(SpscRingView::<u8>::layout, SpscRingView::init, CAPACITY),
        |ring| {
            let (mut consumer, mut items) = (ring.consumer().unwrap(), [1; CAPACITY]);
            for _ in 0..5_000_000_000 / CAPACITY {
                assert_eq!(ring.push_slice(&items), consumer.pop_slice(&mut items));
            }
        },
        |ring, numbers| {
            let mut consumer = ring.consumer().unwrap();
            count(numbers, |number| ring.push(number as u8).is_ok() && consumer.pop().is_some())
        },
    )
}
