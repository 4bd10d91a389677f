//! An event, and the packed form in which a set keeps it.

use core::fmt;

/// A hardware block. The named ones carry their numbers in AMD's `aqlprofile` interface; any other
/// number may be used too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Block(pub u16);

impl Block {
    /// Command processor, compute.
    pub const CPC: Self = Self(0);
    /// Command processor, fetcher.
    pub const CPF: Self = Self(1);
    /// Global data share.
    pub const GDS: Self = Self(2);
    /// Graphics register bus manager.
    pub const GRBM: Self = Self(3);
    /// Shader processor input.
    pub const SPI: Self = Self(5);
    /// Sequencer.
    pub const SQ: Self = Self(6);
    /// Texture addressing unit.
    pub const TA: Self = Self(10);
    /// L2 cache channel.
    pub const TCC: Self = Self(12);
    /// Vector L1 cache.
    pub const TCP: Self = Self(13);
    /// Texture data unit.
    pub const TD: Self = Self(14);
}

/// A request for one hardware counter. Events are ordered by their fields, first to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Event {
    /// The block that counts it.
    pub block: Block,
    /// Which copy of that block.
    pub instance: u16,
    /// The block's number for what is counted.
    pub id: u32,
    /// Anything but zero makes the event an accumulator.
    pub flags: u32,
}

impl Event {
    /// An event without flags.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn new(block: Block, instance: u16, id: u32) -> Self {
        Self { block, instance, id, flags: 0 }
    }

    /// The same event with other flags.
    ///
    /// **Handler-safe.**
    #[inline]
    #[must_use]
    pub const fn with_flags(self, flags: u32) -> Self {
        Self { flags, ..self }
    }
}

/// What one register holds: a requested event, or the internal base of an accumulator.
// From the top: block (16 bits), instance (16), id (32), flags (32), then a 32-bit tag, so that
// one integer comparison orders events. In a finished set the tag is `INTERNAL`, or the place in
// the results plus one. An internal slot keeps the flags of its accumulator, which sorts it right
// before that one and lets a binary search run over the whole array.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Slot(pub(super) u128);

static_assertions::assert_eq_size!(Slot, [u8; 16]);
static_assertions::assert_eq_size!(Event, [u8; 12]);

impl Slot {
    pub(super) const INTERNAL: u32 = 0;

    #[inline]
    pub(super) const fn new(event: Event, tag: u32) -> Self {
        let base = (event.block.0 as u64) << 48 | (event.instance as u64) << 32 | event.id as u64;
        let rest = (event.flags as u64) << 32 | tag as u64;
        Self((base as u128) << 64 | rest as u128)
    }

    /// The event to program into the register.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn event(self) -> Event {
        let base = self.base();
        Event {
            block: Block((base >> 48) as u16),
            instance: (base >> 32) as u16,
            id: base as u32,
            flags: if self.is_internal() { 0 } else { self.flags() },
        }
    }

    /// Where the register's value goes in the results, or `None` for an internal event.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn result(self) -> Option<usize> {
        (self.tag() as usize).checked_sub(1)
    }

    /// Whether the event is there only to feed the accumulator behind it.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn is_internal(self) -> bool {
        self.tag() == Self::INTERNAL
    }

    /// Block and instance: equal for slots that compete for registers.
    #[inline]
    pub(super) const fn bank(self) -> u32 {
        (self.0 >> 96) as u32
    }

    /// Block, instance and id: equal for an accumulator and its base.
    #[inline]
    pub(super) const fn base(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub(super) const fn flags(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// All but the tag.
    #[inline]
    pub(super) const fn key(self) -> u128 {
        self.tagged(0).0
    }

    #[inline]
    pub(super) const fn tag(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(super) const fn tagged(self, tag: u32) -> Self {
        Self(self.0 & !(u32::MAX as u128) | tag as u128)
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot")
            .field("event", &self.event())
            .field("result", &self.result())
            .finish()
    }
}
