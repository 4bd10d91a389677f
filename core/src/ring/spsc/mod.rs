//! Typed items from one producer to one consumer.
//!
//! Each end has one owner at a time, who takes it with one atomic claim and gives it back by
//! dropping it. Nobody waits: a push into a full ring, or one that finds the producer's end taken,
//! hands the item back and is counted in [`dropped`](SpscRingView::dropped). For handlers on
//! several threads, use the [typed ring for many producers](super::mpsc).
//!
//! ```
//! use sigring_core::ring::spsc::SpscRing;
//!
//! static SAMPLES: SpscRing<u64, 4> = SpscRing::new();
//!
//! // In a handler, claiming the producer's end for one push:
//! SAMPLES.push(0x4000)?;
//!
//! // Or holding it:
//! let mut producer = SAMPLES.producer()?;
//! assert_eq!(producer.push_slice(&[1, 2, 3, 4]), 3);
//! assert_eq!(SAMPLES.dropped(), 1);
//!
//! let mut consumer = SAMPLES.consumer()?;
//! assert_eq!(consumer.pop(), Some(0x4000));
//! let mut rest = [0; 8];
//! assert_eq!(consumer.pop_slice(&mut rest), 3);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! Chunks lend slots and items where they lie, as two slices, so that nothing is copied:
//!
//! ```
//! # let ring = sigring_core::ring::spsc::SpscRing::<f32, 256>::new();
//! # let (mut producer, mut consumer) = (ring.producer()?, ring.consumer()?);
//! let mut room = producer.write_chunk(64);
//! let (first, second) = room.as_mut_slices();
//! first.iter_mut().chain(second).for_each(|sample| *sample = 0.5);
//! room.commit(64);
//!
//! assert_eq!(consumer.peek(), Some(&0.5));
//! let samples = consumer.read_chunk(48);
//! let (first, second) = samples.as_slices();
//! assert_eq!(first.iter().chain(second).sum::<f32>(), 24.0);
//! samples.commit(48);
//! # assert_eq!(consumer.len(), 16);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! An owner that is never resumed keeps its end until that is
//! [taken over](SpscRingView::take_over_producer), and the other end goes on working. The items of
//! the call that it was in are either all there or all gone.

mod chunks;
mod consumer;
mod error;
mod producer;
mod shared;
mod storage;

pub use chunks::{ReadChunk, WriteChunk};
pub use consumer::Consumer;
pub use error::PushError;
pub use producer::Producer;
pub use storage::{SpscRing, SpscRingView};
