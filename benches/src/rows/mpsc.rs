//! Rows of the typed ring for many producers. An operation is one item, pushed and popped. Every
//! contender has room for the same number of items in all.

use std::hint::black_box;

use crossbeam_queue::ArrayQueue;
use sigring::ring::mpsc::{self, MpscRing};
use thingbuf::ThingBuf;

use super::harness;
use crate::{Case, Lap, Row};

/// An address and a weight.
type Item = [u64; 2];

const PEERS: &[&str] = &["ArrayQueue", "thingbuf"];
const LANE_ITEMS: usize = 1 << 14;
/// Items between two drains.
const BURST: u64 = 32;
const ITEMS: u64 = BURST << 12;

type Ring = MpscRing<Item, 2, { mpsc::lane_bytes::<Item>(LANE_ITEMS) }>;

#[derive(Clone, Copy)]
enum Work {
    /// One thread pushes in bursts, and drains after each.
    OneThread,
    /// Two threads fill the ring, which is drained with the clock stopped.
    PushesAlone,
    /// Two threads push, and the first drains between its bursts.
    OneAlsoReading,
}

pub fn cases() -> Vec<Case> {
    let works = [
        ("one thread", Work::OneThread, 1.0),
        ("two writers, pushes alone", Work::PushesAlone, 3.0),
        ("two writers, one also reading", Work::OneAlsoReading, 3.0),
    ];
    let cases = works.map(|(name, work, goal)| {
        [
            Case::new(format!("mpsc/{name}, kept lane"), move || kept_lane(work).goal(goal, PEERS)),
            Case::new(format!("mpsc/{name}, claim per push"), move || {
                let row = claim_per_push(work);
                // Two writers that claim a lane for each push contend for it, as the peers do for their tail.
                if matches!(work, Work::OneThread) {
                    row.goal(goal, PEERS)
                } else {
                    row.show(PEERS)
                }
            }),
        ]
    });
    cases.into_iter().flatten().collect()
}

/// Pushes in bursts and drains after each. A refused item is offered again.
fn write(items: u64, push: &mut impl FnMut(Item) -> bool, mut drain: impl FnMut() -> u64) -> u64 {
    let mut sum = 0;
    for first in (0..items).step_by(BURST as usize) {
        for number in first..first + BURST {
            while !push(black_box([number, 1])) {
                sum += drain();
            }
        }
        sum += drain();
    }
    sum
}

impl Work {
    fn lap<Push: FnMut(Item) -> bool + Send>(
        self,
        [mut first, mut second]: [Push; 2],
        mut pop: impl FnMut() -> Option<Item> + Send,
    ) -> Lap {
        let mut drain = || std::iter::from_fn(&mut pop).map(|[a, b]| a + b).sum::<u64>();
        let items = if matches!(self, Self::PushesAlone) { LANE_ITEMS as u64 } else { ITEMS };
        let each = items * (items + 1) / 2;
        let mut only_write = || write(items, &mut second, || 0);
        match self {
            Self::OneThread => Lap::checked(items, each, || write(items, &mut first, &mut drain)),
            Self::PushesAlone => {
                let first = || write(items, &mut first, || 0);
                harness::on_two_threads_then(2 * items, 2 * each, first, &mut only_write, drain)
            }
            Self::OneAlsoReading => {
                let write_and_read = || {
                    let mut sum = write(items, &mut first, &mut drain);
                    while sum < 2 * each {
                        sum += drain();
                    }
                    sum
                };
                harness::on_two_threads(2 * items, 2 * each, write_and_read, &mut only_write)
            }
        }
    }
}

fn kept_lane(work: Work) -> Row {
    let ring = Box::new(Ring::new());
    let ours = move || {
        let mut consumer = ring.consumer().unwrap();
        let pushes = [(); 2].map(|()| {
            let mut producer = ring.producer().unwrap();
            move |item| producer.push(item).is_ok()
        });
        work.lap(pushes, || consumer.pop())
    };
    with_peers(Row::ours(ours), work)
}

fn claim_per_push(work: Work) -> Row {
    let ring = Box::new(Ring::new());
    let ours = move || {
        let mut consumer = ring.consumer().unwrap();
        work.lap([|item| ring.push(item).is_ok(); 2], || consumer.pop())
    };
    with_peers(Row::ours(ours), work)
}

fn with_peers(row: Row, work: Work) -> Row {
    let (queue, buffer) = (ArrayQueue::new(2 * LANE_ITEMS), ThingBuf::new(2 * LANE_ITEMS));
    row.peer(PEERS[0], move || work.lap([|item| queue.push(item).is_ok(); 2], || queue.pop()))
        .peer(PEERS[1], move || work.lap([|item| buffer.push(item).is_ok(); 2], || buffer.pop()))
}
