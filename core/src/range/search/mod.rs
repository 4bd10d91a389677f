//! The walk down a tree, written once over the one step that depends on the CPU: ranking a key in
//! a node.

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

use super::{
    Range,
    tree::{CHILDREN, KEYS, Key, Node, Tree, key},
};

/// How many look-ups of a batch go down the tree together.
const GROUP: usize = 32;

/// The instructions that a search uses. The publisher picks them, so a handler never probes the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum Kernel {
    Portable = 0,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512,
}

impl Kernel {
    /// The fastest that this CPU can run.
    pub(super) fn detect() -> Self {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        return x86::detect();
        #[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
        Self::Portable
    }
}

trait Rank {
    /// How many keys of `node` are below `key`.
    ///
    /// # Safety
    /// This CPU can run the kernel.
    unsafe fn rank(node: &Node, key: Key) -> usize;

    /// Asks for the cache line at `address`, which may be any address.
    #[inline(always)]
    fn prefetch<T>(_address: *const T) {}
}

struct Portable;

impl Rank for Portable {
    /// Two rounds of independent comparisons, with no branch: which quarter, then where in it.
    #[inline(always)]
    unsafe fn rank(node: &Node, key: Key) -> usize {
        let below = |k: usize| usize::from(node.0[k % KEYS] < key);
        let quarter = 4 * (below(3) + below(7) + below(11));
        quarter + below(quarter) + below(quarter + 1) + below(quarter + 2) + below(quarter + 3)
    }
}

/// The place of the first range that does not end below `address`, or the tree's length.
#[inline]
pub(super) fn place_of(tree: &Tree, address: u64) -> usize {
    if tree.len() == 0 {
        return 0;
    }
    // SAFETY: the tree is not empty, and this CPU can run its kernel.
    unsafe {
        match tree.kernel() {
            Kernel::Portable => descend::<Portable>(tree, address),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx2 => x86::descend_avx2(tree, address),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx512 => x86::descend_avx512(tree, address),
        }
    }
}

pub(super) fn find_batch(tree: &Tree, addresses: &[u64], found: &mut [Option<Range>]) {
    if tree.len() == 0 {
        return found.iter_mut().zip(addresses).for_each(|(found, _)| *found = None);
    }
    // SAFETY: the tree is not empty, and this CPU can run its kernel.
    unsafe {
        match tree.kernel() {
            Kernel::Portable => descend_batch::<Portable>(tree, addresses, found),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx2 => x86::descend_batch_avx2(tree, addresses, found),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx512 => x86::descend_batch_avx512(tree, addresses, found),
        }
    }
}

/// # Safety
/// The tree is not empty, and this CPU can run `R`.
#[inline(always)]
unsafe fn descend<R: Rank>(tree: &Tree, address: u64) -> usize {
    let key = key(address);
    let mut node = 0;
    // SAFETY: each number comes from a step down from the root.
    unsafe {
        for _ in 0..tree.height() {
            node = node * CHILDREN + 1 + R::rank(tree.inner(node), key);
        }
        let leaf = node - tree.first_leaf();
        leaf * KEYS + R::rank(&tree.leaf(leaf).keys, key)
    }
}

/// Takes a group of addresses down a level at a time, so that each one's next cache line is on its
/// way while the others are ranked.
///
/// # Safety
/// The tree is not empty, and this CPU can run `R`.
#[inline(always)]
unsafe fn descend_batch<R: Rank>(tree: &Tree, addresses: &[u64], found: &mut [Option<Range>]) {
    for (addresses, found) in addresses.chunks(GROUP).zip(found.chunks_mut(GROUP)) {
        let mut places = [0; GROUP];
        // SAFETY: each number comes from a step down from the root.
        unsafe {
            for levels_below in (0..tree.height()).rev() {
                for (node, &address) in places.iter_mut().zip(addresses) {
                    *node = *node * CHILDREN + 1 + R::rank(tree.inner(*node), key(address));
                    if levels_below == 0 {
                        *node -= tree.first_leaf();
                        let keys = tree.leaf(*node).keys.0.as_ptr();
                        R::prefetch(keys);
                        R::prefetch(keys.wrapping_add(KEYS / 2));
                    }
                }
            }
            for (place, &address) in places.iter_mut().zip(addresses) {
                let leaf = tree.leaf(*place);
                let rank = R::rank(&leaf.keys, key(address));
                R::prefetch(leaf.entries.as_ptr().wrapping_add(rank));
                *place = *place * KEYS + rank;
            }
        }
        for ((found, &place), &address) in found.iter_mut().zip(&places).zip(addresses) {
            *found = tree.hit(place, address);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
