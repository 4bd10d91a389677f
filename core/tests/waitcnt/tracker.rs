//! Capacity, caller-provided memory, and agreement with the rule for one operation.

use std::mem::MaybeUninit;

use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    waitcnt::{Fate, Instruction, Target, Tracker, TrackerView},
};

fn decode(text: &str, target: Target) -> Instruction {
    Instruction::decode(crate::spelled(text), target).unwrap()
}

fn loads_then_wait(tracker: &mut TrackerView, loads: u32, wait: &str) -> Vec<u32> {
    let mut retired = Vec::new();
    (0..loads).for_each(|id| tracker.step(&decode("lds", Target::Gfx9), id, |_| unreachable!()));
    tracker.step(&decode(wait, Target::Gfx9), 0, |operation| retired.push(operation.id));
    retired
}

#[test]
fn holds_more_than_the_hardware_counts() {
    let retired = loads_then_wait(&mut Tracker::<64>::new(), 40, "s_waitcnt lgkmcnt(2)");
    assert_eq!(retired, Vec::from_iter(0..38));
}

#[test]
fn an_overflow_loses_the_oldest_and_is_counted() {
    let mut tracker = Tracker::<4>::new();
    assert_eq!(loads_then_wait(&mut tracker, 7, "s_waitcnt lgkmcnt(1)"), [3, 4, 5]);
    assert_eq!((tracker.dropped(), tracker.len(), tracker.capacity()), (3, 1, 4));
    tracker.clear();
    assert!(tracker.is_empty() && tracker.dropped() == 0);
}

#[test]
fn lives_in_the_callers_memory() {
    #[repr(align(16))]
    struct Memory([MaybeUninit<u8>; 2048]);
    let Memory(memory) = &mut Memory([MaybeUninit::new(0xff); 2048]);
    let size = TrackerView::layout(8).unwrap().size();
    assert_eq!(size, size_of::<Tracker<8>>());
    for capacity in [0, 3, 8192] {
        assert_eq!(TrackerView::layout(capacity), Err(MemoryError::BadCapacity));
    }
    assert_eq!(TrackerView::init(&mut memory[..size - 1], 8).unwrap_err(), MemoryError::TooSmall);
    assert_eq!(TrackerView::init(&mut memory[1..], 8).unwrap_err(), MemoryError::Misaligned);
    let tracker = TrackerView::init(&mut memory[..size], 8).unwrap();
    assert_eq!(loads_then_wait(tracker, 9, "s_waitcnt lgkmcnt(6)"), [1, 2]);
    assert_eq!((tracker.dropped(), tracker.capacity()), (1, 8));
}

const OPERATIONS: &str = "load|load|store|lds|lds|scalar|flat|s_sendmsg 1|v_nop";
const WAITS: [(Target, &str); 3] = [
    (Target::Gfx9, "s_waitcnt vmcnt(#)|s_waitcnt lgkmcnt(#)|ds_gws_init|s_waitcnt expcnt(#)"),
    (Target::Gfx11, "s_waitcnt vmcnt(#) lgkmcnt(1)|s_waitcnt_vscnt null, #|s_wait_idle"),
    (Target::Gfx1250, "s_wait_loadcnt_dscnt 0x10#|s_wait_xcnt #|s_wait_kmcnt #|s_wait_idle"),
];

proptest! {
    #![proptest_config(crate::common::seeded(500))]

    #[test]
    fn agrees_with_following_each_operation_alone(
        (target, waits) in prop::sample::select(&WAITS[..]),
        picks in prop::collection::vec((any::<prop::sample::Index>(), 0..4_u8), 0..60),
    ) {
        let texts: Vec<_> = OPERATIONS.split('|').chain(waits.split('|')).collect();
        let mut tracker = Tracker::<64>::new();
        let mut pending = Vec::new();
        for (id, (pick, count)) in (0..).zip(picks) {
            let instruction = decode(&pick.get(&texts).replace('#', &count.to_string()), target);
            let (mut expected, mut retired) = (Vec::new(), Vec::new());
            pending.retain_mut(|(id, lane, younger)| {
                let fate = instruction.fate(*lane, *younger);
                match fate {
                    Fate::Pending(now) => *younger = now,
                    Fate::Retired => expected.push((lane.counter(), *id)),
                    Fate::Drained => {}
                }
                matches!(fate, Fate::Pending(_))
            });
            pending.extend(instruction.lanes().map(|lane| (id, lane, 0)));
            tracker.step(&instruction, id, |one| retired.push((one.counter, one.id)));
            expected.sort_by_key(|(counter, _)| *counter);
            retired.sort_by_key(|(counter, _)| *counter);
            prop_assert_eq!(retired, expected);
            prop_assert_eq!(tracker.len(), pending.len());
        }
    }
}
