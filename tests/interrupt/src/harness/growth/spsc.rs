//! The SPSC ring.

use sigring_core::ring::spsc::SpscRingView;

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

pub struct Spsc(&'static SpscRingView<u64>);

impl Scalable for Spsc {
    const NAME: &str = "SPSC ring";
    const OPERATIONS: &[Operation<Self>] = &[
        ("push", |Self(ring)| _ = stepped(|| ring.push(7))),
        ("push_slice of 3", |Self(ring)| _ = stepped(|| ring.push_slice(&[7; 3]))),
        ("consumer, pop, drop", |Self(ring)| _ = stepped(|| ring.consumer().ok()?.pop())),
        ("Consumer::pop_slice of 3", |Self(ring)| {
            let mut consumer = ring.consumer().unwrap();
            stepped(|| consumer.pop_slice(&mut [0; 3]));
        }),
        ("len, dropped", |Self(ring)| _ = stepped(|| (ring.len(), ring.dropped()))),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let memory = memory(SpscRingView::<u64>::layout(capacity).unwrap());
        let ring = SpscRingView::init(memory, capacity).unwrap();
        (0..fill.of(capacity)).for_each(|item| ring.push(item as u64).unwrap());
        Self(ring)
    }
}
