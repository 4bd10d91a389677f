//! What a ring can refuse.

use core::{error::Error, fmt};

/// Why an item was refused, and the item.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError<T> {
    /// The ring is full.
    Full(T),
    /// The producer's end, or every lane, has another owner, such as the code that this handler interrupted.
    Busy(T),
}

impl<T> PushError<T> {
    /// The item that was refused. **Handler-safe.**
    #[inline]
    pub fn into_inner(self) -> T {
        let (Self::Full(item) | Self::Busy(item)) = self;
        item
    }
}

impl<T> fmt::Debug for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Busy(_) => "Busy(..)",
        })
    }
}

impl<T> fmt::Display for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the ring is full",
            Self::Busy(_) => "other writers hold the ring",
        })
    }
}

impl<T> Error for PushError<T> {}
