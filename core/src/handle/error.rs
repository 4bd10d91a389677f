//! What a counter or a registry can refuse.

use core::{error::Error, fmt};

/// The counter has given out its last handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exhausted;

/// The registry had no free slot. Holds the value that was refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InsertError<T>(pub T);

/// Why a handle gave no object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PinError {
    /// The object was removed, or the registry never gave out this handle.
    NotFound,
    /// The object has at least [`MAX_PINS`](super::RegistryView::MAX_PINS) pins already.
    TooManyPins,
}

impl<T> fmt::Debug for InsertError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InsertError(..)")
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the counter has run out of handles")
    }
}

impl<T> fmt::Display for InsertError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the registry is full; removed objects keep their slots until collected")
    }
}

impl fmt::Display for PinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFound => "no object has this handle",
            Self::TooManyPins => "the object has too many pins",
        })
    }
}

impl Error for Exhausted {}
impl<T> Error for InsertError<T> {}
impl Error for PinError {}
