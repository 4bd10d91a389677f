//! Operations on a tally, against a `BTreeMap`.
#![no_main]

use std::collections::BTreeMap;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::tally::{Entry, ReadError, Tally, TallyView};
use sigring_fuzz::{Memory, Number};

#[derive(Arbitrary, Debug)]
enum Step {
    Add { index: u8, address: Number, weight: Number, shard: Option<(usize, usize)> },
    AddSlice { index: u8, addresses: Vec<u8> },
    AddPairs { index: u8, pairs: Vec<(u8, u8)> },
    Merge { index: u8, addresses: Vec<u8> },
    Read { index: Option<u8>, room: u8 },
}

/// Counts by address and index, which is the order of a read.
type Counts = BTreeMap<(u64, u32), u128>;

fn counts(tally: &TallyView) -> Counts {
    let mut counts = Counts::new();
    for Entry { index, address, count } in tally.iter() {
        *counts.entry((address, index)).or_default() += u128::from(count);
    }
    counts
}

fn narrow(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

fuzz_target!(|input: (u8, Vec<Step>)| {
    let capacity = 1 << (input.0 % 9);
    let mut memory = Memory::new(TallyView::layout(capacity).unwrap());
    let tally = TallyView::init(memory.bytes(), capacity).unwrap();
    // A batch says only how much had room, so its twin is fed one key at a time.
    let mut twin_memory = Memory::new(TallyView::layout(capacity).unwrap());
    let twin = TallyView::init(twin_memory.bytes(), capacity).unwrap();
    let (mut model, mut dropped) = (Counts::new(), 0);

    for step in input.1 {
        let mut add = |index: u32, address: u64, weight: u64, (number, shards)| {
            let had_room = twin.shard(number, shards).add_weighted(index, address, weight);
            let count = model.get(&(address, index)).copied().unwrap_or(0) + u128::from(weight);
            if !had_room {
                assert!(count > TallyView::MAX_COUNT.into() || twin.len() >= capacity.min(32));
                dropped += u128::from(weight);
            } else if weight != 0 {
                model.insert((address, index), count);
            }
            had_room
        };
        match step {
            Step::Add { index, address, weight, shard } => {
                let (index, address, weight) = (index.into(), address.get(), weight.get());
                let had_room = match shard {
                    Some((number, of)) => {
                        tally.shard(number, of).add_weighted(index, address, weight)
                    }
                    None => tally.add_weighted(index, address, weight),
                };
                assert_eq!(had_room, add(index, address, weight, shard.unwrap_or((0, 1))));
            }
            Step::AddSlice { index, addresses } => {
                let addresses: Vec<_> = addresses.into_iter().map(u64::from).collect();
                let added =
                    addresses.iter().filter(|&&at| add(index.into(), at, 1, (0, 1))).count();
                assert_eq!(tally.add_slice(index.into(), &addresses), added);
            }
            Step::AddPairs { index, pairs } => {
                let pairs: Vec<_> = pairs.into_iter().map(|(a, w)| (a.into(), w.into())).collect();
                let added =
                    pairs.iter().filter(|(at, w)| add(index.into(), *at, *w, (0, 1))).count();
                assert_eq!(tally.add_pairs(index.into(), &pairs), added);
            }
            Step::Merge { index, addresses } => {
                let other = Tally::<8>::new();
                addresses.into_iter().for_each(|at| _ = other.add(index.into(), at.into()));
                let refused =
                    other.iter().filter(|e| !add(e.index, e.address, e.count, (0, 1))).count();
                assert_eq!(tally.merge(&other), refused == 0);
                dropped += u128::from(other.dropped());
            }
            Step::Read { index, room } => {
                let wanted =
                    model.iter().filter(|(key, _)| index.is_none_or(|i| key.1 == i.into()));
                let expected: Vec<_> = wanted
                    .map(|(&(address, index), &count)| Entry {
                        index,
                        address,
                        count: narrow(count),
                    })
                    .collect();
                let mut buffer = vec![Entry::default(); room.into()];
                match index {
                    Some(index) => {
                        check_read(tally.read(index.into(), &mut buffer), &expected, room)
                    }
                    None => check_read(tally.read_all(&mut buffer), &expected, room),
                }
            }
        }
        assert_eq!(tally.dropped(), narrow(dropped));
    }
    assert_eq!(counts(tally), model);
});

fn check_read(read: Result<&[Entry], ReadError>, expected: &[Entry], room: u8) {
    match read {
        Ok(entries) => assert_eq!(entries, expected),
        Err(error) => assert!(usize::from(room) < expected.len() && expected.len() <= error.needed),
    }
}
