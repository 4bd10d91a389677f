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
        ("write_chunk of 3, commit", |Self(ring)| {
            let mut producer = ring.producer().unwrap();
            stepped(|| producer.write_chunk(3).commit(3));
        }),
        ("peek, read_chunk of all, commit", |Self(ring)| {
            let mut consumer = ring.consumer().unwrap();
            stepped(|| {
                (consumer.peek().copied(), consumer.read_chunk(usize::MAX).commit(usize::MAX))
            });
        }),
        ("take over both ends, drop", |Self(ring)| {
            // SAFETY: neither end has an owner.
            stepped(|| drop(unsafe { (ring.take_over_producer(), ring.take_over_consumer()) }));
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
