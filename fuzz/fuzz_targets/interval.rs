//! Pins, adds and takes on intervals of both kinds of table, against a `BTreeMap`.
#![no_main]

use std::{collections::BTreeMap, mem};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::{interval::Intervals, stack::StackTable, tally::Tally};
use sigring_fuzz::{Number, take_one};

#[derive(Arbitrary, Debug)]
enum Step {
    Pin,
    Unpin(u8),
    /// Under a pin that is held, or else under one of its own.
    Add {
        pin: u8,
        key: u8,
        weight: Number,
    },
    Take,
}

#[derive(Default)]
struct Model {
    counts: BTreeMap<u64, u128>,
    dropped: u64,
}

impl Model {
    fn enter(&mut self, had_room: bool, key: u64, weight: u64) {
        if !had_room {
            self.dropped = self.dropped.saturating_add(weight);
        } else if weight != 0 {
            *self.counts.entry(key).or_default() += u128::from(weight);
        }
    }
}

fn stack(key: u64) -> Vec<u64> {
    vec![key; 1 + key as usize % 10]
}

fuzz_target!(|input: (u8, Vec<Step>)| {
    let (mut keys, stacks) =
        (Intervals::<Tally<8>, 2>::default(), Intervals::<StackTable<64>, 4>::default());
    keys.skip_pins(usize::from(input.0).wrapping_neg());
    let (mut pins, mut models) = (Vec::new(), <[Model; 2]>::default());

    for step in input.1.into_iter().chain([Step::Take]) {
        match step {
            Step::Pin => pins.push((keys.pin(), stacks.pin())),
            Step::Unpin(choice) => drop(take_one(&mut pins, choice)),
            Step::Add { pin, key, weight } => {
                let (key, weight, own) = (key.into(), weight.get(), (keys.pin(), stacks.pin()));
                let (tally, table) = pins.get(usize::from(pin)).unwrap_or(&own);
                models[0].enter(tally.add_weighted(0, key, weight), key, weight);
                models[1].enter(table.add_weighted(&stack(key), weight).is_some(), key, weight);
            }
            Step::Take => {
                let mut taken = <[Model; 2]>::default();
                keys.take(|entry| taken[0].enter(true, entry.address, entry.count)).unwrap();
                let result = stacks.take(|entry| {
                    let key = entry.frames().next().unwrap();
                    assert!(entry.frames().eq(stack(key)));
                    taken[1].enter(true, key, entry.count);
                });
                result.unwrap();
                for (taken, model) in taken.iter().zip(&mut models) {
                    assert_eq!(taken.counts, mem::take(&mut model.counts));
                }
                let is_emptied = || stacks.pin().is_empty();
                assert!(pins.len() > 2 || is_emptied(), "a spare table was not used");
            }
        }
        assert_eq!([keys.dropped(), stacks.dropped()], models.each_ref().map(|m| m.dropped));
    }
});
