//! The memory that the measured processes and the collector share. Neither side trusts what it
//! reads there.

pub mod causal;
pub mod module;
pub mod python;
pub mod record;
pub mod rows;

use core::{
    alloc::Layout,
    ptr::NonNull,
    sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use sigring_core::{
    ring::{
        record::{Geometry, Owner, RecordRingView},
        wakeup::{Wake, Wakeup},
    },
    stack::{RuleCacheView, StackTableView},
};

use super::sys::{self, syscall};
use causal::Causal;
use python::Python;
use rows::{Rows, Span};

const LANE_BYTES: usize = 256 << 10;
/// Starts and ends have a ring of their own, so that samples cannot crowd them out.
const NOTICE_RING: Geometry = Geometry { lanes: 8, lane_bytes: 128 << 10 };
const RULE_SLOTS: usize = 1 << 16;
/// Room for about 40,000 modules.
const MODULE_WORDS: usize = 1 << 20;
const MODULE_IDS: usize = MODULE_WORDS / 8;
/// Room for about 100,000 functions.
const PYTHON_NAME_WORDS: usize = 1 << 20;
const IMAGE_COUNTERS: usize = 4096;

/// Counters and flags that order nothing.
#[repr(C)]
pub struct Control {
    /// The id of the collector's thread, and [`Control::STOPPED`] once nobody reads the rings.
    pub collector: AtomicU32,
    /// [`Control::WAITING`] until samples are wanted.
    pub waiting: AtomicU32,
    /// Nonzero if waiting time is sampled too, so that the collector wants each new thread at once.
    pub wall: AtomicU32,
    /// Nonzero if only samples in generated code need their exact time.
    pub coarse_times: AtomicU32,
    /// Counts the threads that were started, to stagger their first samples.
    pub threads: AtomicU32,
    /// Threads that perf refused, which use the timer.
    pub threads_on_timer: AtomicU32,
    /// Threads that got no clock at all.
    pub threads_without_clock: AtomicU32,
    /// Times that a thread's clock was stopped, because the program needs both of our signals.
    pub threads_without_signal: AtomicU32,
    /// Processes that went unsampled from some point on, because of a seccomp filter.
    pub sandboxed_processes: AtomicU32,
    /// Nanoseconds of system time in threads whose timers must not fire in the kernel.
    pub unattributed_system_time: AtomicU64,
    /// Counts the programs that have started, by process id.
    images: [AtomicU32; IMAGE_COUNTERS],
}

impl Control {
    /// What the kernel leaves in a robust futex whose holder has died.
    pub const STOPPED: u32 = 0x4000_0000;
    /// Not 1, which a stray write could well leave.
    pub const WAITING: u32 = 0x5709_9ed5;

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.collector.load(Relaxed) == Self::STOPPED
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.waiting.load(Relaxed) == Self::WAITING
    }

    pub fn is_wall(&self) -> bool {
        self.wall.load(Relaxed) != 0
    }

    /// An id for a program that has just been forked or started. See [`record::Header::image`].
    pub fn new_image(&self, pid: u32) -> u32 {
        self.images[pid as usize % IMAGE_COUNTERS].fetch_add(1, Relaxed) << record::PID_BITS | pid
    }
}

/// What the collector has done about one module.
#[repr(C)]
pub struct ModuleState {
    pub rules: Span,
    pub targets: Span,
    is_open: AtomicU8,
}

impl ModuleState {
    /// Whether the collector has the file, or has given up on it.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed) != 0
    }

    pub fn set_open(&self, is_open: bool) {
        self.is_open.store(is_open.into(), Relaxed);
    }
}

/// The part whose size is fixed. All of it is atomics, valid at any value.
#[repr(C)]
struct Fixed {
    control: Control,
    wakeup: Wakeup,
    causal: Causal,
    states: [ModuleState; MODULE_IDS],
    rows: Rows,
    python: Python,
}

#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub control: &'a Control,
    pub wakeup: &'a Wakeup,
    pub causal: &'a Causal,
    pub notices: RecordRingView<'a>,
    pub samples: RecordRingView<'a>,
    /// The rules that handlers have worked out, by module id and the file's own address.
    pub rules: &'a RuleCacheView,
    /// Each [`module::Description`], under its id.
    pub modules: &'a StackTableView,
    pub rows: &'a Rows,
    pub python: &'a Python,
    /// Each [`Name`](crate::python::Name), under its function's id.
    pub python_names: &'a StackTableView,
    states: &'a [ModuleState; MODULE_IDS],
}

impl<'a> Channel<'a> {
    /// The bytes needed with this many lanes for samples.
    pub fn size(lanes: usize) -> Option<usize> {
        Self::bounds(lanes).map(|[.., end]| end)
    }

    /// The bytes at the start that every sample writes.
    pub fn hot_size(lanes: usize) -> Option<usize> {
        Self::bounds(lanes).map(|[_, _, notices, ..]| notices)
    }

    /// Where each part starts, and the last one ends.
    fn bounds(lanes: usize) -> Option<[usize; 7]> {
        let layouts = [
            RecordRingView::layout(sample_ring(lanes)).ok()?,
            RuleCacheView::layout(RULE_SLOTS).ok()?,
            RecordRingView::layout(NOTICE_RING).ok()?,
            StackTableView::layout(MODULE_WORDS).ok()?,
            StackTableView::layout(PYTHON_NAME_WORDS).ok()?,
            Layout::new::<Fixed>(),
        ];
        let mut bounds = [0; 7];
        for (index, layout) in layouts.iter().enumerate() {
            bounds[index + 1] = (bounds[index] + layout.size()).next_multiple_of(4096);
        }
        Some(bounds)
    }

    /// # Safety
    ///
    /// `memory` is a writable mapping that cannot shrink and outlives the channel. It was all zero
    /// when first used with this many lanes.
    pub unsafe fn attach(memory: NonNull<[u8]>, lanes: usize) -> Option<Self> {
        let bounds = Self::bounds(lanes).filter(|[.., end]| *end <= memory.len())?;
        // SAFETY: the parts lie in `memory`, on pages of their own.
        unsafe {
            let [samples, rules, notices, modules, names, fixed] = core::array::from_fn(|index| {
                let start = memory.cast::<u8>().add(bounds[index]);
                NonNull::slice_from_raw_parts(start, bounds[index + 1] - bounds[index])
            });
            let Fixed { control, wakeup, causal, states, rows, python } = fixed.cast().as_ref();
            Some(Self {
                control,
                wakeup,
                causal,
                notices: RecordRingView::attach(notices, NOTICE_RING).ok()?,
                samples: RecordRingView::attach(samples, sample_ring(lanes)).ok()?,
                rules: RuleCacheView::attach(rules, RULE_SLOTS).ok()?,
                modules: StackTableView::attach(modules, MODULE_WORDS).ok()?,
                rows,
                python,
                python_names: StackTableView::attach(names, PYTHON_NAME_WORDS).ok()?,
                states,
            })
        }
    }

    pub fn with_owner(self, owner: &'a Owner) -> Self {
        let [notices, samples] = [self.notices, self.samples].map(|ring| ring.with_owner(owner));
        Self { notices, samples, ..self }
    }

    #[inline]
    pub fn module(&self, id: u32) -> &'a ModuleState {
        &self.states[id as usize % MODULE_IDS]
    }

    /// Call after a commit. It wakes the collector once enough waits for it.
    #[inline]
    pub fn announce(&self, len: usize) {
        const PREFIX: usize = 8;
        self.send(self.wakeup.notify(PREFIX + len));
    }

    pub fn wake_collector(&self) {
        self.send(self.wakeup.notify_now());
    }

    #[inline]
    fn send(&self, wake: Option<Wake<'_>>) {
        let Some(wake) = wake else { return };
        // SAFETY: the kernel only uses the address as a key.
        if unsafe { syscall!(SYS_futex, self.wakeup.word(), libc::FUTEX_WAKE, 1) }.is_ok() {
            wake.sent();
        }
    }
}

fn sample_ring(lanes: usize) -> Geometry {
    Geometry { lanes, lane_bytes: LANE_BYTES }
}
