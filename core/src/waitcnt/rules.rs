//! Everything that differs between generations, as data.

use super::{
    Counter::{self, *},
    Lane, Target,
};

/// One generation. `None` marks a kind of operation that it lacks.
pub(super) struct Rules {
    pub load: Lane,
    pub store: Lane,
    pub sample: Option<Lane>,
    pub bvh: Option<Lane>,
    pub lds: Lane,
    pub gds: Option<Lane>,
    pub scalar: Lane,
    pub message: Lane,
    /// Whether each half of a `flat_` operation joins its lane, or is unordered.
    pub orders_flat: bool,
    /// Whether vector loads of one kind write their registers in issue order.
    pub orders_vector_results: bool,
    pub has_wave32: bool,
    /// Whether a barrier can write SCC after it has issued.
    pub writes_scc_late: bool,
    /// The counters that a wait can name, with their widths in bits.
    pub counters: &'static [(Counter, u8)],
    /// Where `s_waitcnt` keeps its counts; empty if there is no such instruction.
    pub waitcnt_fields: &'static [Field],
    /// Whether `s_waitcnt` ignores its counts and waits for everything.
    pub waitcnt_is_idle: bool,
    /// How a wait on one counter is spelled.
    pub single_wait: SingleWait,
    pub has_wait_idle: bool,
    /// Whether `v_interp_*` has a built-in wait on `expcnt`.
    pub interp_waits: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SingleWait {
    Absent,
    /// `s_waitcnt_vscnt s0, 1`, or with `null`.
    RegisterPlusCount,
    /// `s_waitcnt_vscnt null, 1`.
    NullAndCount,
    /// `s_wait_storecnt 1`.
    Count,
}

/// A count inside a 16-bit immediate, which may be split in two.
pub(super) struct Field {
    pub counter: Counter,
    low: Bits,
    high: Bits,
}

#[derive(Clone, Copy)]
struct Bits {
    shift: u8,
    width: u8,
}

impl Field {
    pub const fn new(counter: Counter, shift: u8, width: u8) -> Self {
        Self { counter, low: Bits { shift, width }, high: Bits { shift: 0, width: 0 } }
    }

    pub fn extract(&self, immediate: u16) -> u8 {
        let bits = |Bits { shift, width }| (immediate >> shift) as u8 & all_ones(width);
        bits(self.low) | bits(self.high) << self.low.width
    }

    /// The largest count, which means "do not wait".
    pub fn max(&self) -> u8 {
        all_ones(self.low.width + self.high.width)
    }
}

pub(super) const fn all_ones(width: u8) -> u8 {
    (1 << width) - 1
}

impl Rules {
    pub fn of(target: Target) -> &'static Self {
        match target {
            Target::Gfx9 => &GFX9,
            Target::Gfx10 => &GFX10,
            Target::Gfx11 => &GFX11,
            Target::Gfx12 => &GFX12,
            Target::Gfx1250 => &GFX1250,
        }
    }

    /// `lane`, if this generation has its counter.
    pub fn offer(&self, lane: Lane) -> Option<Lane> {
        self.counters.iter().any(|(counter, _)| *counter == lane.counter).then_some(lane)
    }
}

pub(super) const COLOUR_EXPORT: Lane = Lane::ordered(Exp, 1);
pub(super) const POSITION_EXPORT: Lane = Lane::ordered(Exp, 2);
pub(super) const PARAMETER_EXPORT: Lane = Lane::ordered(Exp, 3);
pub(super) const PRIMITIVE_EXPORT: Lane = Lane::ordered(Exp, 4);
pub(super) const PARAMETER_LOAD: Lane = Lane::ordered(Exp, 5);
pub(super) const GDS_DATA: Lane = Lane::ordered(Exp, 6);
pub(super) const ASYNC_COPY: Lane = Lane::ordered(Async, 1);
pub(super) const TENSOR_COPY: Lane = Lane::ordered(Tensor, 1);
pub(super) const VECTOR_ADDRESS: Lane = Lane::ordered(X, 1);
pub(super) const SCALAR_ADDRESS: Lane = Lane::unordered(X);

const SPLIT_VMCNT: Field =
    Field { counter: Vm, low: Bits { shift: 0, width: 4 }, high: Bits { shift: 14, width: 2 } };

// gfx90a, gfx942 and gfx950 differ in how an atomic asks for its result. That changes nothing
// here, where loads and stores share a lane.
const GFX9: Rules = Rules {
    load: Lane::ordered(Vm, 1),
    store: Lane::ordered(Vm, 1),
    sample: Some(Lane::ordered(Vm, 1)),
    bvh: None,
    lds: Lane::ordered(Lgkm, 1),
    gds: Some(Lane::ordered(Lgkm, 2)),
    scalar: Lane::unordered(Lgkm),
    message: Lane::ordered(Lgkm, 3),
    orders_flat: false,
    orders_vector_results: true,
    has_wave32: false,
    writes_scc_late: false,
    counters: &[(Vm, 6), (Exp, 3), (Lgkm, 4)],
    waitcnt_fields: &[SPLIT_VMCNT, Field::new(Exp, 4, 3), Field::new(Lgkm, 8, 4)],
    waitcnt_is_idle: false,
    single_wait: SingleWait::Absent,
    has_wait_idle: false,
    interp_waits: false,
};

const GFX10: Rules = Rules {
    store: Lane::ordered(Vs, 1),
    bvh: Some(Lane::ordered(Vm, 1)),
    orders_flat: true,
    has_wave32: true,
    counters: &[(Vm, 6), (Vs, 6), (Exp, 3), (Lgkm, 6)],
    waitcnt_fields: &[SPLIT_VMCNT, Field::new(Exp, 4, 3), Field::new(Lgkm, 8, 6)],
    single_wait: SingleWait::RegisterPlusCount,
    has_wait_idle: true,
    ..GFX9
};

const GFX11: Rules = Rules {
    waitcnt_fields: &[Field::new(Vm, 10, 6), Field::new(Exp, 0, 3), Field::new(Lgkm, 4, 6)],
    single_wait: SingleWait::NullAndCount,
    interp_waits: true,
    ..GFX10
};

const GFX12: Rules = Rules {
    load: Lane::ordered(Load, 1),
    store: Lane::ordered(Store, 1),
    sample: Some(Lane::ordered(Sample, 1)),
    bvh: Some(Lane::ordered(Bvh, 1)),
    lds: Lane::ordered(Ds, 1),
    gds: None,
    scalar: Lane::unordered(Km),
    message: Lane::ordered(Km, 1),
    orders_vector_results: false,
    writes_scc_late: true,
    counters: &[(Load, 6), (Store, 6), (Sample, 6), (Bvh, 3), (Ds, 6), (Km, 5), (Exp, 3)],
    waitcnt_is_idle: true,
    single_wait: SingleWait::Count,
    ..GFX11
};

const GFX1250: Rules = Rules {
    sample: None,
    bvh: None,
    counters: &[(Load, 6), (Store, 6), (Ds, 6), (Km, 5), (Async, 6), (Tensor, 6), (X, 6)],
    waitcnt_fields: &[],
    interp_waits: false,
    ..GFX12
};
