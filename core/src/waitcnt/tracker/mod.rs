//! Follows one wave's pending operations.

mod state;

use core::{
    alloc::Layout,
    fmt,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    ptr,
};

use state::{COUNTERS, Queue, Queues, State};

use super::{Counter, Instruction};
use crate::{MemoryError, memory};

/// An operation that a wait proved finished on one counter. A `flat_` operation is retired twice,
/// once for each half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retired {
    /// What the operation was called in [`Tracker::step`].
    pub id: u32,
    /// The counter that it left.
    pub counter: Counter,
}

type Inline<const N: usize> = State<[Queue<N>; COUNTERS]>;

/// The pending operations of one wave, up to `N` on each counter, in about `104 * N` bytes.
///
/// An operation stays until a wait retires it, however narrow the hardware's counter is. When a
/// counter is full its oldest operation is [dropped](TrackerView::dropped): no wait will report
/// that one, and every other answer stays right.
///
/// A tracker has one owner. It needs `&mut`, so a handler cannot share it with the code that it
/// interrupts.
pub struct Tracker<const N: usize>(Inline<N>);

/// A [`Tracker`] of any capacity.
#[repr(transparent)]
pub struct TrackerView(State<dyn Queues>);

static_assertions::assert_impl_all!(TrackerView: Send, Sync);

impl<const N: usize> Tracker<N> {
    /// A tracker with nothing pending. `N` must not be 0.
    ///
    /// **Handler-safe.**
    pub const fn new() -> Self {
        Self(State { dropped: 0, lanes: [0; COUNTERS], queues: [const { Queue::new() }; COUNTERS] })
    }

    /// Takes the next executed instruction. If it is a memory operation, `id` is what to call it:
    /// a line, an address or a sequence number. If it is a wait, `retire` gets what it proves
    /// finished, one counter after another and oldest first on each.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn step(&mut self, instruction: &Instruction, id: u32, retire: impl FnMut(Retired)) {
        self.0.step(instruction, id, retire);
    }
}

impl<const N: usize> Default for Tracker<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for Tracker<N> {
    type Target = TrackerView;

    fn deref(&self) -> &TrackerView {
        let state: &State<dyn Queues> = &self.0;
        // SAFETY: `TrackerView` is a transparent wrapper of that type.
        unsafe { &*(ptr::from_ref(state) as *const TrackerView) }
    }
}

impl<const N: usize> DerefMut for Tracker<N> {
    fn deref_mut(&mut self) -> &mut TrackerView {
        TrackerView::wrap(&mut self.0)
    }
}

/// Calls `$function::<N>` for a capacity known at run time. A `heapless` queue has its capacity
/// in its type, so there is a fixed choice.
macro_rules! with_capacity {
    ($capacity:expr, $function:ident $arguments:tt) => {
        with_capacity!($capacity, $function $arguments, 1 2 4 8 16 32 64 128 256 512 1024 2048 4096)
    };
    ($capacity:expr, $function:ident $arguments:tt, $($n:literal)*) => {
        match $capacity {
            $($n => $function::<$n> $arguments,)*
            _ => Err(MemoryError::BadCapacity),
        }
    };
}

fn layout_of<const N: usize>() -> Result<Layout, MemoryError> {
    Ok(Layout::new::<Inline<N>>())
}

fn init_in<const N: usize>(bytes: &mut [MaybeUninit<u8>]) -> Result<&mut TrackerView, MemoryError> {
    let state = memory::zeroed(bytes, layout_of::<N>()?)?.cast::<Inline<N>>().as_ptr();
    // SAFETY: `zeroed` found room and alignment for the state in `bytes`, which stays borrowed.
    // The integer fields are valid as zeroes, and each queue is written before the reference is made.
    let state = unsafe {
        let queues = (&raw mut (*state).queues).cast::<Queue<N>>();
        (0..COUNTERS).for_each(|counter| queues.add(counter).write(const { Queue::new() }));
        &mut *state
    };
    Ok(TrackerView::wrap(state))
}

impl TrackerView {
    /// The memory for `capacity` operations on each counter: a power of two, up to 4,096.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`MemoryError::BadCapacity`] for any other capacity.
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        with_capacity!(capacity, layout_of())
    }

    /// Sets up a tracker in memory that fits [`layout`](Self::layout).
    ///
    /// **Not for handlers:** it clears the whole tracker.
    ///
    /// # Errors
    ///
    /// If `layout` refuses the capacity, or the memory is too small or misaligned.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        with_capacity!(capacity, init_in(memory))
    }

    /// See [`Tracker::step`].
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn step(&mut self, instruction: &Instruction, id: u32, retire: impl FnMut(Retired)) {
        self.0.step(instruction, id, retire);
    }

    /// Makes the tracker as new, for another wave.
    ///
    /// **Handler-safe.**
    pub fn clear(&mut self) {
        Counter::ALL.into_iter().for_each(|counter| self.0.forget(counter));
        self.0.dropped = 0;
    }

    /// How many operations each counter holds.
    ///
    /// **Handler-safe.**
    pub fn capacity(&self) -> usize {
        self.0.queues.of(Counter::Vm).storage_capacity()
    }

    /// How many operations are pending, summed over the counters.
    ///
    /// **Handler-safe.**
    pub fn len(&self) -> usize {
        Counter::ALL.into_iter().map(|counter| self.0.queues.of(counter).storage_len()).sum()
    }

    /// Whether nothing is pending.
    ///
    /// **Handler-safe.**
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many times a full counter lost its oldest operation.
    ///
    /// **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        self.0.dropped
    }

    fn wrap(state: &mut State<dyn Queues>) -> &mut Self {
        // SAFETY: `TrackerView` is a transparent wrapper of that type.
        unsafe { &mut *(ptr::from_mut(state) as *mut Self) }
    }
}

impl fmt::Debug for TrackerView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker")
            .field("capacity", &self.capacity())
            .field("len", &self.len())
            .field("dropped", &self.dropped())
            .finish()
    }
}

impl<const N: usize> fmt::Debug for Tracker<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
