//! Eight bytes of a table, as atomics of the target's width.

use crate::sync::{AtomicUsize, Ordering, array_of, const_fn};

const PARTS: usize = (u64::BITS / usize::BITS) as usize;

/// The words that are compared or copied in one round of a loop.
const RUN: usize = 8;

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
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(loom), not(miri)))]
        if frames.len() >= RUN {
            return same_by_vectors(words, frames);
        }
        each_pair(words, frames, |word, frame| differences |= word.frame() ^ frame);
        differences == 0
    }
}

/// For slices of one length, of at least a run.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(loom), not(miri)))]
#[inline(always)]
fn same_by_vectors(words: &[Word], frames: &[u64]) -> bool {
    use core::arch::{asm, x86_64::*};

    // SAFETY: the target has SSE2, and each load is of a whole pair. The table's are in assembly,
    // where they count as relaxed atomic loads: a table that was scribbled on can lead here to
    // words that are being written.
    unsafe {
        let mut differences = _mm_setzero_si128();
        each_run(words, frames, |words, frames| {
            let (a, b, c, d);
            asm!(
                "movdqu {0}, [{4}]", "movdqu {1}, [{4} + 16]", "movdqu {2}, [{4} + 32]", "movdqu {3}, [{4} + 48]",
                out(xmm_reg) a, out(xmm_reg) b, out(xmm_reg) c, out(xmm_reg) d, in(reg) words,
                options(nostack, readonly, preserves_flags),
            );
            let stored: [__m128i; RUN / 2] = [a, b, c, d];
            for (stored, pair) in stored.into_iter().zip(frames.as_chunks::<2>().0) {
                let given = _mm_loadu_si128(pair.as_ptr().cast());
                differences = _mm_or_si128(differences, _mm_xor_si128(stored, given));
            }
        });
        _mm_movemask_epi8(_mm_cmpeq_epi8(differences, _mm_setzero_si128())) == 0xffff
    }
}

#[inline(always)]
pub(super) fn copy(words: &[Word], frames: &[u64]) {
    each_pair(words, frames, Word::set_frame);
}

/// Visits slices of one length.
#[inline(always)]
fn each_pair(words: &[Word], frames: &[u64], mut visit: impl FnMut(&Word, u64)) {
    let mut run = |words: &[Word], frames: &[u64]| {
        words.iter().zip(frames).for_each(|(word, frame)| visit(word, *frame));
    };
    if frames.len() < RUN {
        return run(words, frames);
    }
    each_run(words, frames, |words, frames| run(words, frames));
}

/// Visits slices of one length, of at least a run. The last run may overlap the one before, since a
/// loop for the rest would cost a second mispredicted branch.
#[inline(always)]
fn each_run(words: &[Word], frames: &[u64], mut visit: impl FnMut(&[Word; RUN], &[u64; RUN])) {
    let (Some(last_words), Some(last_frames)) = (words.last_chunk(), frames.last_chunk()) else {
        return;
    };
    let runs = words[..words.len() - 1].as_chunks().0;
    runs.iter().zip(frames.as_chunks().0).for_each(|(words, frames)| visit(words, frames));
    visit(last_words, last_frames);
}
