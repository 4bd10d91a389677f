//! Disjoint address ranges, republished under readers.
//!
//! One [`Publisher`] edits a draft that readers cannot see, and publishes it as a whole. Any
//! thread or handler can [`pin`](RangeTableView::pin) the latest [`Snapshot`] and search it.
//! Nobody waits: pinning and finding always succeed, and publishing fails while every spare
//! snapshot is pinned.
//!
//! ```
//! use sigring_core::range::{Range, RangeTable};
//!
//! static MODULES: RangeTable<64> = RangeTable::new();
//!
//! let libc = Range { start: 0x7000, size: 0x1000, id: 1 };
//! let mut publisher = MODULES.publisher()?;
//! publisher.insert(libc)?;
//! publisher.publish()?;
//!
//! // In a handler:
//! let snapshot = MODULES.pin();
//! assert_eq!(snapshot.find(0x7abc), Some(libc));
//!
//! // A snapshot keeps what it held when it was pinned.
//! publisher.remove(0x7000);
//! publisher.publish()?;
//! assert_eq!(snapshot.find(0x7abc), Some(libc));
//! assert_eq!(MODULES.pin().find(0x7abc), None);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! A handler may edit and publish too, in a few hundred bytes of stack and in time that grows with
//! the number of ranges. If it has interrupted another publisher, its claim is refused.
//!
//! | Never resumed | Cost |
//! |---|---|
//! | A pin | One of the [`SNAPSHOTS`](RangeTableView::SNAPSHOTS), until the table is [recovered](RangeTableView::recover) |
//! | The publisher | No more edits until it is [taken over](RangeTableView::take_over_publisher); readers keep the last whole publication. Inside `publish`, at most one snapshot too |

mod error;
mod publication_id;
mod publisher;
mod search;
mod snapshot;
mod table;
mod tree;

pub use error::{InsertError, PublishError};
pub use publisher::Publisher;
pub use snapshot::{Cursor, Snapshot};
pub use table::{RangeTable, RangeTableView};

/// The addresses `start..start + size`, and what they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Range {
    /// The first address.
    pub start: u64,
    /// How many addresses. The last one may be `u64::MAX`.
    pub size: u64,
    /// The caller's own value, which need not be unique.
    pub id: u64,
}

impl Range {
    /// Whether `address` lies in this range. **Handler-safe.**
    #[inline]
    pub const fn contains(&self, address: u64) -> bool {
        address >= self.start && address - self.start < self.size
    }

    /// The last address of a range that has passed [`check`](Self::check).
    fn last(&self) -> u64 {
        self.start + (self.size - 1)
    }

    fn check(self) -> Result<(), InsertError> {
        let extent = self.size.checked_sub(1).ok_or(InsertError::Empty(self))?;
        self.start.checked_add(extent).map(drop).ok_or(InsertError::Wraps(self))
    }
}
