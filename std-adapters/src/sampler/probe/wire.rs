//! What the measured process and the collector share: two record rings and a few counters.

use core::{
    alloc::Layout,
    ptr::NonNull,
    sync::atomic::{AtomicU32, Ordering},
};

use sigring_core::ring::record::{Geometry, RecordRingView};

use super::registers::Registers;

/// The most stack that a sample carries. A quarter of this truncated 28% of Python's stacks.
pub const STACK_BYTES: usize = 32 << 10;
/// The most text that a module note carries: about 2,000 mappings.
pub const NOTE_BYTES: usize = 256 << 10;
/// The kernel never hands out a process id that needs more.
pub const PID_BITS: u32 = 22;

const LANE_BYTES: usize = 1 << 20;
/// Notes have a ring of their own, so that samples cannot crowd them out.
const NOTE_RING: Geometry = Geometry { lanes: 8, lane_bytes: LANE_BYTES };
const PROCESS_SLOTS: usize = 8192;

/// Starts a record in the ring of samples. Stack bytes follow.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sample {
    pub pid: u32,
    pub epoch: u32,
    /// The CPU time that this sample stands for.
    pub nanos: u64,
    /// The address of the first stack byte.
    pub stack_start: u64,
    /// Padded with zeros.
    pub thread_name: [u8; 16],
    pub registers: Registers,
}

/// Starts a record in the ring of notes. The executable lines of `/proc/self/maps` follow.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Note {
    /// The id under which this run of a program claims lanes: its process id in the low
    /// [`PID_BITS`], and above them a number that each exec changes.
    pub image: u32,
    pub epoch: u32,
}

/// Counters that order nothing, and that the collector does not trust.
#[repr(C)]
pub struct Control {
    /// [`Control::STOPPED`] once nobody reads the rings.
    pub stopped: AtomicU32,
    /// Counts the threads that were started, to stagger their first samples.
    pub threads: AtomicU32,
    /// Threads that perf refused, which use the timer.
    pub threads_on_timer: AtomicU32,
    /// Threads that got no clock at all.
    pub threads_without_clock: AtomicU32,
    slots: [ProcessSlot; PROCESS_SLOTS],
}

/// Processes whose ids collide share a slot, which only makes their epochs end sooner.
#[repr(C)]
pub struct ProcessSlot {
    /// Grows whenever code may have been unmapped. Within an epoch, modules are only added. It
    /// lives here and in each sample, so a change is never dropped, even when its note is.
    pub epoch: AtomicU32,
    /// Counts the programs that have started in this slot.
    pub images: AtomicU32,
}

impl Control {
    /// Not 1, which a stray write could well leave.
    pub const STOPPED: u32 = 0x5709_9ed5;

    pub fn process(&self, pid: u32) -> &ProcessSlot {
        &self.slots[pid as usize % PROCESS_SLOTS]
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed) == Self::STOPPED
    }
}

/// The parts of the shared memory.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub control: &'a Control,
    pub notes: RecordRingView<'a>,
    pub samples: RecordRingView<'a>,
}

impl Channel<'_> {
    /// The bytes needed with this many lanes for samples.
    pub fn size(lanes: usize) -> Option<usize> {
        Some(Self::parts(lanes)?.0.size())
    }

    fn parts(lanes: usize) -> Option<(Layout, usize, usize)> {
        let ring = |geometry| RecordRingView::layout(geometry).ok();
        let (layout, notes) = Layout::new::<Control>().extend(ring(NOTE_RING)?).ok()?;
        let (layout, samples) = layout.extend(ring(sample_ring(lanes))?).ok()?;
        Some((layout, notes, samples))
    }

    /// # Safety
    ///
    /// `memory` is a writable mapping that cannot shrink and outlives the channel. It was all zero
    /// when first used with this many lanes.
    pub unsafe fn attach(memory: NonNull<[u8]>, lanes: usize) -> Option<Self> {
        let (layout, notes, samples) = Self::parts(lanes).filter(|p| p.0.size() <= memory.len())?;
        let start = memory.cast::<u8>();
        // SAFETY: the parts lie in `memory` and do not overlap. `Control` is valid at any value.
        unsafe {
            let part = |from, to: usize| NonNull::slice_from_raw_parts(start.add(from), to - from);
            Some(Self {
                control: start.cast().as_ref(),
                notes: RecordRingView::attach(part(notes, samples), NOTE_RING).ok()?,
                samples: RecordRingView::attach(part(samples, layout.size()), sample_ring(lanes))
                    .ok()?,
            })
        }
    }
}

fn sample_ring(lanes: usize) -> Geometry {
    Geometry { lanes, lane_bytes: LANE_BYTES }
}
