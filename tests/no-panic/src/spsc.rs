use sigring_core::ring::spsc::{Consumer, Producer, PushError, SpscRing, SpscRingView};

use crate::Memory;

/// Of a size that is no power of two.
type Item = [u32; 3];
type Ring = SpscRingView<Item>;

pub fn link() {
    link! {
        | | SpscRing::<Item, 8>::new();
        |ring: &SpscRing<Item, 8>, item: Item| ring.push(item);
        |capacity: usize| Ring::layout(capacity);
        |memory: &mut Memory, capacity: usize| Ring::init(memory, capacity);
        |ring: &Ring| (ring.capacity(), ring.len(), ring.is_empty());
        |ring: &Ring| (ring.dropped(), ring.refused_claims());
        |ring: &Ring| (ring.producer(), ring.consumer());
        |ring: &Ring, item: Item| ring.push(item);
        |ring: &Ring, items: &[Item]| ring.push_slice(items);
        |ring: &SpscRingView<()>, items: &[()]| ring.push_slice(items);
        |error: PushError<Item>| error.into_inner();
        |producer: &mut Producer<Item>| producer.room();
        |producer: &mut Producer<Item>, item: Item| producer.push(item);
        |producer: &mut Producer<Item>, items: &[Item]| producer.push_slice(items);
        |consumer: &Consumer<Item>| (consumer.len(), consumer.is_empty());
        |consumer: &mut Consumer<Item>| consumer.pop();
        |consumer: &mut Consumer<Item>, buffer: &mut [Item]| consumer.pop_slice(buffer);
    }
}
