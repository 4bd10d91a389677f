//! Eight bytes of a table, as atomics of the target's width.

use crate::sync::{AtomicUsize, Ordering, array_of, const_fn};

const PARTS: usize = (u64::BITS / usize::BITS) as usize;

/// Where a part lies in a frame, so that C can read the word as a `uint64_t`.
const fn shift(part: usize) -> usize {
    usize::BITS as usize * if cfg!(target_endian = "little") { part } else { PARTS - 1 - part }
}

/// A frame, or in its first part a slot, a count or a length. A stack's words are written before
/// its slot publishes them, so their own accesses are relaxed.
#[repr(transparent)]
pub(super) struct Word([AtomicUsize; PARTS]);

impl Word {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(array_of![AtomicUsize::new(0); PARTS])
        }
    }

    #[inline(always)]
    pub(super) fn atomic(&self) -> &AtomicUsize {
        &self.0[0]
    }

    #[inline(always)]
    pub(super) fn number(&self) -> usize {
        self.atomic().load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_number(&self, number: usize) {
        self.atomic().store(number, Ordering::Relaxed);
    }

    #[inline(always)]
    pub(super) fn frame(&self) -> u64 {
        let part = |at: usize| (self.0[at].load(Ordering::Relaxed) as u64) << shift(at);
        (0..PARTS).map(part).sum()
    }

    #[inline(always)]
    fn set_frame(&self, frame: u64) {
        for (at, part) in self.0.iter().enumerate() {
            part.store((frame >> shift(at)) as usize, Ordering::Relaxed);
        }
    }
}

#[inline(always)]
pub(super) fn same(words: &[Word], frames: &[u64]) -> bool {
    let mut differences = 0;
    words.len() == frames.len() && {
        each_pair(words, frames, |word, frame| differences |= word.frame() ^ frame);
        differences == 0
    }
}

#[inline(always)]
pub(super) fn copy(words: &[Word], frames: &[u64]) {
    each_pair(words, frames, Word::set_frame);
}

/// Visits slices of one length in runs of eight, of which the last may overlap the one before. A
/// loop for the rest would cost a second mispredicted branch.
#[inline(always)]
fn each_pair(words: &[Word], frames: &[u64], mut visit: impl FnMut(&Word, u64)) {
    const RUN: usize = 8;
    let mut run = |words: &[Word], frames: &[u64]| {
        words.iter().zip(frames).for_each(|(word, frame)| visit(word, *frame));
    };
    let (Some(last_words), Some(last_frames)) =
        (words.last_chunk::<RUN>(), frames.last_chunk::<RUN>())
    else {
        return run(words, frames);
    };
    let runs = words[..words.len() - 1].as_chunks::<RUN>().0;
    runs.iter().zip(frames.as_chunks::<RUN>().0).for_each(|(words, frames)| run(words, frames));
    run(last_words, last_frames);
}
