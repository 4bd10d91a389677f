use sigring_core::ring::spsc::{
    Consumer, Producer, PushError, ReadChunk, SpscRing, SpscRingView, WriteChunk,
};

use crate::Memory;

/// Of a size that is no power of two.
type Item = [u32; 3];
type Ring = SpscRingView<Item>;
type UninitChunk<'a> = WriteChunk<'a, 'a, Item, core::mem::MaybeUninit<Item>>;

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
        |ring: &Ring, items: &[Item]| ring.push_all(items);
        |producer: &mut Producer<Item>, items: &[Item]| producer.push_all(items);
        |error: PushError<Item>| error.into_inner();
        |producer: &mut Producer<Item>| producer.room();
        |producer: &mut Producer<Item>, item: Item| producer.push(item);
        |producer: &mut Producer<Item>, items: &[Item]| producer.push_slice(items);
        |consumer: &Consumer<Item>| (consumer.len(), consumer.is_empty());
        |consumer: &mut Consumer<Item>| consumer.pop();
        |consumer: &mut Consumer<Item>, buffer: &mut [Item]| consumer.pop_slice(buffer);
        |consumer: &mut Consumer<Item>| consumer.peek();
        // SAFETY: it is never run.
        |ring: &Ring| unsafe { (ring.take_over_producer(), ring.take_over_consumer()) };
        |producer: &mut Producer<Item>, max_len: usize| producer.write_chunk(max_len);
        |producer: &mut Producer<Item>, max_len: usize| producer.write_chunk_uninit(max_len);
        |chunk: &mut WriteChunk<Item>| (chunk.len(), chunk.is_empty(), chunk.as_mut_slices());
        |chunk: WriteChunk<Item>, len: usize| chunk.commit(len);
        // SAFETY: it is never run.
        |chunk: UninitChunk, len: usize| unsafe { chunk.commit(len) };
        |chunk: UninitChunk, items: &[Item]| chunk.commit_from(items.iter().copied());
        |consumer: &mut Consumer<Item>, max_len: usize| consumer.read_chunk(max_len);
        |chunk: &ReadChunk<Item>| (chunk.len(), chunk.is_empty(), chunk.as_slices());
        |chunk: &mut ReadChunk<Item>| chunk.as_mut_slices();
        |chunk: ReadChunk<Item>, len: usize| chunk.commit(len);
    }
}
