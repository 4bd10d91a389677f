//! GPU counter requests, in the order in which they take registers.
//!
//! A set keeps its [`Event`]s sorted and collapses duplicates. Registers are assigned in that
//! order, per block and instance. An event with flags is an *accumulator*: it reads the register
//! just before it, which must hold the same event without flags, its *base*. Where the base was not
//! requested, or already feeds another accumulator, the set inserts an *internal* copy, which takes
//! a register and has no place in the results.
//!
//! One owner builds a set, through `&mut`. Any number of threads and handlers then read it. A
//! request that does not fit is refused, and leaves the set as it was.
//!
//! ```
//! use sigring_core::event::{Block, Event, EventSet, GFX942};
//!
//! let waves = Event::new(Block::SQ, 0, 4);
//! let level = Event::new(Block::SQ, 0, 5).with_flags(1);
//! let mut set = EventSet::<16>::new();
//! set.insert_slice(&[level, waves, waves])?;
//!
//! assert_eq!(set.len(), 2);
//! assert_eq!(set.slots().len(), 3); // `level` brought its base along
//! let place = set.find(level).unwrap();
//! assert_eq!((place.slot, place.result), (2, 1));
//! assert_eq!(set.passes(GFX942)?.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod edit;
mod limits;
mod passes;
mod set;
mod slot;
mod sorted;

pub use edit::InsertError;
pub use limits::{BlockLimit, GFX90A, GFX942};
pub use passes::{Pass, PassError, Passes};
pub use set::{EventSet, EventSetView, MAX_CAPACITY};
pub use slot::{Block, Event, Slot};
pub use sorted::{Place, SortedEvents};
