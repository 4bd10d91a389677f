//! The rule cache: reads beside evictions, and inserts that race for one slot.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::stack::{Rule, RuleCache};
use sigring_loom::{explore, explore_within};

/// Each key differs from the others in every word of its slot.
fn insert(cache: &RuleCache<1>, key: u32) -> bool {
    cache.insert(key, key.into(), Rule::from_bits(key.into()))
}

fn has(cache: &RuleCache<1>, key: u32) -> bool {
    let found = cache.get(key, key.into());
    assert!(found.is_none_or(|rule| rule.to_bits() == key.into()), "another key's rule");
    found.is_some()
}

#[test]
fn a_reader_never_gets_the_rule_that_evicts_its_key_or_was_evicted_by_it() {
    for wanted in [1, 2] {
        explore(10, move || {
            let cache = Rc::new(RuleCache::<1>::new());
            insert(&cache, 1);
            let reading = spawn(&cache, move |cache| has(cache, wanted));
            let writing = spawn(&cache, |cache| insert(cache, 2));
            reading.join().unwrap();
            assert!(writing.join().unwrap());
            assert_eq!([1, 2].map(|key| has(&cache, key)), [false, true]);
        });
    }
}

#[test]
fn inserts_that_race_for_a_slot_leave_one_whole_and_count_a_refusal() {
    explore(10, || {
        let cache = Rc::new(RuleCache::<1>::new());
        let writing = [1, 2].map(|key| spawn(&cache, move |cache| insert(cache, key)));
        let accepted = writing.map(|thread| thread.join().unwrap());
        let kept = [1, 2].map(|key| has(&cache, key));
        assert!(kept == [true, false] && accepted[0] || kept == [false, true] && accepted[1]);
        assert_eq!(cache.dropped(), accepted.iter().filter(|accepted| !**accepted).count() as u64);
    });
}

/// Inserts that race for one key may leave it in two slots, of which either may be evicted first.
#[test]
fn a_rule_that_was_replaced_never_comes_back() {
    /// Its spare slot is not its home, which its rivals share.
    const KEY: u64 = 4;
    explore_within(1, 10, || {
        let cache = Rc::new(RuleCache::<2>::new());
        let keep = |rule| spawn(&cache, move |cache| cache.insert(0, KEY, Rule::from_bits(rule)));
        for racing in [1, 2].map(keep) {
            racing.join().unwrap();
        }
        assert!(cache.insert(0, KEY, Rule::ROOT));
        for rival in 1..=4 {
            cache.insert(0, KEY + 8 * rival, Rule::ROOT);
            assert!(cache.get(0, KEY).is_none_or(|rule| rule == Rule::ROOT));
        }
    });
}

#[test]
fn a_promotion_gives_no_key_the_rule_of_another() {
    // They share a home.
    const KEYS: [u64; 2] = [4, 12];
    explore_within(1, 10, || {
        let cache = Rc::new(RuleCache::<2>::new());
        KEYS.into_iter().for_each(|key| assert!(cache.insert(0, key, Rule::from_bits(key))));
        let find = |cache: &RuleCache<2>, key| {
            assert!(cache.get_and_promote(0, key).is_none_or(|rule| rule.to_bits() == key));
        };
        let finding = KEYS.map(|key| spawn(&cache, move |cache| find(cache, key)));
        finding.into_iter().for_each(|thread| thread.join().unwrap());
        KEYS.into_iter().for_each(|key| find(&cache, key));
    });
}
