//! Typed items from any thread or handler to one consumer, each thread's in the order pushed.
//!
//! It is a [record ring](super::record) whose records carry a sequence number, by which the consumer
//! merges the lanes. So nobody waits: a writer that is interrupted or stalls holds up neither the
//! other writers nor the consumer. An item that finds no room comes back, and is counted in
//! [`dropped`](MpscRingView::dropped).
//!
//! ```
//! use sigring_core::ring::mpsc::{self, MpscRing};
//!
//! #[derive(Debug, PartialEq)]
//! struct Sample { address: u64, weight: u32 }
//!
//! // Four writers at once, and at least 100 samples in each lane.
//! static SAMPLES: MpscRing<Sample, 4, { mpsc::lane_bytes::<Sample>(100) }> = MpscRing::new();
//!
//! // In a handler, on any thread:
//! SAMPLES.push(Sample { address: 0x4020, weight: 1 })?;
//!
//! // A busy thread keeps a lane, and then shares no cache line with other writers:
//! let mut producer = SAMPLES.producer()?;
//! producer.push(Sample { address: 0x5100, weight: 2 })?;
//!
//! let mut consumer = SAMPLES.consumer()?;
//! assert_eq!(consumer.pop(), Some(Sample { address: 0x4020, weight: 1 }));
//! assert_eq!(consumer.drain(|sample| assert_eq!(sample.weight, 2)), 1);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! # Order
//!
//! If one push returns before another begins, its item comes out first, whichever lanes they took.
//! The one exception is two [`Producer`]s that push while both exist: each keeps its own order, and
//! the consumer takes from them in turn. An item can also lose its place if it waits through
//! 2<sup>45</sup> pushes, or 2<sup>30</sup> on 32-bit targets.
//!
//! A push that is never resumed costs its lane, and its item is either there or forgotten.

mod inline;
#[doc(hidden)]
pub mod untyped;
mod view;

pub use inline::MpscRing;
pub use view::{Consumer, MpscRingView, Producer};

pub use super::spsc::PushError;

/// The length of a lane that holds at least `items` of `T`, for the type of an [`MpscRing`]. An item
/// takes 16 bytes more than its size, rounded up to 8. It is 0 if no lane is that long.
///
/// **Handler-safe.**
pub const fn lane_bytes<T>(items: usize) -> usize {
    untyped::lane_bytes(size_of::<T>(), items)
}
