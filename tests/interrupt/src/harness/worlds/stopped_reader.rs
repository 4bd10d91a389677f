//! A flight recorder's reader that is stopped until the 32 bits of both the positions and the count
//! have come round to where they were.

use std::cell::Cell;

use sigring_core::ring::flight::{FlightRecorderView, Geometry};

use super::memory;
use crate::harness::{
    explore::{Operation, State, World},
    step::stepped,
};

/// A record is its own number, which takes two cells. So the lane holds two.
const GEOMETRY: Geometry = Geometry { lanes: 1, lane_bytes: 32 };
const RECORDS_PER_ERA: u64 = 1 << 28;

pub struct StoppedReader {
    recorder: FlightRecorderView<'static>,
    pushed: Cell<u64>,
}

impl StoppedReader {
    fn new() -> Self {
        let memory = memory(FlightRecorderView::layout(GEOMETRY).unwrap());
        let recorder = FlightRecorderView::init(memory, GEOMETRY).unwrap();
        (0..4u64).for_each(|number| recorder.push(&number.to_le_bytes()).unwrap());
        Self { recorder, pushed: Cell::new(4) }
    }

    /// Of all those pushes, it makes only the ones that begin an era, and the last two.
    fn come_round(&self) {
        let (start, end) = (self.pushed.get(), self.pushed.get() + (1 << 32));
        let eras = (start.next_multiple_of(RECORDS_PER_ERA)..end).step_by(RECORDS_PER_ERA as usize);
        for first in eras.chain([end - 2]) {
            self.recorder.start_at((2 * first) as u32, first);
            (first..first + 2).for_each(|n| self.recorder.push(&n.to_le_bytes()).unwrap());
        }
        self.pushed.set(end);
    }

    fn snapshot(&self) -> usize {
        let (recorder, before, mut are_right) = (self.recorder, self.pushed.get(), true);
        let summary = stepped(|| {
            recorder.snapshot(&mut [0; GEOMETRY.lane_bytes], |record| {
                are_right &= record.bytes() == record.number().to_le_bytes();
            })
        });
        let summary = summary.unwrap();
        assert!(are_right, "a record has another's number");
        let pushed = summary.overwritten + summary.records as u64;
        let allowed = before..=self.pushed.get();
        assert!(allowed.contains(&pushed), "{pushed} records were pushed, and not {allowed:?}");
        summary.records
    }
}

impl World for StoppedReader {
    const NAME: &str = "Flight recorder, with a stopped reader";
    const STATES: &[State<Self>] = &[State::new("full", Self::new)];
    const OPERATIONS: &[Operation<Self>] =
        &[Operation::handler_safe("2^32 pushes, then a snapshot", |world, _| {
            world.come_round();
            world.snapshot();
        })];

    fn check(&'static self, _: bool) {
        assert_eq!(self.snapshot(), 2);
    }
}
