//! Another process writes anything anywhere in a shared ring, also in the middle of a call. Nobody
//! leaves the memory or loops, and the ring works again once the scribbling stops.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::record::{Geometry, RecordRingView};
use sigring_fuzz::Memory;

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Scribble {
    Word { place: u16, value: u32 },
    Nudge { place: u16, by: i8 },
}

#[derive(Arbitrary, Debug)]
enum Step {
    Scribble(Scribble),
    Push(u8),
    Reserve { len: u8, meanwhile: Scribble, commit: bool },
    PushKept { len: u8, meanwhile: Scribble },
    Drain { meanwhile: Vec<Scribble> },
}

fn scribble(memory: &Memory, scribble: Scribble) {
    let (Scribble::Word { place, .. } | Scribble::Nudge { place, .. }) = scribble;
    let words = memory.raw().len() / 4;
    // SAFETY: an aligned word inside the memory, to which no reference but an atomic one is live.
    unsafe {
        let word = memory.raw().cast::<u32>().add(usize::from(place) % words);
        word.write_volatile(match scribble {
            Scribble::Word { value, .. } => value,
            Scribble::Nudge { by, .. } => word.read_volatile().wrapping_add_signed(by.into()),
        });
    }
}

fuzz_target!(|input: (u8, u8, Vec<Scribble>, Vec<Step>)| {
    let (lanes, lane_log, before, steps) = input;
    let geometry = Geometry { lanes: 1 + usize::from(lanes % 3), lane_bytes: 32 << (lane_log % 4) };
    let memory = Memory::new(RecordRingView::layout(geometry).unwrap());
    // SAFETY: the memory is ours, all zero after the first line, and outlives the view.
    let ring = unsafe {
        memory.raw().cast::<u8>().write_bytes(0, memory.raw().len());
        RecordRingView::attach(memory.raw(), geometry).unwrap()
    };
    let mut cursors = vec![0; geometry.lanes];
    let consumer = ring.consumer().unwrap();
    before.into_iter().for_each(|each| scribble(&memory, each));
    let mut consumer = consumer.with_private_cursors(&mut cursors);

    for step in steps.into_iter().chain([Step::Drain { meanwhile: Vec::new() }]) {
        match step {
            Step::Scribble(each) => scribble(&memory, each),
            Step::Push(len) => drop(ring.push(&vec![len; len.into()])),
            Step::Reserve { len, meanwhile, commit } => {
                let Ok(mut reservation) = ring.reserve(len.into()) else { continue };
                scribble(&memory, meanwhile);
                reservation.fill(len);
                if commit {
                    reservation.commit();
                }
            }
            Step::PushKept { len, meanwhile } => {
                let Some(mut lane) = ring.lane() else { continue };
                scribble(&memory, meanwhile);
                let _ = lane.push(&vec![len; len.into()]);
            }
            Step::Drain { mut meanwhile } => {
                let records = consumer.drain(|record| {
                    meanwhile.pop().into_iter().for_each(|each| scribble(&memory, each));
                    assert!(record.copy_to(&mut [0; 256]) <= ring.max_record_len());
                });
                assert!(records <= geometry.lanes * geometry.lane_bytes / 8);
            }
        }
    }

    // SAFETY: no writer holds a lane.
    unsafe { consumer.reclaim(|_| true) };
    let mut lanes: Vec<_> = (0..geometry.lanes).map(|_| ring.lane().unwrap()).collect();
    for round in 0..geometry.lane_bytes as u64 / 8 {
        lanes.iter_mut().for_each(|lane| lane.push(&round.to_ne_bytes()).unwrap());
        let records = consumer.drain(|record| assert_eq!(record.bytes(), round.to_ne_bytes()));
        assert_eq!(records, geometry.lanes);
    }
});
