//! A flight recorder: it overwrites its oldest records, so the last moments before a crash or a
//! missed deadline are there.
//!
//! Like the [record ring](super::record) it is a pool of single-writer *lanes*. A writer takes the
//! first free one, so a lone writer's history is one lane long. Order holds within a lane: keep a
//! [`Lane`], or put a time in each record, where order between writers matters.
//!
//! Any number of readers take [snapshots](FlightRecorderView::snapshot), at any time. They write
//! nothing, stop no writer, and never see a torn record. A writer that is killed or reset leaves
//! every record that it had finished, less those that its last push had begun to overwrite.
//!
//! ```
//! use sigring_core::ring::flight::FlightRecorder;
//!
//! static RECORDER: FlightRecorder<2, 64> = FlightRecorder::new();
//!
//! // In a handler, on any thread:
//! for tick in 0..10u64 {
//!     RECORDER.push(&tick.to_le_bytes())?;
//! }
//!
//! // When something has gone wrong:
//! let mut ticks = Vec::new();
//! let summary = RECORDER.snapshot(&mut [0; 64], |record| ticks.push(record.bytes()[0]))?;
//! assert_eq!((ticks, summary.overwritten), (vec![6, 7, 8, 9], 6));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod inline;
mod layout;
mod snapshot;
mod store;
mod view;
mod writer;

pub use inline::FlightRecorder;
pub use snapshot::{Record, Summary};
pub use view::FlightRecorderView;
pub use writer::Lane;

pub use super::lanes::{Geometry, Owner, PushError, record_size};
