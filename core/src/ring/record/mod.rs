//! Variable-length records from any thread, handler or process, to one consumer.
//!
//! The ring is a pool of single-writer *lanes*. A writer claims a free lane with one
//! compare-and-swap, for one record or to keep. Nobody waits: a handler that interrupts a writer
//! takes another lane, and the consumer reads only what is committed. A record that finds no room
//! is refused and counted.
//!
//! Order holds within a lane, so where order matters keep a [`Lane`], or use the
//! [typed ring](super::mpsc).
//!
//! A writer that never resumes costs its lane and nothing that it had committed. The consumer can
//! [reclaim](Consumer::reclaim) the lane once it has proof that the [`Owner`] is gone. With the same
//! proof, another consumer can [take over](RecordRingView::take_over_consumer) from one that has died.
//!
//! ```
//! use sigring_core::ring::record::RecordRing;
//!
//! static RING: RecordRing<4, 1024> = RecordRing::new();
//!
//! // In a handler, on any thread:
//! RING.push(b"whole")?;
//! let mut record = RING.reserve(64)?;
//! record[..8].copy_from_slice(b"in place");
//! record.truncate(8);
//! record.commit();
//!
//! // On the consumer's side:
//! let mut seen = Vec::new();
//! RING.consumer().unwrap().drain(|record| seen.push(record.bytes().to_vec()));
//! assert_eq!(seen, [&b"whole"[..], b"in place"]);
//! # Ok::<(), sigring_core::ring::record::PushError>(())
//! ```

mod consumer;
mod inline;
mod layout;
mod reservation;
mod unread;
mod view;
mod writer;

pub use consumer::{Consumer, Record};
pub use inline::RecordRing;
pub use reservation::Reservation;
pub(super) use unread::Unread;
pub use view::RecordRingView;
pub use writer::Lane;

pub use super::lanes::{Geometry, Owner, PushError, record_size};
