//! The record ring. An abandoned write costs one lane until it is reclaimed, and an abandoned read
//! costs the consumer's end until it is taken over.

use std::{cell::Cell, iter, mem, num::NonZeroU32};

use sigring_core::ring::record::{Consumer, Geometry, Owner, PushError, Record, RecordRingView};

use super::{
    ledger::{Item, Ledger},
    memory,
};
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const MAIN: NonZeroU32 = NonZeroU32::new(1).unwrap();
const DEAD: NonZeroU32 = NonZeroU32::new(2).unwrap();
const RENAMED: NonZeroU32 = NonZeroU32::new(3).unwrap();
static MAIN_OWNER: Owner = Owner::new(MAIN);
static DEAD_OWNER: Owner = Owner::new(DEAD);

const LEN: usize = size_of::<Item>();
const LANE_BYTES: usize = 64;
/// A record of [`LEN`] bytes takes half a lane.
const PER_LANE: usize = 2;

pub struct Records {
    ring: RecordRingView<'static>,
    ledger: Ledger,
    main_reads: Cell<bool>,
    /// How many records the main caller's drain has begun to visit.
    taken_by_main: Cell<usize>,
    /// Whether the main caller's owner has taken a new id, which gives up its lane.
    is_renamed: Cell<bool>,
}

fn bytes(item: Item) -> [u8; LEN] {
    *item.map(u64::to_ne_bytes).as_flattened().first_chunk().unwrap()
}

/// Inside a stepped call, so it only copies.
fn copy_out(record: &Record<'_>) -> (usize, [u8; LEN]) {
    let mut copy = [0; LEN];
    (record.copy_to(&mut copy), copy)
}

impl Records {
    fn new(lanes: usize, position: u32, records: usize) -> Self {
        let geometry = Geometry { lanes, lane_bytes: LANE_BYTES };
        let memory = memory(RecordRingView::layout(geometry).unwrap());
        let ring = RecordRingView::init(memory, geometry).unwrap();
        // SAFETY: the ring is new.
        unsafe { ring.start_at(position) };
        let (ledger, main_reads, taken_by_main, is_renamed) = Default::default();
        let world = Self { ring, ledger, main_reads, taken_by_main, is_renamed };
        (0..records).for_each(|_| world.push(Caller::Setup));
        world
    }

    fn with_dead_writer_and_consumer(self) -> Self {
        let ring = self.ring.with_owner(&DEAD_OWNER);
        mem::forget((ring.lane(), ring.consumer()));
        self
    }

    fn view(&self, caller: Caller) -> RecordRingView<'static> {
        if caller == Caller::Main { self.ring.with_owner(&MAIN_OWNER) } else { self.ring }
    }

    fn offer(&self, caller: Caller, call: impl FnOnce(&[u8]) -> Result<(), PushError>) {
        let [item] = self.ledger.offer(caller);
        let result = call(&bytes(item));
        self.ledger.settle(&[item], result.is_ok().into());
    }

    fn push(&self, caller: Caller) {
        let ring = self.view(caller);
        self.offer(caller, |record| stepped(move || ring.push(record)));
    }

    fn reserve_and_commit(&self, caller: Caller) {
        let ring = self.view(caller);
        let [item] = self.ledger.offer(caller);
        let record = &bytes(item)[..];
        let result = stepped(move || {
            ring.reserve(record.len()).map(|mut reservation| {
                // It is empty if the lane has been given up.
                if let Some(place) = reservation.get_mut(..record.len()) {
                    place.copy_from_slice(record);
                }
                reservation.commit();
            })
        });
        // A commit does not say whether its lane had been given up.
        if result.is_err() || !self.is_renamed.get() {
            self.ledger.settle(&[item], result.is_ok().into());
        }
    }

    fn reserve_and_drop(&self, caller: Caller) {
        let ring = self.view(caller);
        let [item] = self.ledger.offer(caller);
        let result = stepped(move || ring.reserve(LEN).map(drop));
        // One that has been given up is not counted.
        if result.is_err() || !self.is_renamed.get() {
            self.ledger.settle(&[item], 0);
        }
    }

    fn push_kept(&self, caller: Caller) {
        let Some(mut lane) = self.view(caller).lane() else { return };
        self.offer(caller, |record| stepped(|| lane.push(record)));
    }

    fn keep_and_release(&self, caller: Caller) {
        let ring = self.view(caller);
        stepped(move || drop(ring.lane()));
    }

    fn rename(&self, _: Caller) {
        self.is_renamed.set(true);
        stepped(|| MAIN_OWNER.set(RENAMED));
    }

    fn consumer(&self, caller: Caller) -> Option<Consumer<'static>> {
        self.main_reads.set(self.main_reads.get() || caller == Caller::Main);
        self.ring.consumer().ok()
    }

    fn take(&self, caller: Caller, (len, copy): (usize, [u8; LEN])) {
        assert_eq!(len, LEN);
        let words = copy.as_chunks().0;
        self.ledger.take(caller, [0, 1, 2].map(|word| u64::from_ne_bytes(words[word])));
    }

    fn drain(&self, caller: Caller) {
        let Some(mut consumer) = self.consumer(caller) else { return };
        let mut copies = vec![(0, [0; LEN]); self.ring.geometry().lanes * PER_LANE];
        let mut places = copies.iter_mut();
        let records = stepped(|| {
            consumer.drain(|record| {
                self.taken_by_main.update(|taken| taken + usize::from(caller == Caller::Main));
                *places.next().unwrap() = copy_out(&record);
            })
        });
        copies[..records].iter().for_each(|&copy| self.take(caller, copy));
        assert_eq!(consumer.damaged(), 0);
    }

    fn take_over_and_reclaim(&self, caller: Caller) {
        drop(self.consumer(caller));
        let (ring, is_gone) = (self.ring, |id| id == DEAD);
        // SAFETY: all that has that id was forgotten.
        stepped(move || unsafe {
            ring.take_over_consumer(is_gone).map(|mut end| end.reclaim(is_gone))
        })
        .ok();
    }

    /// Fills every lane that is free, and returns how many that is.
    fn fill(&self) -> usize {
        let mut lanes: Vec<_> = iter::from_fn(|| self.ring.lane()).collect();
        for lane in &mut lanes {
            (0..=PER_LANE).for_each(|_| self.offer(Caller::Check, |record| lane.push(record)));
        }
        lanes.len()
    }
}

impl World for Records {
    const NAME: &str = "Record ring, 2 lanes";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(2, 0, 0)),
        State::new("partly full, with the dead", || {
            Self::new(2, 0, 1).with_dead_writer_and_consumer()
        }),
        State::new("full", || Self::new(2, 0, 2 * PER_LANE)),
        State::new("about to wrap", || Self::new(2, 16u32.wrapping_neg(), 1)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push of 24 bytes", Self::push),
        Operation::handler_safe("reserve, fill, commit", Self::reserve_and_commit),
        Operation::handler_safe("reserve, drop", Self::reserve_and_drop),
        Operation::handler_safe("lane, drop", Self::keep_and_release),
        Operation::handler_safe("Lane::push of 24 bytes", Self::push_kept),
        Operation::handler_safe("Owner::set", Self::rename),
        Operation::handler_safe("Consumer::drain of up to 4", Self::drain),
        Operation::handler_safe("take_over, reclaim, drop", Self::take_over_and_reclaim),
    ];

    fn check(&'static self, abandoned: bool) {
        let Self { ring, ledger, .. } = self;
        let lanes = ring.geometry().lanes;
        // SAFETY: the consumer with that id was forgotten.
        let Ok(mut consumer) = (unsafe { ring.take_over_consumer(|id| id == DEAD) }) else {
            assert!(abandoned && self.main_reads.get(), "the consumer is lost");
            // Writers go on until the ring is full, and count what they drop.
            assert!(self.fill() > 0);
            ledger.check_dropped(ring.dropped());
            // SAFETY: the main caller never returns.
            let mut heir = unsafe { ring.take_over_consumer(|_| true) }.unwrap();
            let unseen = ledger.inside();
            let found = heir.drain(|record| self.take(Caller::Check, copy_out(&record)));
            assert!(unseen - found <= self.taken_by_main.get(), "records went missing");
            return assert_eq!(heir.damaged(), 0);
        };
        let drain = |consumer: &mut Consumer<'_>| {
            consumer.drain(|record| self.take(Caller::Check, copy_out(&record)));
            assert_eq!((ledger.inside(), consumer.damaged()), (0, 0), "records went missing");
            ledger.check_dropped(ring.dropped());
        };
        drain(&mut consumer);
        // SAFETY: the only lane with that id was forgotten.
        unsafe { consumer.reclaim(|id| id == DEAD) };
        let lost = lanes - self.fill();
        let may_lose = (abandoned || self.is_renamed.get()) && !self.main_reads.get();
        assert!(lost <= usize::from(may_lose), "{lost} lanes are lost");
        assert!(ledger.inside() >= lanes - lost, "an empty lane refused a record");
        drain(&mut consumer);

        // SAFETY: the main caller has returned, or never will.
        assert_eq!(unsafe { consumer.reclaim(|id| id == MAIN) }, lost);
        assert_eq!(self.fill(), lanes);
        assert!(ledger.inside() >= lanes, "a reclaimed lane refused a record");
        drain(&mut consumer);
    }
}

/// A ring that is long enough to keep a hint, and whose count of drops is about to overflow.
pub struct ManyLanes(Records);

impl ManyLanes {
    const LANES: usize = 5;
    const DROPPED: u64 = u64::MAX - 1;

    fn new(records: usize) -> Self {
        let world = Records::new(Self::LANES, 0, records);
        world.ring.start_dropped_at(Self::DROPPED as usize);
        Self(world)
    }

    fn dropped(&self, _: Caller) {
        let (ring, least) = (self.0.ring, Self::DROPPED.saturating_add(self.0.ledger.refused()));
        assert!(stepped(move || ring.dropped()) >= least, "the count of drops went back");
    }
}

impl World for ManyLanes {
    const NAME: &str = "Record ring, 5 lanes";
    const STATES: &[State<Self>] = &[
        State::new("two lanes full", || Self::new(2 * PER_LANE)),
        State::new("full", || Self::new(Self::LANES * PER_LANE)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push of 24 bytes", |world, caller| world.0.push(caller)),
        Operation::handler_safe("dropped", Self::dropped),
        Operation::not_for_handlers("nothing, after a whole drain", |world, caller| {
            let mut consumer = world.0.ring.consumer().unwrap();
            consumer.drain(|record| world.0.take(caller, copy_out(&record)));
            drop(consumer);
            stepped(|| ());
        }),
    ];

    fn check(&'static self, abandoned: bool) {
        let Records { ring, ledger, .. } = &self.0;
        self.dropped(Caller::Check);
        // Whatever the hint, the room in every lane that is not held is found.
        (0..=Self::LANES * PER_LANE).for_each(|_| self.0.push(Caller::Check));
        let held = Self::LANES - iter::from_fn(|| ring.lane()).collect::<Vec<_>>().len();
        assert!(held <= usize::from(abandoned), "{held} lanes are lost");
        assert!(ledger.inside() + ledger.in_doubt() >= (Self::LANES - held) * PER_LANE);
        ring.consumer().unwrap().drain(|record| self.0.take(Caller::Check, copy_out(&record)));
        assert_eq!((ledger.inside(), ring.dropped()), (0, u64::MAX));
    }
}
