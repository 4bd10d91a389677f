//! Pins that leave their object's cache line alone, so that threads can share a hot object.
//!
//! A look-up writes its slot's number in a note, and then reads the slot's word. A collect has taken
//! the slot from the remove that changed that word, and then reads every note. One of the two sees
//! the other. A look-up whose note is in use counts its pin in the word instead.

use super::thread_hash::thread_hash;
use crate::sync::{AtomicUsize, Ordering, array_of, const_fn, fence, order_write_before_load};

const BLANK: usize = 0;
/// Small targets keep the memory.
const NOTES: usize = match (cfg!(loom), usize::BITS) {
    (true, _) => 1,
    (false, 64) => 32,
    (false, _) => 0,
};

/// [`BLANK`], or one more than the number of a pinned slot.
#[cfg_attr(target_pointer_width = "64", repr(align(128)))]
struct Note(AtomicUsize);

pub(super) struct Notes([Note; NOTES]);

impl Notes {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(array_of![Note(AtomicUsize::new(BLANK)); NOTES])
        }
    }

    /// Notes a pin on slot `number`, unless the caller's note is in use. The caller then loads the
    /// slot's word with `SeqCst`, and in the end calls [`erase`].
    #[inline(always)]
    pub(super) fn write(&self, number: usize) -> Option<&AtomicUsize> {
        // The hash's top bits are its best.
        let Note(note) =
            self.0.get(((u64::from(thread_hash()) * NOTES as u64) >> u32::BITS) as usize)?;
        // SeqCst: pairs with the fence in `mention`. It also acquires from `erase`, and so passes
        // on to a collect that the note's last pin is over.
        note.compare_exchange(BLANK, number + 1, Ordering::SeqCst, Ordering::Relaxed).ok()?;
        order_write_before_load();
        Some(note)
    }

    /// Whether slot `number`, whose object the caller has seen to be removed, may have a noted pin.
    #[inline]
    pub(super) fn mention(&self, number: usize) -> bool {
        // SeqCst: pairs with `write` and the load after it. A later note's owner sees the removal.
        fence(Ordering::SeqCst);
        // Acquire: pairs with `erase`.
        self.0.iter().any(|Note(note)| note.load(Ordering::Acquire) == number + 1)
    }

    /// Takes every note for good, with a number that no slot has.
    pub(super) fn use_up(&mut self) {
        self.0.iter().for_each(|Note(note)| note.store(usize::MAX, Ordering::Relaxed));
    }
}

/// Ends the pin of a note from [`Notes::write`].
#[inline(always)]
pub(super) fn erase(note: &AtomicUsize) {
    // Release: pairs with `mention` and `write`, so that the pin's reads are over.
    note.store(BLANK, Ordering::Release);
}
