//! Operations on a flight recorder against a list per lane. Then anything is written anywhere in
//! it: nobody leaves the memory or loops, and `recover` makes it work again.
#![no_main]

use std::mem;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::flight::{FlightRecorderView, Geometry, PushError};
use sigring_fuzz::{Memory, Number, take_one};

#[derive(Arbitrary, Debug)]
enum Step {
    Push(u8),
    Keep,
    PushKept { choice: u8, len: u8 },
    Release(u8),
    Reset,
}

#[derive(Arbitrary, Debug)]
struct Input {
    lanes: u8,
    lane_log: u8,
    before_wrap: u8,
    count_before_wrap: u8,
    steps: Vec<Step>,
    /// A word's place, what is added to it, and the length of a push afterwards.
    scribbles: Vec<(u16, Number, u8)>,
}

/// Each record's lane, number and bytes, and how many were overwritten.
fn contents(recorder: FlightRecorderView<'_>) -> (Vec<(usize, u64, Vec<u8>)>, u64) {
    let (mut buffer, mut records) = (vec![0; recorder.geometry().lane_bytes], Vec::new());
    let summary = recorder.snapshot(&mut buffer, |record| {
        assert!(record.bytes().len() <= recorder.max_record_len());
        records.push((record.lane(), record.number(), record.bytes().to_vec()));
    });
    assert_eq!(summary.unwrap().records, records.len());
    (records, summary.unwrap().overwritten)
}

fn follow_the_model(recorder: FlightRecorderView<'_>, start: u64, steps: Vec<Step>) {
    let Geometry { lanes, lane_bytes } = recorder.geometry();
    // For each lane, how many were overwritten and the records that are left.
    let mut model = vec![(start, Vec::<Vec<u8>>::new()); lanes];
    let (mut kept, mut dropped) = (Vec::new(), 0);
    for (number, step) in steps.into_iter().enumerate() {
        let free = (0..lanes).find(|free| kept.iter().all(|(_, lane)| lane != free));
        let mut push = |lane: Option<usize>, len: u8, call: &mut dyn FnMut(&[u8]) -> _| {
            let record: Vec<_> = (0..len).map(|byte| byte ^ number as u8).collect();
            let is_too_long = record.len() > lane_bytes / 2 - 8;
            let lane =
                if is_too_long { Err(PushError::TooLong) } else { lane.ok_or(PushError::Busy) };
            assert_eq!(lane.map(drop), call(&record));
            let Ok(lane) = lane else { return dropped += 1 };
            let (overwritten, records) = &mut model[lane];
            records.push(record);
            while records.iter().map(|it| 8 + it.len().next_multiple_of(8)).sum::<usize>()
                > lane_bytes
            {
                records.remove(0);
                *overwritten += 1;
            }
        };
        match step {
            Step::Push(len) => push(free, len, &mut |record| recorder.push(record)),
            Step::Keep => kept.extend(recorder.lane().map(|lane| (lane, free.unwrap()))),
            Step::PushKept { choice, len } => {
                let Some((mut lane, index)) = take_one(&mut kept, choice) else { continue };
                push(Some(index), len, &mut |record| lane.push(record));
                kept.push((lane, index));
            }
            Step::Release(choice) => drop(take_one(&mut kept, choice)),
            Step::Reset => {
                kept.drain(..).for_each(mem::forget);
                // SAFETY: every lane was just forgotten.
                assert!(unsafe { recorder.recover() });
            }
        }
        let numbered = model.iter().enumerate().flat_map(|(lane, (first, records))| {
            (*first..).zip(records).map(move |(number, record)| (lane, number, record.clone()))
        });
        assert_eq!(contents(recorder), (numbered.collect(), model.iter().map(|lane| lane.0).sum()));
        assert_eq!(recorder.dropped(), dropped);
    }
}

fuzz_target!(|input: Input| {
    let lanes = 1 + usize::from(input.lanes % 3);
    let geometry = Geometry { lanes, lane_bytes: 32 << (input.lane_log % 5) };
    let memory = Memory::new(FlightRecorderView::layout(geometry).unwrap());
    // SAFETY: the memory is ours, and outlives the view.
    let recorder = unsafe { FlightRecorderView::attach(memory.raw(), geometry) }.unwrap();
    // SAFETY: there is no writer yet.
    assert!(!unsafe { recorder.recover() });
    let start = (1 << 32) - u64::from(input.count_before_wrap);
    recorder.start_at(u32::from(input.before_wrap).wrapping_neg(), start);
    follow_the_model(recorder, start, input.steps);

    for (place, added, len) in input.scribbles {
        // SAFETY: an aligned word inside the memory, to which only atomic references are live.
        unsafe {
            let word =
                memory.raw().cast::<u32>().add(usize::from(place) % (memory.raw().len() / 4));
            word.write_volatile(word.read_volatile().wrapping_add(added.get() as u32));
        }
        // A scribble on the stamp may leave that of another geometry.
        if recorder.snapshot(&mut [0; 512], |_| ()).is_ok() {
            contents(recorder);
        }
        let _ = recorder.push(&vec![len; len.into()]);
    }
    // SAFETY: no writer holds a lane.
    unsafe { recorder.recover() };
    recorder.push(b"after").unwrap();
    let (records, _) = contents(recorder);
    assert_eq!(records.iter().rfind(|record| record.0 == 0).unwrap().2, b"after");
});
