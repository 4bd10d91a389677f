//! Why a line cannot be decoded.

use core::fmt;

/// Why a line cannot be decoded. Each variant holds the part of the line that is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecodeError<'a> {
    /// A count is missing, or is not written as the assembler accepts it.
    Malformed(&'a str),
    /// A count is negative or does not fit its field.
    OutOfRange(&'a str),
    /// A count holds a symbol, a comparison, a division by zero or over 16 levels of nesting.
    Unevaluated(&'a str),
    /// The target has no such wait, counter or kind of memory operation.
    NotOnTarget(&'a str),
    /// A register is missing, out of range or numbered by a symbol.
    Register(&'a str),
}

impl<'a> DecodeError<'a> {
    /// The part of the line that is at fault.
    ///
    /// **Handler-safe.**
    pub const fn text(self) -> &'a str {
        let (Self::Malformed(text)
        | Self::OutOfRange(text)
        | Self::Unevaluated(text)
        | Self::NotOnTarget(text)
        | Self::Register(text)) = self;
        text
    }
}

impl fmt::Display for DecodeError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Malformed(_) => "has a missing or malformed count",
            Self::OutOfRange(_) => "has a count that is negative or too large for its counter",
            Self::Unevaluated(_) => "has a count that cannot be evaluated; write it as a number",
            Self::NotOnTarget(_) => "does not exist on this target",
            Self::Register(_) => "does not name registers by their numbers",
        };
        write!(f, "`{:.120}` {cause}", self.text())
    }
}

impl core::error::Error for DecodeError<'_> {}
