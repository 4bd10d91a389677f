//! Typed items from one producer to one consumer.
//!
//! Each end has one owner at a time, who takes it with one atomic claim and gives it back by
//! dropping it. Nobody waits: a push into a full ring, or one that finds the producer's end taken,
//! hands the item back and is counted in [`dropped`](SpscRingView::dropped). For handlers on
//! several threads, use the [record ring](super::record).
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
//! An owner that is never resumed loses its end, and the other end goes on working. The items of
//! the call that it was in are either all there or all gone.

mod consumer;
mod error;
mod producer;
mod shared;
mod storage;

pub use consumer::Consumer;
pub use error::PushError;
pub use producer::Producer;
pub use storage::{SpscRing, SpscRingView};
