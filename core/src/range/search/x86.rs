//! The AVX2 and AVX-512 kernels. Targets without SSE, such as operating systems, get neither.

use core::{
    arch::x86_64::*,
    sync::atomic::{AtomicU8, Ordering},
};

use super::{Kernel, Key, Node, Range, Rank, Tree, descend, descend_batch};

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

/// Compiles both walks with a kernel's instructions. Their callers' duties are those of the walks.
macro_rules! walks {
    ($rank:ty, $features:literal, $one:ident, $batch:ident) => {
        #[target_feature(enable = $features)]
        pub(super) unsafe fn $one(tree: &Tree, address: u64) -> usize {
            // SAFETY: passed on to the caller.
            unsafe { descend::<$rank>(tree, address) }
        }

        #[target_feature(enable = $features)]
        pub(super) unsafe fn $batch(tree: &Tree, addresses: &[u64], found: &mut [Option<Range>]) {
            // SAFETY: passed on to the caller.
            unsafe { descend_batch::<$rank>(tree, addresses, found) }
        }
    };
}

walks!(Avx2, "avx2,popcnt", descend_avx2, descend_batch_avx2);
walks!(Avx512, "avx512f,popcnt", descend_avx512, descend_batch_avx512);
