//! Operations on a record ring, with lanes and reservations left open, against a queue per lane.
#![no_main]

use std::{mem, num::NonZeroU32};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::record::{Geometry, Owner, PushError, RecordRingView};
use sigring_fuzz::{Memory, take_one};

#[derive(Arbitrary, Debug)]
enum Step {
    Push(u8),
    Reserve(u8),
    Commit { choice: u8, len: u8 },
    Cancel(u8),
    Keep,
    PushKept { choice: u8, len: u8 },
    Release(u8),
    DieHoldingLane,
    Reclaim,
    ReplaceConsumer,
    Drain,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Nobody,
    Live,
    Dead,
}

/// A record takes 8 bytes more than its length, rounded up, in one piece.
#[derive(Clone)]
struct ModelLane {
    records: Vec<Vec<u8>>,
    holder: Holder,
    bytes: usize,
    offset: usize,
    used: usize,
}

impl ModelLane {
    /// What `len` bytes take, at the place where `reserved` bytes go.
    fn cost(&self, reserved: usize, len: usize) -> usize {
        let size = |len: usize| 8 + len.next_multiple_of(8);
        let before_end = self.bytes - self.offset;
        size(len) + if size(reserved) > before_end { before_end } else { 0 }
    }

    fn commit(&mut self, reserved: usize, record: &[u8]) {
        let cost = self.cost(reserved, record.len());
        (self.used, self.offset) = (self.used + cost, (self.offset + cost) % self.bytes);
        self.records.push(record.to_vec());
    }
}

/// The first of `usable` lanes that takes `len` bytes.
fn place(lanes: &[ModelLane], usable: &[usize], len: usize) -> Result<usize, PushError> {
    let fits = |lane: &ModelLane| lane.used + lane.cost(len, len) <= lane.bytes;
    if len > lanes[0].bytes / 2 - 8 {
        Err(PushError::TooLong)
    } else if usable.is_empty() {
        Err(PushError::Busy)
    } else {
        usable.iter().copied().find(|&lane| fits(&lanes[lane])).ok_or(PushError::Full)
    }
}

fuzz_target!(|input: (u8, u8, u8, Vec<Step>)| {
    let (lanes, lane_log, before_wrap, steps) = input;
    let geometry = Geometry { lanes: 1 + usize::from(lanes % 8), lane_bytes: 32 << (lane_log % 5) };
    let mut memory = Memory::new(RecordRingView::layout(geometry).unwrap());
    let ring = RecordRingView::init(memory.bytes(), geometry).unwrap();
    let start = (8 * u32::from(before_wrap)).wrapping_neg();
    // SAFETY: the ring is new.
    unsafe { ring.start_at(start) };
    let (bytes, holder) = (geometry.lane_bytes, Holder::Nobody);
    let empty =
        ModelLane { records: vec![], holder, bytes, offset: start as usize % bytes, used: 0 };
    let (mut model, mut dropped) = (vec![empty; geometry.lanes], 0);
    let mut first_lane = 0;
    let mortal = Owner::new(NonZeroU32::MIN);
    let (mut consumer, mut kept, mut open) = (ring.consumer().unwrap(), Vec::new(), Vec::new());

    for (number, step) in steps.into_iter().chain([Step::Drain]).enumerate() {
        let record = |len: u8| (0..len).map(|byte| byte ^ number as u8).collect::<Vec<_>>();
        let free: Vec<_> = (0..model.len()).filter(|&n| model[n].holder == holder).collect();
        let mut search = |len: u8| {
            let mut free = free.clone();
            let before_first = free.partition_point(|&lane| lane < first_lane);
            free.rotate_left(before_first);
            // More than four lanes are searched from where the last search past a full one ended.
            place(&model, &free, len.into()).inspect(|&lane| {
                if model.len() > 4 && lane != free[0] {
                    first_lane = lane;
                }
            })
        };
        match step {
            Step::Push(len) => {
                let lane = search(len);
                assert_eq!(ring.push(&record(len)), lane.map(drop));
                lane.map_or_else(|_| dropped += 1, |n| model[n].commit(len.into(), &record(len)));
            }
            Step::Reserve(len) => match (ring.reserve(len.into()), search(len)) {
                (Ok(mut reservation), Ok(lane)) => {
                    reservation.copy_from_slice(&record(len));
                    model[lane].holder = Holder::Live;
                    open.push((reservation, lane, record(len)));
                }
                (result, expected) => {
                    assert_eq!(result.err(), expected.err());
                    dropped += 1;
                }
            },
            Step::Commit { choice, len } => {
                let Some((mut reservation, lane, record)) = take_one(&mut open, choice) else {
                    continue;
                };
                reservation.truncate(len.into());
                reservation.commit();
                model[lane].commit(record.len(), &record[..record.len().min(len.into())]);
                model[lane].holder = Holder::Nobody;
            }
            Step::Cancel(choice) => {
                let Some((_, lane, _)) = take_one(&mut open, choice) else { continue };
                model[lane].holder = Holder::Nobody;
                dropped += 1;
            }
            Step::Keep => {
                let lane = ring.lane();
                assert_eq!(lane.is_some(), !free.is_empty());
                kept.extend(lane.zip(free.first().copied()));
                free.first().inspect(|&&lane| model[lane].holder = Holder::Live);
            }
            Step::PushKept { choice, len } => {
                let Some((mut lane, index)) = take_one(&mut kept, choice) else { continue };
                let fits = place(&model, &[index], len.into());
                assert_eq!(lane.push(&record(len)), fits.map(drop));
                fits.map_or_else(|_| dropped += 1, |n| model[n].commit(len.into(), &record(len)));
                kept.push((lane, index));
            }
            Step::Release(choice) => {
                let Some((_, lane)) = take_one(&mut kept, choice) else { continue };
                model[lane].holder = Holder::Nobody;
            }
            Step::DieHoldingLane => {
                mem::forget(ring.with_owner(&mortal).lane());
                free.first().inspect(|&&lane| model[lane].holder = Holder::Dead);
            }
            Step::Reclaim => {
                let dead = model.iter_mut().filter(|lane| lane.holder == Holder::Dead);
                let expected = dead.map(|lane| lane.holder = Holder::Nobody).fold(0, |n, ()| n + 1);
                // SAFETY: every lane with that id was forgotten.
                assert_eq!(unsafe { consumer.reclaim(|id| id == NonZeroU32::MIN) }, expected);
            }
            Step::ReplaceConsumer => {
                mem::forget(consumer);
                assert!(ring.consumer().is_err());
                // SAFETY: the consumer was just forgotten.
                consumer = unsafe { ring.take_over_consumer(|id| id == NonZeroU32::MAX) }.unwrap();
            }
            Step::Drain => {
                first_lane = 0;
                let (mut seen, mut expected) = (Vec::new(), Vec::new());
                consumer.drain(|record| seen.push(record.bytes().to_vec()));
                for lane in &mut model {
                    expected.append(&mut lane.records);
                    lane.used = 0;
                }
                assert_eq!(seen, expected);
            }
        }
        assert_eq!((ring.dropped(), consumer.damaged()), (dropped, 0));
    }
});
