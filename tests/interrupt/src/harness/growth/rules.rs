//! The rule cache.

use sigring_core::stack::{Rule, RuleCacheView};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

pub struct Rules(&'static RuleCacheView);

impl Scalable for Rules {
    const NAME: &str = "Rule cache";
    const OPERATIONS: &[Operation<Self>] = &[
        ("get", |rules| (0..16).for_each(|key| _ = stepped(|| rules.0.get(key % 2, key.into())))),
        ("insert", |rules| {
            for key in 0..16 {
                stepped(|| rules.0.insert(key % 2, key.into(), Rule::ROOT));
            }
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let memory = memory(RuleCacheView::layout(capacity).unwrap());
        let cache = &*RuleCacheView::init(memory, capacity).unwrap();
        (0..fill.of(capacity) as u64).for_each(|slot| _ = cache.insert(0, 4 * slot, Rule::ROOT));
        Self(cache)
    }
}
