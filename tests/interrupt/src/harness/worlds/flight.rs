//! The flight recorder. An abandoned push costs one lane until it is reclaimed, and the records
//! that it had begun to overwrite. An abandoned snapshot costs nothing.

use std::{cell::RefCell, collections::BTreeMap, iter, num::NonZeroU32};

use sigring_core::ring::flight::{FlightRecorderView, Geometry, Owner, PushError};

use super::memory;
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

static MAIN_OWNER: Owner = Owner::new(NonZeroU32::MIN);
const GEOMETRY: Geometry = Geometry { lanes: 2, lane_bytes: 64 };
const LONG: usize = 20;
const SHORT: usize = 3;
/// No lane holds more.
const MAX_RECORDS: usize = 4;

struct Push {
    len: usize,
    /// `None` until the call returns.
    is_accepted: Option<bool>,
}

pub struct Flight {
    recorder: FlightRecorderView<'static>,
    /// How many records each lane claims to have had before the first push.
    start: u64,
    pushes: RefCell<Vec<Push>>,
    /// The push that each lane and number has been seen to hold.
    seen: RefCell<BTreeMap<(usize, u64), usize>>,
}

/// A record starts with the number of its push, from which the rest follows.
fn bytes(push: usize) -> [u8; LONG] {
    std::array::from_fn(|place| (push >> (place % 2 * 8)) as u8 ^ (place / 2) as u8)
}

impl Flight {
    fn new(start: Option<(u32, u64)>, lens: &[usize]) -> Self {
        let memory = memory(FlightRecorderView::layout(GEOMETRY).unwrap());
        let recorder = FlightRecorderView::init(memory, GEOMETRY).unwrap();
        start.inspect(|&(position, count)| recorder.start_at(position, count));
        let (pushes, seen) = Default::default();
        let world = Self { recorder, start: start.unwrap_or_default().1, pushes, seen };
        lens.iter().for_each(|&len| world.push(Caller::Setup, len));
        world
    }

    fn view(&self, caller: Caller) -> FlightRecorderView<'static> {
        if caller == Caller::Main { self.recorder.with_owner(&MAIN_OWNER) } else { self.recorder }
    }

    fn offer(&self, len: usize, call: impl FnOnce(&[u8]) -> Result<(), PushError>) {
        let push = self.pushes.borrow().len();
        self.pushes.borrow_mut().push(Push { len, is_accepted: None });
        let result = call(&bytes(push)[..len]);
        self.pushes.borrow_mut()[push].is_accepted = Some(result.is_ok());
    }

    fn count(&self, is_accepted: Option<bool>) -> u64 {
        self.pushes.borrow().iter().filter(|push| push.is_accepted == is_accepted).count() as u64
    }

    fn push(&self, caller: Caller, len: usize) {
        let recorder = self.view(caller);
        self.offer(len, |record| stepped(move || recorder.push(record)));
    }

    fn push_kept(&self, caller: Caller) {
        let Some(mut lane) = self.view(caller).lane() else { return };
        self.offer(LONG, |record| stepped(|| lane.push(record)));
    }

    fn lap(&self, caller: Caller) {
        (0..2).for_each(|_| self.offer(LONG, |record| self.view(caller).push(record)));
        self.push(caller, SHORT);
    }

    /// Checks a snapshot, and returns the pushes in it.
    fn snapshot(&self) -> Vec<usize> {
        let (recorder, before) = (self.recorder, self.count(Some(true)));
        let (mut buffer, mut copies) =
            ([0; GEOMETRY.lane_bytes], [(0, 0, 0, [0; LONG]); 2 * MAX_RECORDS]);
        let mut places = copies.iter_mut();
        let summary = stepped(|| {
            recorder.snapshot(&mut buffer, |record| {
                let (place, bytes) = (places.next().unwrap(), record.bytes());
                (place.0, place.1, place.2) = (record.lane(), record.number(), bytes.len());
                place.3[..bytes.len()].copy_from_slice(bytes);
            })
        });
        let summary = summary.unwrap();
        let pushed = summary.overwritten + summary.records as u64 - 2 * self.start;
        let allowed = before..=self.count(Some(true)) + self.count(None);
        assert!(allowed.contains(&pushed), "{pushed} records were pushed, and not {allowed:?}");

        let check = |&(lane, number, len, copy): &(usize, u64, usize, [u8; LONG])| {
            let push = usize::from(u16::from_le_bytes([copy[0], copy[1]]));
            assert_eq!(copy[..len], bytes(push)[..self.pushes.borrow()[push].len], "torn");
            let earlier = self.seen.borrow_mut().insert((lane, number), push);
            assert!(earlier.is_none_or(|earlier| earlier == push), "a number names two records");
            push
        };
        copies[..summary.records].iter().map(check).collect()
    }
}

impl World for Flight {
    const NAME: &str = "Flight recorder, 2 lanes";
    const STATES: &[State<Self>] = &[
        State::new("new", || Self::new(None, &[])),
        // A long push that is abandoned spoils a record that the next short one does not reach.
        State::new("full of short records", || Self::new(None, &[SHORT; MAX_RECORDS])),
        State::new("full, about to wrap", || {
            Self::new(Some((10u32.wrapping_neg(), u64::from(u32::MAX) - 2)), &[LONG; 2])
        }),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push of 20 bytes", |world, caller| world.push(caller, LONG)),
        Operation::handler_safe("a lane's worth, then a push of 3 bytes", Self::lap),
        Operation::handler_safe("Lane::push of 20 bytes", Self::push_kept),
        Operation::handler_safe("snapshot of 128 bytes", |world, _| _ = world.snapshot()),
    ];

    fn check(&'static self, abandoned: bool) {
        let recorder = self.recorder;
        let found = self.snapshot();
        assert!(self.count(Some(true)) == 0 || !found.is_empty(), "the newest record is lost");
        assert_eq!(recorder.dropped(), self.count(Some(false)));

        // SAFETY: the main caller has returned, or never will.
        let lost = unsafe { recorder.reclaim(|id| id == NonZeroU32::MIN) };
        assert!(lost <= usize::from(abandoned), "{lost} lanes were lost");
        let mut lanes: Vec<_> = iter::from_fn(|| recorder.lane()).collect();
        assert_eq!(lanes.len(), GEOMETRY.lanes);
        // A short record first, which leaves part of what an abandoned push wrote.
        for len in [SHORT, LONG, LONG] {
            lanes.iter_mut().for_each(|lane| self.offer(len, |record| lane.push(record)));
            let newest = self.pushes.borrow().len() - 1;
            let found = self.snapshot();
            assert!(found.contains(&newest) && found.contains(&(newest - 1)));
        }
        assert_eq!(self.snapshot().len(), 4);
    }
}
