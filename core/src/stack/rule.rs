//! How to get from a frame to its caller, in one word.

use core::fmt;

/// How to get from a frame to its caller. Any bits are a harmless rule, and every method is
/// **Handler-safe.**
///
/// A frame's *base* is its caller's stack pointer, which DWARF calls the CFA. Offsets are in bytes.
/// One that is no multiple of 8 or is out of reach gives [`UNSUPPORTED`](Self::UNSUPPORTED): a base
/// may be 2 GiB from its register, and a saved value 16 KiB from either of the two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Rule(
    /// From the lowest bit: a signed offset less 8 in 32 bits, 4 of [`kind`], then the return
    /// address's and the frame pointer's [`Place`] in 14 each. So on x86-64 the low half is the way
    /// to the return address, whose load a walk waits for at every frame.
    u64,
);

/// How a rule finds the base. Other values are unsupported.
pub(super) mod kind {
    /// It is one of the constants, which the offset tells apart.
    pub const CONSTANT: u8 = 0;
    /// A register plus the offset.
    pub const SP: u8 = 1;
    pub const FP: u8 = 2;
    /// The word there, plus the return address's offset. The return address lies just under it.
    pub const AT_SP: u8 = 3;
    pub const AT_FP: u8 = 4;
    /// As in an x86-64 PLT entry, which has pushed a word once it is at byte `offset / 8` of 16.
    pub const PLT: u8 = 5;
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
    const fn pack(self) -> Option<u64> {
        let (variant, offset) = match self {
            Self::Untouched => (0, 0),
            Self::FromBase(offset) => (1, offset),
            Self::FromRegister(offset) => (2, offset),
            Self::Lost => (3, 0),
        };
        if fits(offset, 12) { Some((offset >> 1) as u64 & PLACE | variant) } else { None }
    }

    #[inline(always)]
    const fn unpack(bits: u64) -> Self {
        let offset = ((bits << 50) as i64 >> 52) * 8;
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

// Where the fields start, and a place's mask.
const KIND: u32 = 32;
const RETURN_ADDRESS: u32 = 36;
const FRAME_POINTER: u32 = 50;
const PLACE: u64 = (1 << 14) - 1;

impl Rule {
    /// Code that has no rule. The walker steps by the frame pointer, if that checks out.
    pub const UNKNOWN: Self = Self::constant(0);
    /// The outermost frame, whose return address is undefined.
    pub const ROOT: Self = Self::constant(1);
    /// The trampoline that a Linux signal handler returns to.
    pub const SIGNAL_FRAME: Self = Self::constant(2);
    /// A frame with a frame pointer, whose caller may be on another stack, even a lower one.
    pub const SWITCHES_STACK: Self = Self::constant(3);
    /// A rule that is malformed or does not fit a word. The walk reads it in full through
    /// [`Code::eh_frame`](super::Code::eh_frame), or stops.
    pub const UNSUPPORTED: Self = Self::constant(4);
    /// The memory with the rule could not be read. The walk stops. It may pass, so do not cache it.
    pub const UNREADABLE: Self = Self::constant(5);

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

    /// Whether the frame's base is the stack pointer or the frame pointer plus a constant, as nearly
    /// every frame's is.
    #[doc(hidden)]
    #[inline]
    pub const fn is_by_register(self) -> bool {
        matches!(self.kind(), kind::SP | kind::FP)
    }

    /// Whether the caller may be on another stack than this frame.
    #[inline]
    pub const fn may_switch_stack(self) -> bool {
        matches!(self.kind(), kind::AT_SP | kind::AT_FP)
            || self.0 == Self::SIGNAL_FRAME.0
            || self.0 == Self::SWITCHES_STACK.0
            || self.0 == Self::UNSUPPORTED.0
    }

    const fn constant(number: u64) -> Self {
        Self(number | (kind::CONSTANT as u64) << KIND)
    }

    pub(super) const fn new(kind: u8, offset: i64) -> Self {
        let stored = offset.saturating_sub(8);
        if !fits(stored, 29) {
            return Self::UNSUPPORTED;
        }
        Self(stored as u32 as u64 | (kind as u64) << KIND)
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
            Some(bits) => Self(self.0 & !(PLACE << field) | bits << field),
            None => Self::UNSUPPORTED,
        }
    }

    #[inline(always)]
    pub(super) const fn kind(self) -> u8 {
        (self.0 >> KIND) as u8 & 15
    }

    #[inline(always)]
    pub(super) const fn offset(self) -> i64 {
        self.0 as i32 as i64 + 8
    }

    /// Whether this is what most x86-64 rules are: of this `kind`, with the return address under
    /// the base, and the frame pointer untouched or saved by the base.
    #[inline(always)]
    pub(super) const fn is_plain(self, kind: u8) -> bool {
        const FIXED: u64 = 2 << FRAME_POINTER | 3 << RETURN_ADDRESS | 15 << KIND;
        (self.0 >> KIND) as u32 & (FIXED >> KIND) as u32 == kind as u32
    }

    /// [`frame_pointer`](Self::frame_pointer) of a rule that is [plain](Self::is_plain).
    #[inline(always)]
    pub(super) const fn plain_frame_pointer(self) -> Place {
        match self.0 >> FRAME_POINTER & 1 {
            0 => Place::Untouched,
            _ => Place::FromBase((self.0 as i64 >> (FRAME_POINTER + 2)) * 8),
        }
    }

    #[inline(always)]
    pub(super) const fn return_address(self) -> Place {
        Place::unpack(self.0 >> RETURN_ADDRESS)
    }

    #[inline(always)]
    pub(super) const fn frame_pointer(self) -> Place {
        Place::unpack(self.0 >> FRAME_POINTER)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = match self.kind() {
            _ if *self == Self::UNKNOWN => return f.write_str("UNKNOWN"),
            _ if *self == Self::ROOT => return f.write_str("ROOT"),
            _ if *self == Self::SIGNAL_FRAME => return f.write_str("SIGNAL_FRAME"),
            _ if *self == Self::SWITCHES_STACK => return f.write_str("SWITCHES_STACK"),
            _ if *self == Self::UNREADABLE => return f.write_str("UNREADABLE"),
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
