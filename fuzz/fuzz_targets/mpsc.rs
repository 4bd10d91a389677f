//! The typed ring for many producers. An item may overtake only those of a producer that coexisted
//! with its own.
#![no_main]

use std::mem;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::mpsc::{MpscRing, MpscRingView, Producer};
use sigring_fuzz::{Memory, take_one};

#[derive(Arbitrary, Debug)]
enum Storage {
    Inline { before_wrap: u8 },
    Provided { lanes: u8, lane_capacity: u8 },
}

#[derive(Arbitrary, Debug)]
enum Step {
    Push,
    PushBy(u8),
    Claim,
    Release(u8),
    Pop,
    TakeOver,
    Prefault,
}

/// An item is the step that pushed it, boxed so that the sanitizer sees a copy too many or too few.
type Item = Box<usize>;

fn run(ring: MpscRingView<'_, Item>, steps: Vec<Step>) {
    // Each producer is known by the step that made it.
    let mut producers: Vec<(usize, Producer<'_, Item>)> = Vec::new();
    // Each item, its producer, and the other producers that existed at its push.
    let mut model: Vec<(usize, Option<usize>, Vec<usize>)> = Vec::new();
    let (mut consumer, mut dropped) = (ring.consumer().unwrap(), 0);
    for (number, step) in steps.into_iter().enumerate() {
        let mut pushed = None;
        match step {
            Step::PushBy(choice) if !producers.is_empty() => {
                let index = usize::from(choice) % producers.len();
                let (by, producer) = &mut producers[index];
                pushed = Some((producer.push(Box::new(number)).is_ok(), Some(*by)));
            }
            Step::Push | Step::PushBy(_) => {
                let is_accepted = ring.push(Box::new(number)).is_ok();
                assert!(is_accepted || !producers.is_empty() || model.len() == ring.capacity());
                pushed = Some((is_accepted, None));
            }
            Step::Claim => producers.extend(ring.producer().map(|producer| (number, producer))),
            Step::Release(choice) => drop(take_one(&mut producers, choice)),
            Step::Pop => match consumer.pop() {
                None => assert!(model.is_empty()),
                Some(item) => {
                    let index = model.iter().position(|known| known.0 == *item).unwrap();
                    let (_, by, others) = model.remove(index);
                    for (_, earlier_by, its_others) in &model[..index] {
                        let (by, earlier_by) = by.zip(*earlier_by).expect("overtaken");
                        assert!(others.contains(&earlier_by) && its_others.contains(&by));
                    }
                }
            },
            Step::TakeOver => {
                mem::forget(consumer);
                // SAFETY: it was forgotten.
                consumer = unsafe { ring.take_over_consumer() }.unwrap();
            }
            Step::Prefault => ring.prefault(),
        }
        if let Some((is_accepted, by)) = pushed {
            let others = producers.iter().map(|it| it.0).filter(|other| Some(*other) != by);
            model.extend(is_accepted.then(|| (number, by, others.collect())));
            dropped += u64::from(!is_accepted);
        }
        assert_eq!((consumer.len(), ring.dropped()), (model.len(), dropped));
    }
    assert_eq!(consumer.drain(drop), model.len());
}

fuzz_target!(|input: (Storage, Vec<Step>)| match input {
    (Storage::Inline { before_wrap }, steps) => {
        let ring = MpscRing::<_, 3, 128>::starting_at(usize::from(before_wrap).wrapping_neg());
        run(ring.view(), steps);
    }
    (Storage::Provided { lanes, lane_capacity }, steps) => {
        let (lanes, items) = (1 + usize::from(lanes % 7), 1 + usize::from(lane_capacity % 12));
        let mut memory = Memory::new(MpscRingView::<Item>::layout(lanes, items).unwrap());
        run(MpscRingView::init(memory.bytes(), lanes, items).unwrap(), steps);
    }
});
