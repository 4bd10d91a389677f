//! A few buffers, of which anyone can pin the current one. One holder of a claim turns to another,
//! and learns when the last pin on a former one has come back.

use crossbeam_utils::CachePadded;

use super::{AtomicUsize, Ordering, array_of, const_fn};

/// Pins are counted above the bits that number a buffer, and wrap out of the top of their word.
pub(crate) const PIN: usize = Rotation::BUFFERS;
/// Set in a count of unpins, so that it never again equals a count of pins.
const STUCK: usize = 1;
/// With this many pins held, a buffer is given up before its counts can meet by wrapping.
const TOO_MANY_PINS: isize = isize::MAX / 2;

/// Pins the current buffer, and returns its number. A range table keeps these counts in its own header.
#[inline]
pub(crate) fn pin(current: &AtomicUsize, unpins: &[AtomicUsize; Rotation::BUFFERS]) -> usize {
    // Acquire: pairs with the swap in `turn_to` or in a range table's `publish`, to see
    // the buffer as it was prepared.
    let current = current.fetch_add(PIN, Ordering::Acquire);
    let buffer = current % Rotation::BUFFERS;
    let unpins = &unpins[buffer];
    // Only a narrow word can be filled with forgotten pins within a lifetime.
    if usize::BITS < 64
        && current.wrapping_sub(unpins.load(Ordering::Relaxed)) as isize > TOO_MANY_PINS
    {
        unpins.fetch_or(STUCK, Ordering::Relaxed);
    }
    buffer
}

#[inline]
pub(crate) fn unpin(unpins: &[AtomicUsize; Rotation::BUFFERS], buffer: usize) {
    // Release: pairs with `is_unpinned`, or the search for a spare in a range table's `publish`.
    unpins[buffer % Rotation::BUFFERS].fetch_add(PIN, Ordering::Release);
}

pub(crate) struct Rotation {
    /// The number of the current buffer, plus [`PIN`] for each pin it has been given. One addition
    /// both picks and pins a buffer, so nobody retries.
    current: CachePadded<AtomicUsize>,
    /// [`PIN`] for each pin that has come back, by buffer.
    unpins: [AtomicUsize; Self::BUFFERS],
    /// The pins that each buffer had been given at the turn away from it. Only the holder of the
    /// claim uses them, so they are relaxed.
    pins: [AtomicUsize; Self::BUFFERS],
}

impl Rotation {
    pub(crate) const BUFFERS: usize = 4;

    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                current: CachePadded::new(AtomicUsize::new(0)),
                unpins: array_of![AtomicUsize::new(0); Rotation::BUFFERS],
                pins: array_of![AtomicUsize::new(0); Rotation::BUFFERS],
            }
        }
    }

    /// Pins the current buffer, and returns its number.
    #[inline]
    pub(crate) fn pin(&self) -> usize {
        pin(&self.current, &self.unpins)
    }

    #[inline]
    pub(crate) fn unpin(&self, buffer: usize) {
        unpin(&self.unpins, buffer);
    }

    /// For the holder of the claim, who alone changes it.
    #[inline]
    pub(crate) fn current(&self) -> usize {
        self.current.load(Ordering::Relaxed) % Self::BUFFERS
    }

    /// For the holder of the claim: whether nobody holds a buffer that is not the current one. That
    /// stays so until a turn to it.
    #[inline]
    pub(crate) fn is_unpinned(&self, buffer: usize) -> bool {
        let buffer = buffer % Self::BUFFERS;
        // Acquire: pairs with `unpin`, to see all that was done under each pin.
        self.unpins[buffer].load(Ordering::Acquire) == self.pins[buffer].load(Ordering::Relaxed)
    }

    /// For the holder of the claim: makes an unpinned buffer the current one.
    #[inline]
    pub(crate) fn turn_to(&self, buffer: usize) {
        let buffer = buffer % Self::BUFFERS;
        // Its count of pins goes on from where it stopped.
        let next = self.pins[buffer].load(Ordering::Relaxed) | buffer;
        // Release: pairs with `pin`.
        let former = self.current.swap(next, Ordering::Release);
        self.pins[former % Self::BUFFERS].store(former & !(PIN - 1), Ordering::Relaxed);
    }

    /// Makes it as if each buffer had been pinned and unpinned `times` more often.
    pub(crate) fn skip_pins(&mut self, times: usize) {
        for count in self.unpins.iter().chain(&self.pins).chain([&*self.current]) {
            count.fetch_add(times.wrapping_mul(PIN), Ordering::Relaxed);
        }
    }
}
