//! Operations on a registry and a handle counter, against a `HashMap`.
#![no_main]

use std::{collections::HashMap, rc::Rc};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::handle::{Handle, HandleCounter, PinError, Registry};
use sigring_fuzz::{Number, take_one};

/// Enough for two levels in the sets of free and removed slots.
const SLOTS: usize = 18;

#[derive(Arbitrary, Debug)]
enum Choice {
    Given(u8),
    Forged(Number),
}

#[derive(Arbitrary, Debug)]
enum Step {
    Insert,
    Pin(Choice),
    Unpin(u8),
    Remove(Choice),
    Collect,
    Next,
}

fuzz_target!(|input: (u8, Vec<Step>)| {
    let (generations, steps) = (usize::from(input.0.max(1)), input.1);
    let registry = Registry::<Rc<usize>, SLOTS>::with_generations_left(generations as u32);
    let counter = HandleCounter::with_handles_left(generations);
    let (mut live, mut removed) = (HashMap::new(), HashMap::new());
    let (mut given, mut objects, mut pins) = (Vec::new(), Vec::new(), Vec::new());
    let (mut numbers, mut refused, mut retired) = (Vec::new(), 0, 0);
    // A handle's low bits name its slot.
    let slot = |handle: Handle| handle.get() % SLOTS.next_power_of_two() as u64;
    let uses = |given: &[Handle], handle: Handle| {
        given.iter().filter(|&&other| slot(other) == slot(handle)).count()
    };

    for (number, step) in steps.into_iter().enumerate() {
        let choose = |choice| match choice {
            Choice::Given(back) => given.iter().rev().nth(usize::from(back % 32)).copied(),
            Choice::Forged(number) => Handle::new(Number::get(number)),
        };
        match step {
            Step::Insert => {
                let object = Rc::new(number);
                objects.push(Rc::downgrade(&object));
                let result = registry.insert(object);
                assert_eq!(result.is_ok(), live.len() + removed.len() + retired < SLOTS);
                refused += u64::from(result.is_err());
                if let Ok(handle) = result {
                    assert!(!given.contains(&handle));
                    given.push(handle);
                    live.insert(handle, number);
                }
            }
            Step::Pin(choice) => {
                let Some(handle) = choose(choice) else { continue };
                let pin = registry.pin(handle);
                let found = pin.as_ref().map(|pin| ***pin).map_err(|error| *error);
                assert_eq!(found, live.get(&handle).copied().ok_or(PinError::NotFound));
                pins.extend(pin.map(|pin| (handle, live[&handle], pin)));
            }
            Step::Unpin(choice) => {
                take_one(&mut pins, choice).inspect(|(_, value, pin)| assert_eq!(***pin, *value));
            }
            Step::Remove(choice) => {
                let Some(handle) = choose(choice) else { continue };
                assert_eq!(registry.remove(handle), live.contains_key(&handle));
                removed.extend(live.remove_entry(&handle));
            }
            Step::Collect => {
                let unpinned = |handle: &Handle, _: &mut _| pins.iter().all(|pin| pin.0 != *handle);
                let freed: Vec<_> = removed.extract_if(unpinned).collect();
                assert_eq!(registry.collect(), freed.len());
                retired +=
                    freed.iter().filter(|(one, _)| uses(&given, *one) == generations).count();
            }
            Step::Next => {
                let next = counter.next();
                assert_eq!(next.is_ok(), numbers.len() < generations);
                assert!(next.is_err() || next.ok() > numbers.last().copied());
                numbers.extend(next);
            }
        }
        objects.retain(|object| object.strong_count() != 0);
        assert_eq!(objects.len(), live.len() + removed.len());
        assert_eq!((registry.len(), registry.dropped()), (live.len(), refused));
    }
    drop(pins);
    drop(registry);
    assert!(objects.iter().all(|object| object.strong_count() == 0));
});
