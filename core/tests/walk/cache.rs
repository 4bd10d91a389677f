//! The rule cache.

use std::{collections::HashMap, ptr::NonNull, sync::Barrier, thread};

use proptest::{collection::vec, prelude::*};
use sigring_core::{
    MemoryError,
    stack::{Rule, RuleCache, RuleCacheView},
};

use crate::common::{Memory, seeded};

fn rule_of(module: u32, offset: u64) -> Rule {
    Rule::from_bits(offset.wrapping_mul(0x1234_5679_1234_5679) ^ u64::from(module))
}

#[test]
fn an_empty_cache_has_no_rule_for_the_key_of_zeros() {
    let cache = RuleCache::<4>::new();
    assert_eq!((cache.get(0, 0), cache.get(u32::MAX, 0)), (None, None));
}

#[test]
fn a_quarter_full_cache_keeps_nearly_all_however_the_offsets_are_spaced() {
    for (modules, stride) in [(1, 1), (1, 5), (1, 64), (1, 1 << 16), (1, 1 << 32), (256, 5)] {
        let cache = RuleCache::<4096>::new();
        let keys = || (0..1024).map(|n| (n % modules, u64::from(n / modules) * stride));
        keys().for_each(|(module, at)| assert!(cache.insert(module, at, rule_of(module, at))));
        let kept = keys().filter(|&(module, at)| cache.get(module, at).is_some()).count();
        assert!(kept > 970, "{kept} kept at a stride of {stride}");
    }
}

#[test]
fn a_full_cache_learns_a_new_working_set() {
    let cache = RuleCache::<1024>::new();
    (0..10_000).for_each(|at| assert!(cache.insert(1, at * 7, Rule::ROOT)));
    let misses = || {
        let missed = (0..200).map(|n| n * n * 3).filter(|&at| cache.get(2, at).is_none());
        missed.filter(|&at| cache.insert(2, at, Rule::ROOT)).count()
    };
    let rounds = [(); 8].map(|()| misses());
    assert_eq!((rounds[0], rounds[7], cache.dropped()), (200, 0, 0), "{rounds:?}");
}

#[test]
fn threads_never_see_another_keys_rule() {
    let (cache, start) = (&RuleCache::<4>::new(), &Barrier::new(3));
    thread::scope(|scope| {
        for module in 0..3 {
            scope.spawn(move || {
                start.wait();
                for at in (0..20_000).map(|n| n % 5) {
                    cache.insert(module, at, rule_of(module, at));
                    assert!(cache.get(0, at).is_none_or(|rule| rule == rule_of(0, at)));
                }
            });
        }
    });
    assert!(cache.insert(3, 0, rule_of(3, 0)) && cache.get(3, 0) == Some(rule_of(3, 0)));
}

#[test]
fn memory_is_checked_and_may_be_shared() {
    assert_eq!(RuleCacheView::layout(0), Err(MemoryError::BadCapacity));
    assert_eq!(RuleCacheView::layout(12), Err(MemoryError::BadCapacity));
    let mut memory = Memory::new(RuleCacheView::layout(8).unwrap());
    assert_eq!(RuleCacheView::init(memory.short(), 8).err(), Some(MemoryError::TooSmall));
    assert_eq!(RuleCacheView::init(memory.misaligned(), 8).err(), Some(MemoryError::Misaligned));

    let attach = |bytes: &mut [_]| {
        let bytes = NonNull::slice_from_raw_parts(NonNull::from(&mut *bytes).cast(), bytes.len());
        // SAFETY: the memory is initialized, and outlives each use.
        unsafe { RuleCacheView::attach(bytes, 8) }
    };
    assert_eq!(attach(memory.short()).err(), Some(MemoryError::TooSmall));
    // Dirt looks like slots whose writers were all killed.
    let dirty = attach(memory.exact()).unwrap();
    assert_eq!((dirty.insert(1, 2, Rule::ROOT), dirty.get(1, 2)), (false, None));
    assert!(RuleCacheView::init(memory.exact(), 8).unwrap().insert(1, 2, Rule::ROOT));
    assert_eq!(attach(memory.exact()).unwrap().get(1, 2), Some(Rule::ROOT));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_hit_is_the_keys_latest_rule(size in 0..5usize, inserts in vec((0..3u32, 0..12u64, any::<u64>()), 100)) {
        let mut memory = Memory::new(RuleCacheView::layout(1 << size).unwrap());
        let (cache, mut model) = (RuleCacheView::init(memory.exact(), 1 << size).unwrap(), HashMap::new());
        for (module, at, bits) in inserts {
            prop_assert!(cache.insert(module, at, Rule::from_bits(bits)));
            prop_assert_eq!(cache.get(module, at), Some(Rule::from_bits(bits)));
            model.insert((module, at), bits);
            for (&(module, at), &bits) in &model {
                prop_assert!(cache.get(module, at).is_none_or(|rule| rule.to_bits() == bits));
            }
        }
    }
}
