//! How to get from a frame to its caller, in one word.

use core::fmt;

/// How to get from a frame to its caller. Any bits are a harmless rule, and every method is
/// **Handler-safe.**
///
/// A frame's *base* is its caller's stack pointer, which DWARF calls the CFA. Offsets are in bytes.
/// One that is no multiple of 8 or is out of reach gives [`UNSUPPORTED`](Self::UNSUPPORTED): a base
/// may be 1 GiB from its register, and a saved value 64 KiB from either of the two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Rule(
    /// From the lowest bit: 4 bits of [`kind`], a signed operand of 28, then the return address's
    /// and the frame pointer's [`Place`] in 16 each.
    u64,
);

/// The values of a rule's lowest four bits. All others are unsupported.
pub(super) mod kind {
    pub const UNKNOWN: u8 = 0;
    pub const ROOT: u8 = 1;
    /// The base is a register plus the operand, in words.
    pub const SP: u8 = 2;
    pub const FP: u8 = 3;
    /// As above, but the word there, plus the return address's offset, is the base. The return
    /// address lies just under the base.
    pub const AT_SP: u8 = 4;
    pub const AT_FP: u8 = 5;
    /// An x86-64 PLT entry, which has pushed a word once it is at byte `operand` of its 16.
    pub const PLT: u8 = 6;
    pub const SIGNAL_FRAME: u8 = 7;
    pub const SWITCHES_STACK: u8 = 8;
    pub const UNREADABLE: u8 = 9;
    pub const UNSUPPORTED: u8 = 10;
}

/// Where a value of the caller's is: 2 bits for the variant, under a signed count of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Where the call left it.
    Untouched,
    FromBase(i64),
    /// From the register that the base is found with.
    FromRegister(i64),
    Lost,
}

impl Place {
    const fn pack(self) -> Option<u16> {
        let (variant, offset) = match self {
            Self::Untouched => (0, 0),
            Self::FromBase(offset) => (1, offset),
            Self::FromRegister(offset) => (2, offset),
            Self::Lost => (3, 0),
        };
        if fits(offset, 14) { Some((offset >> 1) as u16 | variant) } else { None }
    }

    #[inline(always)]
    const fn unpack(bits: u16) -> Self {
        let offset = (bits as i16 as i64 >> 2) * 8;
        match bits & 3 {
            0 => Self::Untouched,
            1 => Self::FromBase(offset),
            2 => Self::FromRegister(offset),
            _ => Self::Lost,
        }
    }
}

/// Whether `offset` is a number of words that a signed field of `bits` holds.
const fn fits(offset: i64, bits: u32) -> bool {
    offset & 7 == 0 && matches!(offset >> (bits + 2), 0 | -1)
}

const RETURN_ADDRESS: u32 = 32;
const FRAME_POINTER: u32 = 48;

impl Rule {
    /// Code that has no rule. The walker steps by the frame pointer, if that checks out.
    pub const UNKNOWN: Self = Self(kind::UNKNOWN as u64);
    /// The outermost frame, whose return address is undefined.
    pub const ROOT: Self = Self(kind::ROOT as u64);
    /// The trampoline that a Linux signal handler returns to.
    pub const SIGNAL_FRAME: Self = Self(kind::SIGNAL_FRAME as u64);
    /// A frame with a frame pointer, whose caller may be on another stack, even a lower one.
    pub const SWITCHES_STACK: Self = Self(kind::SWITCHES_STACK as u64);
    /// A rule that is malformed or does not fit a word. The walk stops, and does not guess.
    pub const UNSUPPORTED: Self = Self(kind::UNSUPPORTED as u64);
    /// The memory with the rule could not be read. The walk stops. It may pass, so do not cache it.
    pub const UNREADABLE: Self = Self(kind::UNREADABLE as u64);

    /// The rule with these bits.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The rule as a word.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// A frame whose base is the stack pointer plus `offset`. The frame pointer is untouched, and
    /// the return address is where a call leaves it: under the base, or in aarch64's link register.
    pub const fn stack_pointer_plus(offset: i64) -> Self {
        Self::new(kind::SP, offset)
    }

    /// Like [`stack_pointer_plus`](Self::stack_pointer_plus), from the frame pointer.
    pub const fn frame_pointer_plus(offset: i64) -> Self {
        Self::new(kind::FP, offset)
    }

    /// This rule, with the caller's frame pointer saved at `offset` from the base. The constants
    /// stay as they are.
    #[must_use]
    pub const fn with_frame_pointer_at(self, offset: i64) -> Self {
        self.with_frame_pointer(Place::FromBase(offset))
    }

    /// This rule, with the return address saved at `offset` from the base. The constants stay as
    /// they are.
    #[must_use]
    pub const fn with_return_address_at(self, offset: i64) -> Self {
        match self.kind() {
            kind::AT_SP | kind::AT_FP if offset == -8 => self,
            kind::AT_SP | kind::AT_FP => Self::UNSUPPORTED,
            _ => self.with(RETURN_ADDRESS, Place::FromBase(offset)),
        }
    }

    /// How far the base is above the stack pointer, if that is how the rule finds it.
    pub const fn stack_offset(self) -> Option<i64> {
        if self.kind() == kind::SP { Some(self.offset()) } else { None }
    }

    pub(super) const fn new(kind: u8, offset: i64) -> Self {
        if !fits(offset, 28) {
            return Self::UNSUPPORTED;
        }
        Self((offset << 1) as u32 as u64 | kind as u64)
    }

    /// A rule of the kind `AT_SP` or `AT_FP`.
    pub(super) const fn indirect(kind: u8, offset: i64, addend: i64) -> Self {
        Self::new(kind, offset).with(RETURN_ADDRESS, Place::FromBase(addend))
    }

    pub(super) const fn with_frame_pointer(self, place: Place) -> Self {
        self.with(FRAME_POINTER, place)
    }

    const fn with(self, field: u32, place: Place) -> Self {
        let bits = match (self.kind(), place, place.pack()) {
            (kind::SP..=kind::PLT, _, Some(bits)) => Some(bits),
            // aarch64 saves them at the far end of a large frame.
            (kind::SP | kind::FP, Place::FromBase(offset), None) => {
                Place::FromRegister(offset.saturating_add(self.offset())).pack()
            }
            (kind::SP..=kind::PLT, _, None) => None,
            _ => return self,
        };
        match bits {
            Some(bits) => Self(self.0 & !(0xffff << field) | (bits as u64) << field),
            None => Self::UNSUPPORTED,
        }
    }

    #[inline(always)]
    pub(super) const fn kind(self) -> u8 {
        self.0 as u8 & 15
    }

    /// The operand, times 8.
    #[inline(always)]
    pub(super) const fn offset(self) -> i64 {
        (self.0 as i32 as i64 >> 4) * 8
    }

    #[inline(always)]
    pub(super) const fn return_address(self) -> Place {
        Place::unpack((self.0 >> RETURN_ADDRESS) as u16)
    }

    #[inline(always)]
    pub(super) const fn frame_pointer(self) -> Place {
        Place::unpack((self.0 >> FRAME_POINTER) as u16)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = match self.kind() {
            kind::UNKNOWN => return f.write_str("UNKNOWN"),
            kind::ROOT => return f.write_str("ROOT"),
            kind::SIGNAL_FRAME => return f.write_str("SIGNAL_FRAME"),
            kind::SWITCHES_STACK => return f.write_str("SWITCHES_STACK"),
            kind::UNREADABLE => return f.write_str("UNREADABLE"),
            kind::SP => "sp",
            kind::FP => "fp",
            kind::AT_SP => "at_sp",
            kind::AT_FP => "at_fp",
            kind::PLT => "plt",
            _ => return f.write_str("UNSUPPORTED"),
        };
        f.debug_struct("Rule")
            .field(base, &self.offset())
            .field("return_address", &self.return_address())
            .field("frame_pointer", &self.frame_pointer())
            .finish()
    }
}
