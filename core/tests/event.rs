//! The event set against its rules, a plain model, and a brute-force split.
#![cfg(not(loom))]

mod common;

use std::{collections::BTreeSet, mem::MaybeUninit};

use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    event::{
        Block, BlockLimit, Event, EventSet, EventSetView, GFX90A, GFX942, InsertError,
        MAX_CAPACITY, PassError, Slot, SortedEvents,
    },
};

#[repr(align(16))]
struct Memory([MaybeUninit<u8>; 512]);

impl Memory {
    fn dirty() -> Self {
        Self([MaybeUninit::new(0xa5); 512])
    }
}

fn sq(id: u32, flags: u32) -> Event {
    Event::new(Block::SQ, 0, id).with_flags(flags)
}

fn set_of(events: &[Event]) -> EventSet<64> {
    let mut set = EventSet::new();
    set.insert_slice(events).unwrap();
    set
}

fn spelled(set: &SortedEvents) -> String {
    let spell = |slot: &Slot| {
        let mark = if slot.is_internal() { "i" } else { "" };
        format!("{}/{}{mark}", slot.event().id, slot.event().flags)
    };
    set.slots().iter().map(spell).collect::<Vec<_>>().join(" ")
}

#[test]
fn accumulators_get_their_bases() {
    const H: u32 = (1 << 31) + 5;
    for (request, result) in [
        (&[sq(7, 0), sq(5, 0), sq(7, 0)][..], "5/0 7/0"),
        (&[sq(5, 1)], "5/0i 5/1"),
        (&[sq(5, 1), sq(5, 0)], "5/0 5/1"),
        (&[sq(5, 1), sq(5, 2)], "5/0i 5/1 5/0i 5/2"),
        (&[sq(5, 2), sq(5, 0), sq(5, 1)], "5/0 5/1 5/0i 5/2"),
        (&[sq(5, 2), sq(H, 2)], "5/0i 5/2 2147483653/0i 2147483653/2"),
        (&[], ""),
    ] {
        assert_eq!(spelled(&set_of(request)), result);
    }
}

#[test]
fn a_full_set_refuses_and_stays_as_it_was() {
    let mut set = EventSet::<3>::new();
    set.insert_slice(&[sq(5, 1); 100]).unwrap();
    assert_eq!(set.insert(sq(4, 1)), Err(InsertError::Full));
    assert_eq!(set.insert_slice(&[sq(5, 0), sq(1, 0), sq(2, 0)]), Err(InsertError::Full));
    assert_eq!(spelled(&set), "5/0i 5/1");
    set.insert_slice(&[sq(5, 0), sq(1, 0)]).unwrap();
    assert_eq!(spelled(&set), "1/0 5/0 5/1");
    set.clear();
    assert!(set.is_empty());
}

#[test]
fn unfit_memory_is_refused() {
    let memory = &mut Memory::dirty().0;
    for capacity in [0, MAX_CAPACITY + 1, usize::MAX] {
        assert_eq!(EventSetView::layout(capacity), Err(MemoryError::BadCapacity));
    }
    assert_eq!(EventSetView::init(memory, 32).unwrap_err(), MemoryError::TooSmall);
    assert_eq!(EventSetView::init(&mut memory[1..], 2).unwrap_err(), MemoryError::Misaligned);
    let set = EventSetView::init(memory, 31).unwrap();
    assert_eq!((set.capacity(), size_of_val(set)), (31, EventSetView::layout(31).unwrap().size()));
}

#[test]
fn presets_split_by_block_and_instance() {
    let tcc = |instance, id| Event::new(Block::TCC, instance, id);
    let events: Vec<_> = (0..4).flat_map(|id| [tcc(0, id), tcc(1, id), sq(id, 1)]).collect();
    let mut set = set_of(&events);
    assert_eq!(set.passes(GFX90A).unwrap().len(), 1);
    set.insert(sq(9, 0)).unwrap();
    let sizes: Vec<_> = set.passes(GFX942).unwrap().map(Iterator::count).collect();
    assert_eq!(sizes, [16, 1]);
}

#[test]
fn an_event_that_no_pass_can_count_is_named() {
    let refusal = |event, limits| set_of(&[event]).passes(limits).unwrap_err();
    let flagged = Event::new(Block::TA, 0, 1).with_flags(1);
    assert_eq!(refusal(flagged, GFX942), PassError::IllegalFlags(flagged));
    let foreign = Event::new(Block(99), 0, 1);
    assert_eq!(refusal(foreign, GFX942), PassError::UnknownBlock(foreign));
    let [none, one] = [0, 1].map(|registers| [BlockLimit { registers, ..GFX942[0] }]);
    assert_eq!(refusal(sq(1, 0), &none), PassError::TooFewRegisters(sq(1, 0)));
    assert_eq!(refusal(sq(1, 1), &one), PassError::TooFewRegisters(sq(1, 1)));
}

/// The rules, written the slow way: each register's event, and whether it is internal.
fn model(requests: &BTreeSet<Event>) -> Vec<(Event, bool)> {
    let mut slots = Vec::new();
    for &event in requests {
        let base = event.with_flags(0);
        if event.flags != 0 && slots.last() != Some(&(base, false)) {
            slots.push((base, true));
        }
        slots.push((event, false));
    }
    slots
}

fn fits(slots: impl Iterator<Item = Event> + Clone, limits: &[BlockLimit]) -> bool {
    slots.clone().all(|event| {
        let rivals =
            slots.clone().filter(|e| (e.block, e.instance) == (event.block, event.instance));
        let limit = limits.iter().find(|limit| limit.block == event.block).unwrap();
        rivals.count() <= usize::from(limit.registers)
    })
}

/// Tries every way to share out `requests`, each pass bringing the internal events that it needs.
fn fewest_passes(
    requests: &[Event],
    passes: &mut Vec<BTreeSet<Event>>,
    limits: &[BlockLimit],
) -> usize {
    let Some((&event, rest)) = requests.split_first() else { return passes.len() };
    passes.push([event].into());
    let mut fewest = fewest_passes(rest, passes, limits);
    passes.pop();
    for index in 0..passes.len() {
        passes[index].insert(event);
        if fits(model(&passes[index]).iter().map(|slot| slot.0), limits) {
            fewest = fewest.min(fewest_passes(rest, passes, limits));
        }
        passes[index].remove(&event);
    }
    fewest
}

/// Few values, so that events meet, and the ends of each field's range.
fn events(most: usize) -> impl Strategy<Value = Vec<Event>> {
    let half = || prop_oneof![6 => Just(0), 1 => Just(u16::MAX)];
    let id = prop::sample::select(&[0, 1, 5, (1 << 31) + 5, u32::MAX][..]);
    let flags = prop::sample::select(&[0, 0, 0, 1, 2, u32::MAX][..]);
    let event = (half(), half(), id, flags).prop_map(|(block, instance, id, flags)| Event {
        block: Block(block),
        instance,
        id,
        flags,
    });
    prop::collection::vec(event, 0..=most)
}

proptest! {
    #![proptest_config(common::seeded(1000))]

    #[test]
    fn both_homes_follow_the_model(steps in prop::collection::vec((events(16), events(4)), 1..6)) {
        let mut memory = Memory::dirty();
        let view = EventSetView::init(&mut memory.0, 14).unwrap();
        let mut set = EventSet::<14>::new();
        let mut requests = BTreeSet::new();
        for (added, removed) in steps {
            let grown: BTreeSet<_> = requests.iter().chain(&added).copied().collect();
            let fitted = model(&grown).len() <= 14;
            prop_assert_eq!(set.insert_slice(&added).is_ok(), fitted);
            prop_assert_eq!(view.insert_slice(&added).is_ok(), fitted);
            if fitted {
                requests = grown;
            }
            for &event in &removed {
                let requested = requests.remove(&event);
                prop_assert_eq!((set.remove(event), view.remove(event)), (requested, requested));
            }

            let slots: Vec<_> = set.slots().iter().map(|s| (s.event(), s.is_internal())).collect();
            prop_assert_eq!(&slots, &model(&requests));
            prop_assert_eq!(set.slots(), view.slots());
            prop_assert_eq!(set.len(), requests.len());
            prop_assert!(set.iter().eq(requests.iter().copied()));
            for event in added.iter().chain(&removed).flat_map(|&e| [e, e.with_flags(0)]) {
                let slot = slots.iter().position(|&slot| slot == (event, false));
                let result = requests.iter().position(|&request| request == event);
                prop_assert_eq!(set.find(event).map(|at| (at.slot, at.result)), slot.zip(result));
            }
        }
    }

    #[test]
    fn passes_are_valid_and_as_few_as_brute_force_finds(
        events in events(9),
        registers in [2..6u16, 2..6u16],
    ) {
        let limits = [(0, registers[0]), (u16::MAX, registers[1])]
            .map(|(block, registers)| BlockLimit { block: Block(block), registers, accumulates: true });
        let set = set_of(&events);
        let requests: Vec<_> = set.iter().collect();
        let passes = set.passes(&limits).unwrap();
        prop_assert_eq!(passes.len(), fewest_passes(&requests, &mut Vec::new(), &limits));

        let mut results = vec![None; set.len()];
        for pass in passes {
            let slots: Vec<_> = pass.clone().map(|s| (s.event(), s.is_internal())).collect();
            let requested = slots.iter().filter(|slot| !slot.1).map(|slot| slot.0).collect();
            prop_assert_eq!(&slots, &model(&requested));
            prop_assert!(fits(pass.clone().map(Slot::event), &limits));
            for slot in pass {
                if let Some(result) = slot.result() {
                    prop_assert_eq!(results[result].replace(slot.event()), None);
                }
            }
        }
        prop_assert!(results.into_iter().eq(requests.into_iter().map(Some)));
    }
}
