//! The flight recorder's writers. A snapshot visits everything.

use sigring_core::ring::flight::{FlightRecorderView, Geometry};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

/// Each lane is full of empty records, so that a push overwrites as many as it can.
pub struct Flight(FlightRecorderView<'static>);

impl Scalable for Flight {
    const NAME: &str = "Flight recorder, by records in a lane";
    const OPERATIONS: &[Operation<Self>] = &[
        ("push of 24 bytes", |Self(recorder)| stepped(|| recorder.push(&[7; 24])).unwrap()),
        ("lane, push of 256 bytes, drop", |Self(recorder)| {
            stepped(|| recorder.lane()?.push(&[7; 256]).ok()).unwrap();
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let geometry = Geometry { lanes: capacity / 256, lane_bytes: 8 * capacity };
        let memory = memory(FlightRecorderView::layout(geometry).unwrap());
        let recorder = FlightRecorderView::init(memory, geometry).unwrap();
        (0..fill.of(capacity)).for_each(|_| recorder.push(&[]).unwrap());
        Self(recorder)
    }
}
