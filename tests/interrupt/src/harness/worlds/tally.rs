//! The tally. An abandoned add costs one slot, and its weight is counted whole or not at all.

use std::{cell::RefCell, collections::BTreeMap};

use sigring_core::tally::{Entry, Tally, TallyView};

use super::memory;
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const INDEX: u32 = 7;
/// In every state but the empty one.
const OLD: u64 = 0x1000;
const NEW: u64 = 0x2000;
/// Too much to add without looking at the sum.
const HEAVY: u64 = 1 << 50;

/// A call, and how many of its pairs had room once it has returned.
struct Call {
    pairs: Vec<(u64, u64)>,
    had_room: Option<usize>,
}

pub struct Counts {
    tally: &'static TallyView,
    /// The same tally, if it has 4 slots.
    inline: Option<&'static Tally<4>>,
    calls: RefCell<Vec<Call>>,
}

impl Counts {
    fn new(capacity: usize, keys: u64) -> Self {
        let inline = (capacity == 4).then(|| &*Box::leak(Box::new(Tally::new())));
        let view =
            || TallyView::init(memory(TallyView::layout(capacity).unwrap()), capacity).unwrap();
        let tally = inline.map_or_else(|| &*view(), |tally| &**tally);
        (0..keys).fold(Self { tally, inline, calls: RefCell::default() }, |world, key| {
            world.with(OLD + key, 1)
        })
    }

    fn with(self, address: u64, weight: u64) -> Self {
        self.add_weighted(address, weight);
        self
    }

    /// Fills `count` of 4 slots, from where the search for `address` starts, and then adds [`OLD`].
    fn crowded(address: u64, count: usize) -> Self {
        // A shard of one slot starts there, and makes a twin unless the key is there already.
        let is_home = |&slot: &usize| {
            let tally = Tally::<4>::new();
            tally.add(INDEX, address)
                && tally.shard(slot, 4).add(INDEX, address)
                && tally.len() == 1
        };
        let (world, home) = (Self::new(4, 0), (0..4).find(is_home).unwrap());
        for slot in home..home + count {
            let other = 0x4000 + slot as u64;
            world.enter(&[(other, 1)], move |tally| tally.shard(slot, 4).add(INDEX, other).into());
        }
        world.with(OLD, 1)
    }

    fn enter(&self, pairs: &[(u64, u64)], call: impl FnOnce(&'static TallyView) -> usize) {
        let (tally, number) = (self.tally, self.calls.borrow().len());
        self.calls.borrow_mut().push(Call { pairs: pairs.to_vec(), had_room: None });
        let had_room = stepped(move || call(tally));
        self.calls.borrow_mut()[number].had_room = Some(had_room);
    }

    fn add(&self, address: u64) {
        self.enter(&[(address, 1)], move |tally| tally.add(INDEX, address).into());
    }

    fn add_weighted(&self, address: u64, weight: u64) {
        self.enter(&[(address, weight)], move |tally| {
            tally.add_weighted(INDEX, address, weight).into()
        });
    }

    fn add_in_shard(&self, caller: Caller) {
        let address = NEW + caller as u64;
        self.enter(&[(address, 1)], move |tally| {
            tally.shard(caller as usize, 2).add(INDEX, address).into()
        });
    }

    /// Whoever finds the shard owned adds as anybody may.
    fn add_as_owner(&self, _: Caller) {
        let Some(inline) = self.inline else { return };
        self.enter(&[(OLD, 1), (OLD, 1)], move |tally| match inline.claim_shard(0, 1) {
            Ok(mut shard) => {
                usize::from(shard.add(INDEX, OLD)) + usize::from(shard.add(INDEX, OLD))
            }
            Err(_) => tally.add_slice(INDEX, &[OLD; 2]),
        });
    }

    fn add_slice(&self, _: Caller) {
        let addresses = &[OLD, NEW][..];
        self.enter(&[(OLD, 1), (NEW, 1)], move |tally| tally.add_slice(INDEX, addresses));
    }

    fn add_pairs(&self, _: Caller) {
        let pairs = &[(NEW, 16), (OLD, 256)][..];
        self.enter(pairs, move |tally| tally.add_pairs(INDEX, pairs));
    }

    fn merge(&self, _: Caller) {
        let other = Tally::<1>::new();
        other.add_weighted(INDEX, NEW, 4);
        self.enter(&[(NEW, 4)], |tally| tally.merge(&other).into());
    }

    /// Each key's weight, from the calls that are `wanted`.
    fn weights(&self, wanted: impl Fn(&Call) -> bool) -> BTreeMap<u64, u128> {
        sum(self
            .calls
            .borrow()
            .iter()
            .filter(|call| wanted(call))
            .flat_map(|call| call.pairs.clone()))
    }

    fn surely_counted(&self) -> BTreeMap<u64, u128> {
        self.weights(|call| call.had_room == Some(call.pairs.len()))
    }

    /// Each count lies between what was surely in before the read and what may be in after it.
    fn check_read(&self, before: &BTreeMap<u64, u128>, entries: &[Entry]) {
        assert!(entries.iter().all(|entry| entry.index == INDEX), "a torn key");
        let seen = sum(entries.iter().map(|entry| (entry.address, entry.count)));
        let most = self.weights(|call| call.had_room != Some(0));
        assert!(
            before.iter().all(|(key, least)| seen.get(key) >= Some(least)),
            "counts went missing"
        );
        assert!(
            seen.iter().all(|(key, count)| most.get(key) >= Some(count)),
            "counts from nowhere"
        );
    }

    fn read(&self, call: impl FnOnce(&TallyView, &mut [Entry]) -> usize) {
        let (tally, before) = (self.tally, self.surely_counted());
        let mut buffer = vec![Entry::default(); tally.capacity()];
        let len = stepped(|| call(tally, &mut buffer));
        self.check_read(&before, &buffer[..len]);
    }

    fn iterate(&self, _: Caller) {
        self.read(|tally, buffer| {
            tally.iter().zip(buffer).fold(0, |len, (entry, place)| {
                *place = entry;
                len + 1
            })
        });
    }

    fn dropped(&self, _: Caller) {
        let (tally, before) = (self.tally, self.weights(|call| call.had_room == Some(0)));
        let dropped = stepped(move || tally.dropped());
        assert!(dropped >= saturated(before.values().sum()), "the drop count went back");
    }
}

fn sum(pairs: impl Iterator<Item = (u64, u64)>) -> BTreeMap<u64, u128> {
    let mut sums = BTreeMap::new();
    pairs.for_each(|(address, weight)| *sums.entry(address).or_default() += u128::from(weight));
    sums
}

fn saturated(count: u128) -> u64 {
    count.try_into().unwrap_or(u64::MAX)
}

impl World for Counts {
    const NAME: &str = "Tally, 4 slots and 128";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(4, 0)),
        State::new("one slot left, and the known key past its home", || Self::crowded(OLD, 2)),
        State::new("full", || Self::new(4, 4)),
        State::new("a count at its limit, and the new key's home taken", || {
            Self::crowded(NEW, 1).with(OLD, TallyView::MAX_COUNT - 2)
        }),
        State::large("128 slots, nearly all in use", || Self::new(128, 160)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("add to a known key", |world, _| world.add(OLD)),
        Operation::handler_safe("add of a new key", |world, _| world.add(NEW)),
        Operation::handler_safe("add_weighted of 2^50", |world, _| world.add_weighted(OLD, HEAVY)),
        Operation::handler_safe("shard, add", Self::add_in_shard),
        Operation::handler_safe("claim_shard, 2 adds, drop", Self::add_as_owner),
        Operation::handler_safe("add_slice of 2", Self::add_slice),
        Operation::handler_safe("add_pairs of 2", Self::add_pairs),
        Operation::handler_safe("merge of 1 slot", Self::merge),
        Operation::handler_safe("iter", Self::iterate),
        Operation::handler_safe("dropped", Self::dropped),
        Operation::not_for_handlers("read_all", |world, _| {
            world.read(|tally, buffer| tally.read_all(buffer).unwrap().len());
        }),
    ];

    fn check(&'static self, abandoned: bool) {
        let tally = self.tally;
        let check_accounts = || {
            self.check_read(&self.surely_counted(), &tally.iter().collect::<Vec<_>>());
            let counted: u128 = tally.iter().map(|entry| u128::from(entry.count)).sum();
            let mut offered: u128 = self.weights(|call| call.had_room.is_some()).values().sum();
            let adds_up = |offered: u128| {
                offered.checked_sub(counted).map(saturated) == Some(tally.dropped())
            };
            let mut is_exact = adds_up(offered);
            // An abandoned call got through some of its pairs.
            for call in self.calls.borrow().iter().filter(|call| call.had_room.is_none()) {
                for &(_, weight) in &call.pairs {
                    offered += u128::from(weight);
                    is_exact |= adds_up(offered);
                }
            }
            assert!(is_exact, "{offered} offered, {counted} counted, {} dropped", tally.dropped());
        };
        check_accounts();
        if tally.capacity() == 4 {
            (0..4).for_each(|key| self.add(0x3000 + key));
            assert!(tally.len() + usize::from(abandoned) >= 4, "slots are lost");
            check_accounts();
        }
    }
}
