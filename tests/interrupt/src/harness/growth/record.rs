//! The record ring, by the length of its lanes and by their number.

use sigring_core::ring::record::{Geometry, RecordRingView};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

const RECORD: [u8; 24] = [7; 24];
const FOOTPRINT: usize = 32;

/// A ring that has been filled, drained, and then given `records`.
fn ring(geometry: Geometry, records: usize) -> RecordRingView<'static> {
    let memory = memory(RecordRingView::layout(geometry).unwrap());
    let ring = RecordRingView::init(memory, geometry).unwrap();
    while ring.push(&RECORD).is_ok() {}
    ring.consumer().unwrap().drain(|_| ());
    (0..records).for_each(|_| ring.push(&RECORD).unwrap());
    ring
}

pub struct LongLanes(RecordRingView<'static>);

impl Scalable for LongLanes {
    const NAME: &str = "Record ring, by records in 2 lanes";
    const OPERATIONS: &[Operation<Self>] = &[
        ("push", |Self(ring)| _ = stepped(|| ring.push(&RECORD))),
        ("lane, push, drop", |Self(ring)| _ = stepped(|| ring.lane()?.push(&RECORD).ok())),
        ("consumer, unread_bytes, drop", |Self(ring)| {
            stepped(|| ring.consumer().map(|consumer| consumer.unread_bytes())).unwrap();
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        Self(ring(Geometry { lanes: 2, lane_bytes: capacity / 2 * FOOTPRINT }, fill.of(capacity)))
    }
}

/// A refusal may look at each lane, so here the last record of a full ring is still to come.
pub struct ManyLanes(RecordRingView<'static>);

impl Scalable for ManyLanes {
    const NAME: &str = "Record ring, by lanes";
    const CAPACITIES: [usize; 2] = [1 << 6, 1 << 12];
    const OPERATIONS: &[Operation<Self>] = &[
        ("push that finds room", |Self(ring)| stepped(|| ring.push(&RECORD)).unwrap()),
        ("lane, drop", |Self(ring)| stepped(|| drop(ring.lane()))),
    ];

    fn build(lanes: usize, fill: Fill) -> Self {
        let records = fill.of(2 * lanes).saturating_sub(1);
        Self(ring(Geometry { lanes, lane_bytes: 2 * FOOTPRINT }, records))
    }
}
