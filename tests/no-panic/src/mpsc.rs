use sigring_core::ring::mpsc::{self, Consumer, MpscRing, MpscRingView, Producer};

use crate::keep;

/// Of a size that is no multiple of 8.
type Item = [u32; 3];
type Ring = MpscRing<Item, 2, 128>;
type View<'a> = MpscRingView<'a, Item>;

pub fn link() {
    link! {
        | | Ring::new();
        |ring: &Ring, item: Item| ring.push(item);
        |ring: &Ring| (ring.view(), ring.producer(), ring.consumer(), ring.dropped());
        |lanes: usize, items: usize| (View::layout(lanes, items), mpsc::lane_bytes::<Item>(items));
        |ring: View| (ring.capacity(), ring.lane_capacity(), ring.dropped());
        |ring: View, item: Item| ring.push(item);
        |ring: View| (ring.producer(), ring.consumer());
        // SAFETY: it is never run.
        |ring: View| unsafe { ring.take_over_consumer() };
        |producer: &mut Producer<Item>, item: Item| producer.push(item);
        |consumer: &mut Consumer<Item>| (consumer.pop(), consumer.drain(keep));
        |consumer: &Consumer<Item>| (consumer.len(), consumer.is_empty());
    }
}
