//! The typed ring for many producers, by the length of its lanes.

use sigring_core::ring::mpsc::MpscRingView;

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

/// With its prefix and its number it takes 32 bytes, so a lane holds a power of two.
type Item = [u64; 2];

pub struct Mpsc(MpscRingView<'static, Item>);

impl Scalable for Mpsc {
    const NAME: &str = "Typed ring, by items in 2 lanes";
    const OPERATIONS: &[Operation<Self>] = &[
        ("push", |Self(ring)| _ = stepped(|| ring.push([7; 2]))),
        ("producer, push, drop", |Self(ring)| {
            _ = stepped(|| ring.producer().ok()?.push([7; 2]).ok())
        }),
        ("consumer, pop, len, drop", |Self(ring)| {
            stepped(|| ring.consumer().map(|mut consumer| (consumer.pop(), consumer.len())))
                .unwrap();
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let memory = memory(MpscRingView::<Item>::layout(2, capacity / 2).unwrap());
        let ring = MpscRingView::init(memory, 2, capacity / 2).unwrap();
        (0..fill.of(capacity)).for_each(|_| ring.push([7; 2]).unwrap());
        Self(ring)
    }
}
