//! The flight recorder against a plain model, and at its edges.
#![cfg(not(loom))]

mod common;

use std::{
    mem,
    num::NonZeroU32,
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    ring::flight::{FlightRecorder, FlightRecorderView, Geometry, Owner, PushError},
};

/// Each record's lane, number and bytes, and how many were overwritten.
type Contents = (Vec<(usize, u64, Vec<u8>)>, u64);

fn contents(recorder: FlightRecorderView<'_>) -> Contents {
    let (mut buffer, mut records) = (vec![0; recorder.geometry().lane_bytes], Vec::new());
    let summary = recorder.snapshot(&mut buffer, |record| {
        records.push((record.lane(), record.number(), record.bytes().to_vec()));
    });
    assert_eq!(summary.unwrap().records, records.len());
    (records, summary.unwrap().overwritten)
}

const SMALL: Geometry = Geometry { lanes: 2, lane_bytes: 256 };
const SMALL_SIZE: usize = size_of::<FlightRecorder<2, 256>>();

#[repr(align(256))]
struct Ram([u8; SMALL_SIZE]);

impl Ram {
    fn attach(&mut self, geometry: Geometry) -> Result<FlightRecorderView<'_>, MemoryError> {
        // SAFETY: the view borrows the memory.
        unsafe { FlightRecorderView::attach(NonNull::from(&mut self.0[..]), geometry) }
    }

    /// The bytes of a recorder whose lanes have both wrapped, and are both still held.
    fn at_a_reset() -> (Self, Contents) {
        let mut ram = Self([0; SMALL_SIZE]);
        let recorder = ram.attach(SMALL).unwrap();
        for mut lane in [recorder.lane().unwrap(), recorder.lane().unwrap()] {
            (0..40).for_each(|len| lane.push(&vec![len; len.into()]).unwrap());
            mem::forget(lane);
        }
        let before = contents(recorder);
        (ram, before)
    }
}

proptest! {
    #![proptest_config(common::seeded(256))]

    #[test]
    fn each_lane_keeps_the_newest_records_that_fit(
        pushes in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<u8>(), 0..130)), 0..60),
        era in 0..8u32,
        back in 0..100u32,
        start in prop::sample::select(vec![0, (1 << 28) - 9, (1 << 32) - 9, (5 << 32) - 20]),
    ) {
        let recorder = FlightRecorder::<2, 256>::new();
        recorder.view().start_at((era << 29).wrapping_sub(back), start);
        let (mut kept, mut model, mut refused) = (recorder.lane().unwrap(), [vec![], vec![]], 0);
        for (is_kept, record) in pushes {
            let result = if is_kept { kept.push(&record) } else { recorder.push(&record) };
            prop_assert_eq!(result, if record.len() > 120 { Err(PushError::TooLong) } else { Ok(()) });
            match result {
                Ok(()) => model[usize::from(!is_kept)].push(record),
                Err(_) => refused += 1,
            }
            let mut expected: Contents = (Vec::new(), 0);
            for (lane, records) in model.iter().enumerate() {
                let size = |from| records[from..].iter().map(|it| 8 + it.len().next_multiple_of(8)).sum::<usize>();
                let first = (0..).find(|&from| size(from) <= 256).unwrap();
                expected.0.extend((first..records.len()).map(|n| (lane, start + n as u64, records[n].clone())));
                expected.1 += start + first as u64;
            }
            prop_assert_eq!((contents(recorder.view()), recorder.dropped()), (expected, refused));
        }
    }

    #[test]
    fn garbage_reads_as_empty_and_is_recovered(garbage in prop::collection::vec(any::<u8>(), 1..SMALL_SIZE)) {
        let mut ram = Ram(std::array::from_fn(|place| garbage[place % garbage.len()]));
        let recorder = ram.attach(SMALL).unwrap();
        prop_assert_eq!((contents(recorder), recorder.dropped()), ((vec![], 0), 0));
        // SAFETY: nothing else has the recorder.
        let was_used = unsafe { recorder.recover() };
        recorder.push(b"first").unwrap();
        prop_assert_eq!(contents(recorder), (vec![(0, 0, b"first".to_vec())], 0));
        prop_assert_eq!((was_used, recorder.dropped()), (false, 0));
    }
}

#[test]
fn a_reset_keeps_the_records_and_frees_the_lanes() {
    let (mut ram, before) = Ram::at_a_reset();
    let recorder = ram.attach(SMALL).unwrap();
    assert_eq!(recorder.push(b""), Err(PushError::Busy));
    // SAFETY: the lanes were forgotten.
    assert!(unsafe { recorder.recover() });
    assert_eq!((contents(recorder), recorder.dropped()), (before, 1));
    recorder.push(b"after").unwrap();
    assert!(contents(recorder).0.contains(&(0, 40, b"after".to_vec())));
}

#[test]
fn garbage_behind_an_intact_header_reads_as_empty() {
    let header = align_of::<FlightRecorder<2, 256>>();
    for garbage in [header..SMALL_SIZE, header..3 * header, 3 * header..SMALL_SIZE] {
        let (mut ram, _) = Ram::at_a_reset();
        garbage.for_each(|place| ram.0[place] = (place * place / 7) as u8);
        let recorder = ram.attach(SMALL).unwrap();
        assert_eq!(contents(recorder), (vec![], 0));
        // SAFETY: the lanes were forgotten.
        unsafe { recorder.recover() };
        recorder.push(b"first").unwrap();
        assert_eq!(contents(recorder), (vec![(0, 0, b"first".to_vec())], 0));
    }
}

#[test]
fn a_dead_writer_costs_its_lane_until_it_is_reclaimed() {
    let (recorder, owner) = (FlightRecorder::<1, 64>::new(), Owner::new(NonZeroU32::MIN));
    let mut lane = recorder.view().with_owner(&owner).lane().unwrap();
    lane.push(b"a").unwrap();
    owner.set(NonZeroU32::MAX);
    assert_eq!(lane.push(b"x"), Err(PushError::Disowned));
    drop(lane);
    assert_eq!(recorder.push(b"x"), Err(PushError::Busy));
    // SAFETY: the owner has given up that id.
    assert_eq!(unsafe { recorder.view().reclaim(|id| id == NonZeroU32::MIN) }, 1);
    recorder.push(b"b").unwrap();
    assert_eq!(contents(recorder.view()).0, [(0, 0, b"a".to_vec()), (0, 1, b"b".to_vec())]);
    assert_eq!(recorder.dropped(), 2);
}

#[test]
fn snapshots_under_more_writers_than_lanes_are_whole_and_add_up() {
    let (recorder, is_done) = (FlightRecorder::<2, 1024>::new(), AtomicBool::new(false));
    let write = || {
        (0..20_000).map(|n| n % 99).filter(|&n| recorder.push(&[n as u8; 99][..n]).is_ok()).count()
    };
    let pushed = || {
        let (records, overwritten) = contents(recorder.view());
        for (_, _, bytes) in &records {
            assert!(bytes.iter().all(|&byte| usize::from(byte) == bytes.len()), "torn: {bytes:?}");
        }
        records.len() as u64 + overwritten
    };
    let accepted: usize = thread::scope(|scope| {
        scope.spawn(|| {
            let mut before = 0;
            while !is_done.load(Relaxed) {
                // A push that is unfinished may be in one snapshot and not in a lapped next one.
                assert!(mem::replace(&mut before, pushed()) <= before + 2);
            }
        });
        let accepted = [(); 4].map(|()| scope.spawn(write)).map(|writer| writer.join());
        is_done.store(true, Relaxed);
        accepted.into_iter().map(Result::unwrap).sum()
    });
    assert_eq!((pushed(), recorder.dropped()), (accepted as u64, 80_000 - accepted as u64));
}

#[test]
fn bad_memory_is_refused_with_its_cause() {
    let layout = FlightRecorderView::layout(SMALL).unwrap();
    assert_eq!(layout, std::alloc::Layout::new::<FlightRecorder<2, 256>>());
    let mut memory = common::Memory::new(layout);
    let error = |memory: &mut _| FlightRecorderView::init(memory, SMALL).err();
    assert_eq!(error(memory.short()), Some(MemoryError::TooSmall));
    assert_eq!(error(memory.misaligned()), Some(MemoryError::Misaligned));
    let recorder = FlightRecorderView::init(memory.exact(), SMALL).unwrap();
    assert_eq!(recorder.snapshot(&mut [0; 255], |_| ()), Err(MemoryError::TooSmall));

    let another = Geometry { lanes: 2, lane_bytes: 128 };
    assert_eq!(Ram::at_a_reset().0.attach(another).err(), Some(MemoryError::BadCapacity));
}

#[test]
fn a_64_mb_recorder_is_built_without_the_stack() {
    static RECORDER: FlightRecorder<16, { 4 << 20 }> = FlightRecorder::new();
    common::on_small_stack(|| {
        RECORDER.push(b"big").unwrap();
        assert_eq!(contents(RECORDER.view()), (vec![(0, 0, b"big".to_vec())], 0));
    });
}
