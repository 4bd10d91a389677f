//! The rule cache, and a walk that fills it. An abandoned insert or promotion costs one slot.

use std::cell::Cell;

use sigring_core::{
    range::{Range, RangeTable},
    stack::{Arch, LoadedCode, Registers, Rule, RuleCache, SliceMemory, Stop, walk},
};
use sigring_test_support::eh_frame;

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const SLOTS: usize = 4;
/// In every state but the empty one.
const OLD: u32 = 1;
const NEW: u32 = 100;
const SHARING_A_HOME: [u64; 2] = [0, 4 * SLOTS as u64];

pub struct Rules {
    cache: RuleCache<SLOTS>,
    modules: RangeTable<2>,
    /// Where a function is that has pushed a word.
    code: u64,
    refused: Cell<u64>,
}

impl Rules {
    fn new(keys: u32) -> Self {
        let bytes = eh_frame::module(eh_frame::X86_64, &[Some(&[0x0e, 16])]).bytes.leak();
        let start = bytes.as_ptr().expose_provenance() as u64;
        let (cache, modules, code) = (RuleCache::new(), RangeTable::new(), start + eh_frame::CODE);
        let mut ranges = [
            Range { start, size: bytes.len() as u64, id: LoadedCode::DATA },
            Range { start: code, size: 0x100, id: start },
        ];
        let mut publisher = modules.publisher().unwrap();
        publisher.build(&mut ranges).unwrap();
        publisher.publish().unwrap();
        drop(publisher);
        let world = Self { cache, modules, code, refused: Cell::new(0) };
        (OLD..OLD + keys).for_each(|key| world.insert(key));
        world
    }

    /// Each key differs from the others in every word of its slot.
    fn insert(&self, key: u32) {
        let cache = &*self.cache;
        if !stepped(move || cache.insert(key, key.into(), Rule::from_bits(key.into()))) {
            self.refused.update(|refused| refused + 1);
        }
    }

    fn get(&self, key: u32) -> bool {
        let cache = &*self.cache;
        let found = stepped(move || cache.get(key, key.into()));
        assert!(found.is_none_or(|rule| rule.to_bits() == key.into()), "another key's rule");
        found.is_some()
    }

    fn promote(&self, _: Caller) {
        let cache = &*self.cache;
        // The later one first, since it is in a spare slot.
        for key in SHARING_A_HOME.into_iter().rev() {
            let found = stepped(move || cache.get_and_promote(0, key));
            assert!(found.is_none_or(|rule| rule.to_bits() == key), "another key's rule");
        }
    }

    fn with_a_shared_home(self) -> Self {
        SHARING_A_HOME
            .into_iter()
            .for_each(|key| assert!(self.cache.insert(0, key, Rule::from_bits(key))));
        self
    }

    fn walk(&self, _: Caller) {
        let words = [0, self.code + 1, 0, 0].map(u64::to_le_bytes);
        let registers = Registers { pc: self.code, sp: 0x8000, fp: 0, lr: 0 };
        let (mut stack, mut frames) = (SliceMemory::new(0x8000, words.as_flattened()), [0; 3]);
        let walk = stepped(|| {
            // SAFETY: the tables are never freed. The code has a rule, so it is never read.
            let mut code = unsafe { LoadedCode::new(self.modules.pin(), &self.cache) };
            walk(Arch::X86_64, registers, &mut stack, &mut code, &mut frames)
        });
        assert_eq!((frames, walk.stop), ([self.code, self.code + 1, 0], Stop::NotCode));
    }
}

impl World for Rules {
    const NAME: &str = "Rule cache, 4 slots";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(0)),
        State::new("two keys with one home", || Self::new(0).with_a_shared_home()),
        State::new("full", || Self::new(SLOTS as u32)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("get", |world, _| _ = world.get(OLD)),
        Operation::handler_safe("get_and_promote of 2 keys", Self::promote),
        Operation::handler_safe("insert of a known key", |world, _| world.insert(OLD)),
        Operation::handler_safe("insert of a new key", |world, by| world.insert(NEW + by as u32)),
        Operation::handler_safe("walk of 2 frames, with a miss", Self::walk),
    ];

    fn check(&'static self, abandoned: bool) {
        (OLD..=NEW + Caller::Check as u32).for_each(|key| _ = self.get(key));
        self.promote(Caller::Check);
        self.walk(Caller::Check);
        assert_eq!((self.refused.get(), self.cache.dropped()), (0, 0), "a refusal with slots free");
        (200..264).for_each(|key| self.insert(key));
        let kept = (200..264).filter(|&key| self.get(key)).count();
        assert!(kept + usize::from(abandoned) >= SLOTS, "slots are lost");
    }
}
