//! GPU generations and their names.

use core::fmt;

use super::{
    Counter,
    rules::{Rules, all_ones},
};

/// A family of GPUs whose wait counters work alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Target {
    /// gfx900 to gfx90c, with gfx90a, and gfx942 and gfx950.
    Gfx9,
    /// gfx1010 to gfx1036.
    Gfx10,
    /// gfx1100 to gfx1153.
    Gfx11,
    /// gfx1200 and gfx1201.
    Gfx12,
    /// gfx1250 and gfx1251.
    Gfx1250,
}

impl Target {
    /// The family of a processor, in any letter case: `gfx942`, `gfx90a:xnack-`, `gfx11-generic`,
    /// or a family's own name such as `gfx10`.
    ///
    /// **Handler-safe.**
    pub fn from_name(name: &str) -> Option<Self> {
        let (processor, _features) = super::text::split_while(name, |c| c != b':' && c != b'+');
        let processor = super::text::Lowercase::new(processor);
        let number = processor.bytes().strip_prefix(b"gfx")?;
        Some(match number.strip_suffix(b"-generic").unwrap_or(number) {
            b"9" | b"9-4" | b"940" | b"941" | b"942" | b"950" => Self::Gfx9,
            [b'9', b'0', b'0'..=b'9' | b'a' | b'c'] => Self::Gfx9,
            b"10" | b"10-1" | b"10-3" | [b'1', b'0', b'1' | b'3', b'0'..=b'9'] => Self::Gfx10,
            b"11" | [b'1', b'1', b'0' | b'5', b'0'..=b'9'] => Self::Gfx11,
            b"12" | b"1200" | b"1201" => Self::Gfx12,
            b"12-5" | b"1250" | b"1251" => Self::Gfx1250,
            _ => return None,
        })
    }

    /// The most that `counter` holds, if the family has it. A further operation stalls until an
    /// earlier one has finished.
    ///
    /// **Handler-safe.**
    pub fn largest_count(self, counter: Counter) -> Option<u8> {
        let found = Rules::of(self).counters.iter().find(|(named, _)| *named == counter);
        found.map(|(_, width)| all_ones(*width))
    }

    /// The family's name.
    ///
    /// **Handler-safe.**
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gfx9 => "gfx9",
            Self::Gfx10 => "gfx10",
            Self::Gfx11 => "gfx11",
            Self::Gfx12 => "gfx12",
            Self::Gfx1250 => "gfx1250",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
