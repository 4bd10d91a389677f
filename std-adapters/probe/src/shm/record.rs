//! The records in the rings: a header, and for a sample its frames.

/// The most frames in a sample. A deeper stack is cut, and keeps its innermost.
pub const MAX_FRAMES: usize = 1024;
/// The kernel never hands out a process id that needs more.
pub const PID_BITS: u32 = 22;

/// The values of [`Header::kind`].
pub mod kind {
    /// `detail` is a [`super::Ending`]. [`super::Frame`]s follow, innermost first, and then any
    /// [labels](crate::labels::split).
    pub const SAMPLE: u32 = 1;
    /// A fork or an exec. `detail` is the process's id in its own namespace. The address of its
    /// table of labels follows.
    pub const PROCESS_START: u32 = 2;
    pub const THREAD_START: u32 = 3;
    /// The thread's last [`SchedStat`](crate::schedstat::SchedStat) may follow.
    pub const THREAD_END: u32 = 4;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    pub kind: u32,
    /// One run of one program, which claims lanes under this id: the process, as the collector
    /// numbers it, in the low [`PID_BITS`], and above them a number that each exec changes.
    pub image: u32,
    pub tid: u32,
    pub detail: u32,
    /// Nanoseconds of the monotonic clock. See [`coarse_times`](super::Control::coarse_times).
    pub time: u64,
    /// The CPU time that a sample stands for. In a notice, the process's
    /// [`InheritedMap`](crate::perf_map::InheritedMap).
    pub nanos: u64,
    /// The thread's, padded with zeros.
    pub name: [u8; 16],
}

pub fn pid_of(image: u32) -> u32 {
    image & ((1 << PID_BITS) - 1)
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At the thread's entry point, by unwind rules alone.
    Whole = 1,
    /// There, with a step by the frame pointer, which may have passed over a caller.
    WholeByFramePointer,
    TooDeep,
    NoRule,
    /// In code whose rule is wrong, or leads to no caller.
    BadRule,
}

impl Ending {
    #[inline]
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Whole | Self::WholeByFramePointer)
    }

    pub fn from_number(number: u32) -> Option<Self> {
        let all =
            [Self::Whole, Self::WholeByFramePointer, Self::TooDeep, Self::NoRule, Self::BadRule];
        all.into_iter().find(|ending| *ending as u32 == number)
    }
}

/// Where a frame is. For a caller, the address is inside the call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// In no mapping that was seen.
    Unknown,
    /// It means the same in every process: `address` is the file's own.
    Module { module: u32, address: u64 },
    /// In memory with no ELF file behind it, so it belongs to one process.
    Jit { address: u64 },
    /// As in a [`python::Frame`](crate::python::Frame). It means the same in every process.
    Python { function: Option<u32>, line: u32 },
}

impl Frame {
    /// No file numbers its code with more.
    pub const ADDRESS_BITS: u32 = 40;
    const JIT: u64 = 1 << 63;
    const PYTHON: u64 = 1 << 62;

    #[inline]
    pub fn to_word(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Module { module, address } => {
                u64::from(module + 1) << Self::ADDRESS_BITS | address
            }
            Self::Jit { address } => Self::JIT | address,
            Self::Python { function, line } => {
                Self::PYTHON | function.map_or(0, |id| u64::from(id) + 1) << 32 | u64::from(line)
            }
        }
    }

    #[inline]
    pub fn from_word(word: u64) -> Self {
        match ((word >> Self::ADDRESS_BITS) as u32).checked_sub(1) {
            _ if word & Self::JIT != 0 => Self::Jit { address: word & !Self::JIT },
            _ if word & Self::PYTHON != 0 => Self::Python {
                function: (((word & !Self::PYTHON) >> 32) as u32).checked_sub(1),
                line: word as u32,
            },
            Some(module) => Self::Module { module, address: word % (1 << Self::ADDRESS_BITS) },
            None => Self::Unknown,
        }
    }
}
