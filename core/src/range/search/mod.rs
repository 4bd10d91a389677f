//! Picks the code that searches a tree, by what the CPU can run and by the tree's height.

mod walk;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

use walk::Rank;

use super::{
    Range,
    tree::{KEYS, Key, Leaf, Node, Tree},
};

/// The instructions that a search uses. The publisher picks them, so a reader never probes the CPU.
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

/// The [`walk`]s, compiled for one kernel and perhaps one height.
#[derive(Clone, Copy)]
struct Walks {
    one: for<'a> unsafe fn(&'a Tree<'a>, u64) -> (&'a Leaf, usize),
    batch: unsafe fn(&Tree, &[u64], &mut [Option<Range>]),
}

const PORTABLE: Walks = Walks {
    // SAFETY: the caller of a walk vouches that the tree is not empty.
    one: |tree, address| unsafe { walk::one::<Portable>(tree, tree.height(), address) },
    // SAFETY: as for `one`.
    batch: |tree, addresses, found| unsafe {
        walk::batch::<Portable>(tree, tree.height(), addresses, found);
    },
};

/// A tree, and the code that suits it.
pub(super) struct Searcher<'a> {
    pub(super) tree: Tree<'a>,
    walks: Walks,
}

impl<'a> Searcher<'a> {
    #[inline]
    pub(super) fn new(tree: Tree<'a>) -> Self {
        let walks = match tree.kernel() {
            Kernel::Portable => &PORTABLE,
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx2 => x86::walks(&x86::AVX2, tree.height()),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kernel::Avx512 => x86::walks(&x86::AVX512, tree.height()),
        };
        Self { tree, walks: *walks }
    }

    #[inline(always)]
    pub(super) fn find(&self, address: u64) -> Option<Range> {
        if self.tree.len() == 0 {
            return None;
        }
        // SAFETY: the tree is not empty, and the walks were picked for its kernel and height.
        let (leaf, rank) = unsafe { (self.walks.one)(&self.tree, address) };
        leaf.hit(rank, address)
    }

    #[inline]
    pub(super) fn find_batch(&self, addresses: &[u64], found: &mut [Option<Range>]) {
        if self.tree.len() == 0 {
            return found.iter_mut().zip(addresses).for_each(|(found, _)| *found = None);
        }
        // SAFETY: as in `find`.
        unsafe { (self.walks.batch)(&self.tree, addresses, found) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
