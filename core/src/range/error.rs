//! What a publisher can be refused.

use core::{error::Error, fmt};

use super::Range;

/// Every spare snapshot is pinned. The draft is kept, so publishing can be tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublishError;

/// Why ranges were refused. The draft is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InsertError {
    /// The range has size zero.
    Empty(Range),
    /// The range runs past the top of the address space.
    Wraps(Range),
    /// Two ranges share an address.
    Overlaps {
        /// The range that was refused.
        range: Range,
        /// The lowest range in its way.
        other: Range,
    },
    /// There would be more ranges than the table's capacity.
    Full,
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}+{:#x} (id {})", self.start, self.size, self.id)
    }
}

impl fmt::Display for PublishError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("every spare snapshot of the range table is pinned")
    }
}

impl fmt::Display for InsertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty(range) => write!(f, "range {range} is empty"),
            Self::Wraps(range) => write!(f, "range {range} runs past the highest address"),
            Self::Overlaps { range, other } => write!(f, "range {range} overlaps {other}"),
            Self::Full => f.write_str("the range table is full"),
        }
    }
}

impl Error for PublishError {}
impl Error for InsertError {}
