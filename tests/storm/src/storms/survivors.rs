//! The reading side is what dies or looks on. A consumer that sleeps between batches is killed at
//! random and taken over, and a flight recorder is read while its writers are killed.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use sigring::futex;
use sigring_core::ring::{
    flight::FlightRecorderView,
    record::{Geometry, Owner, RecordRingView},
    wakeup::Wakeup,
};

use super::{
    kills::{kill, owner_id, shared, spawn},
    record, scramble,
};

const GEOMETRY: Geometry = Geometry { lanes: 2, lane_bytes: 1 << 12 };

pub fn run(kills: u64) {
    consumers(kills as usize);
    recorders(kills as usize);
}

fn zeroed<T>() -> &'static T {
    // SAFETY: the callers' types are atomics, for which the page is aligned and zero is valid.
    unsafe { shared(size_of::<T>()).cast().as_ref() }
}

/// The consumer has no time-out, so a lost wake-up stops the storm.
fn consumers(kills: usize) {
    let memory = shared(RecordRingView::layout(GEOMETRY).unwrap().size());
    // SAFETY: the mapping is zeroed, long enough and never unmapped.
    let ring = unsafe { RecordRingView::attach(memory, GEOMETRY) }.unwrap();
    let (wakeup, [next, repeated]) = zeroed::<(Wakeup, [AtomicU64; 2])>();
    let consume = |number: usize| {
        let owner = Owner::new(owner_id(number));
        // SAFETY: each earlier consumer has been waited for.
        let end = unsafe { ring.with_owner(&owner).take_over_consumer(|id| id < owner_id(number)) };
        let (mut consumer, mut is_first) = (end.unwrap(), true);
        loop {
            consumer.drain(|each| {
                let id = record::check(each.bytes());
                let is_repeat = std::mem::take(&mut is_first) && id + 1 == next.load(SeqCst);
                assert!(is_repeat || id == next.load(SeqCst), "lost or duplicated");
                repeated.fetch_add(is_repeat.into(), SeqCst);
                next.store(id + 1, SeqCst);
            });
            futex::sleep(wakeup, 1, None, || consumer.unread_bytes());
        }
    };

    let (mut lane, mut pushed) = (ring.lane().unwrap(), 0);
    let mut push_some = |random: u64| {
        for _ in 0..=random % 8 {
            let Ok(mut reservation) = lane.reserve(record::len(pushed)) else { break };
            record::fill(pushed, &mut reservation);
            reservation.commit();
            futex::notify(wakeup, 1);
            pushed += 1;
        }
        pushed
    };
    for number in 0..=kills {
        let (process, random) = (spawn(|| consume(number)), scramble(number as u64));
        for round in 0..3 {
            let (pushed, since) = (push_some(random >> (8 * round)), Instant::now());
            while next.load(SeqCst) < pushed {
                assert!(since.elapsed() < Duration::from_secs(60), "a wake-up was lost");
                thread::sleep(Duration::from_micros(20));
            }
        }
        if number < kills {
            push_some(random >> 32);
        }
        kill(process);
    }
    let (delivered, repeated) = (next.load(SeqCst), repeated.load(SeqCst));
    println!("{kills} consumers killed: {delivered} records delivered, {repeated} of them twice");
    assert_eq!((delivered, ring.dropped()), (pushed, 0));
}

/// A record's id is its number in its lane, so each snapshot can be checked by itself.
fn recorders(kills: usize) {
    let memory = shared(FlightRecorderView::layout(GEOMETRY).unwrap().size());
    // SAFETY: the mapping is zeroed, long enough and never unmapped.
    let recorder = unsafe { FlightRecorderView::attach(memory, GEOMETRY) }.unwrap();
    let finished = zeroed::<AtomicU64>();
    let (mut buffer, mut snapshots) = (vec![0; GEOMETRY.lane_bytes], 0);
    let mut snapshot = || {
        let before = finished.load(SeqCst);
        let summary = recorder.snapshot(&mut buffer, |each| {
            assert_eq!(record::check(each.bytes()), each.number(), "a record is out of place");
        });
        let summary = summary.unwrap();
        let pushed = summary.overwritten + summary.records as u64;
        // A lapped snapshot goes by the lane's count, which a killed writer may have left one behind.
        let least = before.saturating_sub((summary.records == 0).into());
        assert!((least..=finished.load(SeqCst) + 1).contains(&pushed), "unaccounted for");
        snapshots += 1;
        (summary.records, pushed)
    };
    let write = || {
        let owner = Owner::new(NonZeroU32::MIN);
        let recorder = recorder.with_owner(&owner);
        loop {
            let id = finished.load(SeqCst);
            let bytes = &mut [0; record::MAX_LEN][..record::len(id)];
            record::fill(id, bytes);
            recorder.push(bytes).unwrap();
            finished.store(id + 1, SeqCst);
        }
    };

    let mut reclaimed = 0;
    for random in (0..kills as u64).map(scramble) {
        let (goal, process) = (finished.load(SeqCst) + 1 + random % 500, spawn(write));
        while snapshot().1 < goal {
            thread::sleep(Duration::from_micros(20));
        }
        kill(process);
        let (records, pushed) = snapshot();
        assert!(records > 0, "the last moments are missing");
        finished.store(pushed, SeqCst);
        // SAFETY: the only writer has been waited for.
        reclaimed += unsafe { recorder.reclaim(|_| true) };
    }
    println!("{kills} flight recorder writers killed, {reclaimed} in a push");
    println!("  {} records pushed under {snapshots} snapshots", finished.load(SeqCst));
    assert!(reclaimed > 0, "the storm was too calm to show anything");
}
