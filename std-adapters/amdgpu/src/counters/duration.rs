//! How long a dispatch took.

use crate::store::{Detail, Dispatch};

/// The time of a dispatch. Expressions use it like a counter, and it is the one value of a dispatch
/// that has no counters.
pub(super) const DURATION: &str = "duration_ns";

pub(super) fn duration(dispatch: &Dispatch) -> Option<u64> {
    let end = dispatch.get(Detail::End).filter(|&end| end != 0)?;
    end.checked_sub(dispatch.get(Detail::Start)?)
}
