//! Counters, their lanes, and the rule that says what a wait proves.

use core::fmt;

/// A per-wave count of unfinished operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Counter {
    /// `vmcnt`, up to gfx11: vector loads and samples, and on gfx9 stores too.
    Vm,
    /// `vscnt`, gfx10 and gfx11: vector stores.
    Vs,
    /// `lgkmcnt`, up to gfx11: LDS, GDS, scalar memory and messages.
    Lgkm,
    /// `expcnt`: exports and parameter loads.
    Exp,
    /// `loadcnt`, from gfx12: vector loads.
    Load,
    /// `storecnt`, from gfx12: vector stores.
    Store,
    /// `samplecnt`, gfx12: image samples.
    Sample,
    /// `bvhcnt`, gfx12: ray intersections.
    Bvh,
    /// `dscnt`, from gfx12: LDS.
    Ds,
    /// `kmcnt`, from gfx12: scalar memory and messages.
    Km,
    /// `asynccnt`, gfx1250: copies between memory and LDS.
    Async,
    /// `tensorcnt`, gfx1250: tensor copies.
    Tensor,
    /// `xcnt`, gfx1250: address translation. It does not say that data has arrived.
    X,
}

impl Counter {
    pub(super) const ALL: [Self; 13] = {
        use Counter::*;
        [Vm, Vs, Lgkm, Exp, Load, Store, Sample, Bvh, Ds, Km, Async, Tensor, X]
    };

    /// The name that the assembler uses.
    ///
    /// **Handler-safe.**
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vm => "vmcnt",
            Self::Vs => "vscnt",
            Self::Lgkm => "lgkmcnt",
            Self::Exp => "expcnt",
            Self::Load => "loadcnt",
            Self::Store => "storecnt",
            Self::Sample => "samplecnt",
            Self::Bvh => "bvhcnt",
            Self::Ds => "dscnt",
            Self::Km => "kmcnt",
            Self::Async => "asynccnt",
            Self::Tensor => "tensorcnt",
            Self::X => "xcnt",
        }
    }

    /// Whether an operation empties the counter's other lanes as it issues.
    pub(super) const fn holds_one_lane(self) -> bool {
        matches!(self, Self::X)
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The operations on one counter that finish in issue order, or all those that keep no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub(super) counter: Counter,
    /// Below `PER_COUNTER`, and 0 for the unordered operations.
    pub(super) index: u8,
}

impl Lane {
    pub(super) const PER_COUNTER: usize = 8;

    pub(super) const fn unordered(counter: Counter) -> Self {
        Self { counter, index: 0 }
    }

    pub(super) const fn ordered(counter: Counter, index: u8) -> Self {
        Self { counter, index }
    }

    /// The counter that this lane is part of.
    ///
    /// **Handler-safe.**
    pub const fn counter(self) -> Counter {
        self.counter
    }

    /// Whether its operations finish in issue order. If not, only a wait for 0 retires them.
    ///
    /// **Handler-safe.**
    pub const fn is_ordered(self) -> bool {
        self.index != 0
    }

    /// The rule: whether a wait for `count` proves finished an operation of this lane that has
    /// `younger` ones behind it.
    #[inline]
    pub(super) const fn is_finished(self, count: u8, younger: usize) -> bool {
        count == 0 || (self.is_ordered() && younger >= count as usize)
    }

    /// The index, in a form that needs no bounds check.
    #[inline]
    pub(super) const fn position(self) -> usize {
        self.index as usize % Self::PER_COUNTER
    }
}
