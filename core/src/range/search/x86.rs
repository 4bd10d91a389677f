//! The AVX2 and AVX-512 kernels. Targets without SSE, such as operating systems, get neither.

use core::{
    arch::x86_64::*,
    sync::atomic::{AtomicU8, Ordering},
};

use super::{Kernel, Rank, Walks, walk};
use crate::range::{
    Range, RangeTableView,
    tree::{CHILDREN, KEYS, Key, Leaf, Node, Tree},
};

pub(super) fn detect() -> Kernel {
    /// One more than the kernel's number, once known: under a hypervisor each `cpuid` is a trap.
    static KNOWN: AtomicU8 = AtomicU8::new(0);
    let kernel = match KNOWN.load(Ordering::Relaxed) {
        0 => ask_cpu(),
        1 => Kernel::Portable,
        2 => Kernel::Avx2,
        _ => Kernel::Avx512,
    };
    KNOWN.store(kernel as u8 + 1, Ordering::Relaxed);
    kernel
}

/// `is_x86_feature_detected!` needs `std`.
fn ask_cpu() -> Kernel {
    const POPCNT_OSXSAVE_AVX: u32 = 1 << 23 | 1 << 27 | 1 << 28;
    const AVX2: u32 = 1 << 5;
    const AVX512F: u32 = 1 << 16;
    const YMM_SAVED: u32 = 0b110;
    const ZMM_SAVED: u32 = 0b1110_0110;
    let has = |bits: u32, wanted: u32| bits & wanted == wanted;

    if __cpuid(0).eax < 7 || !has(__cpuid(1).ecx, POPCNT_OSXSAVE_AVX) {
        return Kernel::Portable;
    }
    // SAFETY: OSXSAVE says that this instruction is enabled.
    let saved_by_os = unsafe { _xgetbv(0) } as u32;
    let features = __cpuid_count(7, 0).ebx;
    if has(features, AVX2 | AVX512F) && has(saved_by_os, ZMM_SAVED) {
        Kernel::Avx512
    } else if has(features, AVX2) && has(saved_by_os, YMM_SAVED) {
        Kernel::Avx2
    } else {
        Kernel::Portable
    }
}

#[inline(always)]
fn prefetch<T>(address: *const T) {
    // SAFETY: this module is built only with SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

struct Avx2;

impl Rank for Avx2 {
    #[inline(always)]
    unsafe fn rank(node: &Node, key: Key) -> usize {
        // SAFETY: the caller vouches for AVX2, and a node is four aligned vectors.
        unsafe {
            let (keys, key) = (node.0.as_ptr().cast::<__m256i>(), _mm256_set1_epi64x(key));
            let low = _mm256_packs_epi32(
                _mm256_cmpgt_epi64(key, *keys),
                _mm256_cmpgt_epi64(key, *keys.add(1)),
            );
            let high = _mm256_packs_epi32(
                _mm256_cmpgt_epi64(key, *keys.add(2)),
                _mm256_cmpgt_epi64(key, *keys.add(3)),
            );
            // Packing leaves two bytes for each key, in an order that a count does not mind.
            _mm256_movemask_epi8(_mm256_packs_epi16(low, high)).count_ones() as usize / 2
        }
    }

    #[inline(always)]
    fn prefetch<T>(address: *const T) {
        prefetch(address);
    }
}

struct Avx512;

impl Rank for Avx512 {
    #[inline(always)]
    unsafe fn rank(node: &Node, key: Key) -> usize {
        // SAFETY: the caller vouches for AVX-512, and a node is two aligned vectors.
        unsafe {
            let (keys, key) = (node.0.as_ptr().cast::<__m512i>(), _mm512_set1_epi64(key));
            let low = _mm512_cmpgt_epi64_mask(key, *keys);
            let high = _mm512_cmpgt_epi64_mask(key, *keys.add(1));
            _mm512_kunpackb(high.into(), low.into()).count_ones() as usize
        }
    }

    #[inline(always)]
    fn prefetch<T>(address: *const T) {
        prefetch(address);
    }
}

const MAX_HEIGHT: usize = 6;
static_assertions::const_assert!(
    KEYS * CHILDREN.pow(MAX_HEIGHT as u32) >= RangeTableView::MAX_CAPACITY
);

/// Walks for each height have no loop, and find each level at a constant offset.
type ByHeight = [Walks; MAX_HEIGHT + 1];

#[inline]
pub(super) fn walks(by_height: &ByHeight, height: u8) -> &Walks {
    &by_height[usize::from(height).min(MAX_HEIGHT)]
}

/// Compiles the walks with a kernel's instructions.
macro_rules! by_height {
    ($rank:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        unsafe fn one<'a, const HEIGHT: u8>(tree: &'a Tree<'a>, address: u64) -> (&'a Leaf, usize) {
            // SAFETY: passed on to the caller.
            unsafe { walk::one::<$rank>(tree, HEIGHT, address) }
        }

        #[target_feature(enable = $features)]
        unsafe fn batch<const HEIGHT: u8>(tree: &Tree, all: &[u64], found: &mut [Option<Range>]) {
            // SAFETY: passed on to the caller.
            unsafe { walk::batch::<$rank>(tree, HEIGHT, all, found) }
        }

        const fn of<const HEIGHT: u8>() -> Walks {
            Walks { one: one::<HEIGHT>, batch: batch::<HEIGHT> }
        }

        [of::<0>(), of::<1>(), of::<2>(), of::<3>(), of::<4>(), of::<5>(), of::<6>()]
    }};
}

pub(super) static AVX2: ByHeight = by_height!(Avx2, "avx2,popcnt");
pub(super) static AVX512: ByHeight = by_height!(Avx512, "avx512f,popcnt");
