//! The rule cache's and the walker's part in both storms.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use sigring_core::stack::{
    Arch, Registers, Rule, RuleCache, RuleCacheView, SliceMemory, Stop, walk,
};

use super::{kills, scramble};

/// Twice what the cache holds.
const FUNCTIONS: u64 = 8;
const SLOTS: usize = 4;

static RULES: RuleCache<SLOTS> = RuleCache::new();
static HITS: AtomicU64 = AtomicU64::new(0);
static INSERTS: AtomicU64 = AtomicU64::new(0);
static REFUSED: AtomicU64 = AtomicU64::new(0);

/// Function `n` is a module of its own at address `n`, and has a frame of `n` words.
fn rule_of(function: u64) -> Rule {
    Rule::stack_pointer_plus(8 * function as i64)
}

/// Walks a made-up stack by cached rules. Another function's rule would lead it astray.
pub fn walk_a_stack(random: u64) {
    let [inner, outer] = [random, random >> 8].map(|bits| 1 + bits % FUNCTIONS);
    let mut words = [u64::MAX; 2 * FUNCTIONS as usize];
    (words[inner as usize - 1], words[(inner + outer) as usize - 1]) = (outer + 1, 0);
    let mut code = |function: u64| {
        let cached = RULES.get(function as u32, function);
        if cached.is_some() {
            HITS.fetch_add(1, Relaxed);
        } else {
            INSERTS.fetch_add(1, Relaxed);
            let is_kept = RULES.insert(function as u32, function, rule_of(function));
            REFUSED.fetch_add((!is_kept).into(), Relaxed);
        }
        cached.or(Some(rule_of(function)))
    };
    let (words, mut frames) = (words.map(u64::to_le_bytes), [0; 3]);
    let (registers, stack) =
        (Registers { pc: inner, ..Registers::default() }, words.as_flattened());
    let walk =
        walk(Arch::X86_64, registers, &mut SliceMemory::new(0, stack), &mut code, &mut frames);
    assert_eq!((frames, walk.stop), ([inner, outer + 1, 0], Stop::Root), "a wrong rule");
}

/// Once every walker has stopped.
pub fn balance() {
    let [hits, inserts, refused] = [&HITS, &INSERTS, &REFUSED].map(|count| count.load(Relaxed));
    println!("  rule cache: {hits} hits, {inserts} inserts, {refused} dropped");
    assert_eq!(refused, RULES.dropped(), "rule cache: unaccounted for");
    assert!(hits > 0 && inserts > FUNCTIONS, "rule cache: nothing was found, or evicted");
}

fn insert(cache: &RuleCacheView, keys: Range<u64>) {
    keys.for_each(|key| _ = cache.insert(key as u32, key, Rule::from_bits(scramble(key))));
}

/// How many of `keys` are there, each with its own rule.
fn held(cache: &RuleCacheView, keys: Range<u64>) -> usize {
    let found = keys.filter_map(|key| Some((key, cache.get(key as u32, key)?)));
    found.inspect(|&(key, rule)| assert_eq!(rule.to_bits(), scramble(key), "a torn rule")).count()
}

/// Kills processes that each insert into a shared cache without a pause.
pub fn kill_writers(count: u64) {
    let mut slots_lost = 0;
    for random in (0..count).map(scramble) {
        let memory = kills::shared(RuleCacheView::layout(SLOTS).unwrap().size());
        // SAFETY: the mapping is zeroed, long enough and never unmapped.
        let cache = unsafe { RuleCacheView::attach(memory, SLOTS) }.unwrap();
        let writer = kills::spawn(|| insert(cache, 0..8));
        while held(cache, 0..8) == 0 {
            thread::sleep(Duration::from_micros(1 + random % 200));
        }
        kills::kill(writer);
        held(cache, 0..8);
        insert(cache, 100..164);
        let lost = SLOTS - held(cache, 100..164);
        assert!(lost <= 1, "one writer cost {lost} slots");
        slots_lost += lost;
    }
    println!("{count} writers of a rule cache killed, {slots_lost} holding a slot");
    assert!(slots_lost > 0, "the storm was too calm to show anything");
}
