//! A few buffers, of which anyone can pin the current one. One holder of a claim turns to another,
//! and learns when the last pin on a former one has come back.

use crossbeam_utils::CachePadded;

use super::{AtomicUsize, Ordering, acquired, array_of, const_fn};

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
    let seen = current.fetch_add(PIN, Ordering::Acquire);
    let buffer = seen % Rotation::BUFFERS;
    // Only a narrow word can be filled with forgotten pins within a lifetime.
    if usize::BITS < 64 {
        give_up_if_overpinned(seen, current, &unpins[buffer]);
    }
    buffer
}

/// The two counts cannot be read at once, and if a caller stalls between them while others pin,
/// their difference means nothing. So it believes "too many" only if it has read pins, unpins, pins
/// and unpins, and each neighbouring pair says so. One stall, however long, spoils one pair.
#[inline]
fn give_up_if_overpinned(seen: usize, current: &AtomicUsize, unpins: &AtomicUsize) {
    let are_too_many =
        |pins: usize, unpins: usize| pins.wrapping_sub(unpins).cast_signed() > TOO_MANY_PINS;
    let returned = unpins.load(Ordering::Relaxed);
    if are_too_many(seen, returned) {
        // Acquire, twice: they pair with nothing, and only keep the loads in this order.
        let returned = acquired(returned);
        let again = acquired(current.load(Ordering::Relaxed));
        if again % Rotation::BUFFERS == seen % Rotation::BUFFERS
            && are_too_many(again, returned)
            && are_too_many(again, unpins.load(Ordering::Relaxed))
        {
            unpins.fetch_or(STUCK, Ordering::Relaxed);
        }
    }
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Half of what the counts hold, which is 2^29 pins on 32 bits.
    const HALF: usize = 1 << (usize::BITS - 3);

    /// Whether the first buffer comes free, after `meanwhile` has run inside a pin of it.
    fn comes_free(meanwhile: impl FnOnce(&mut Rotation, &mut usize)) -> bool {
        let mut rotation = Rotation::new();
        let mut seen = rotation.current.fetch_add(PIN, Ordering::Relaxed);
        meanwhile(&mut rotation, &mut seen);
        give_up_if_overpinned(seen, &rotation.current, &rotation.unpins[0]);
        rotation.unpins[0].load(Ordering::Relaxed) & STUCK == 0
    }

    #[test]
    fn a_pin_that_stalls_gives_no_buffer_up() {
        for others in [0, HALF - 1, HALF + 1, HALF + HALF / 4, 2 * HALF - 1] {
            assert!(comes_free(|rotation, _| rotation.skip_pins(others)), "{others}");
        }
    }

    #[test]
    fn too_many_forgotten_pins_do() {
        let forget = |pins: usize| {
            comes_free(|rotation, seen| {
                *seen =
                    rotation.current.fetch_add(pins * PIN, Ordering::Relaxed) + (pins - 1) * PIN;
            })
        };
        assert!(forget(HALF / 2 - 1) && !forget(HALF / 2 + 1));
    }
}
