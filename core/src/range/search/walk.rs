//! The walks down a tree, written once over the one step that depends on the CPU.
//!
//! No closure here may rank: it would be compiled without the kernel's instructions, and call a
//! function for each of them.
//!
//! # Safety
//! Each takes a tree that is not empty, with its `height`, and a kernel that this CPU can run.

use crate::range::{
    Range,
    tree::{CHILDREN, KEYS, Key, Leaf, Node, Tree, key},
};

/// From this height, over 4,624 ranges, a leaf is seldom in the nearest cache.
const UNCACHED_HEIGHT: u8 = 3;
/// How many look-ups of a batch go down together. Each takes 24 bytes of the caller's stack.
const GROUP: usize = if usize::BITS < 64 { 8 } else { 64 };

pub(super) trait Rank {
    /// How many keys of `node` are below `key`.
    ///
    /// # Safety
    /// This CPU can run the kernel.
    unsafe fn rank(node: &Node, key: Key) -> usize;

    /// Asks for the cache line at `address`, which may be any address.
    #[inline(always)]
    fn prefetch<T>(_address: *const T) {}
}

/// The child to take from `node` of `level`.
#[inline(always)]
unsafe fn step<R: Rank>(level: *const Node, node: usize, key: Key) -> usize {
    // SAFETY: no key sends a search to a child that was not written.
    node * CHILDREN + unsafe { R::rank(&*level.add(node), key) }
}

/// The leaf of `address`, and its rank there.
#[inline(always)]
pub(super) unsafe fn one<'a, R: Rank>(
    tree: &'a Tree,
    height: u8,
    address: u64,
) -> (&'a Leaf, usize) {
    let key = key(address);
    // SAFETY: each node is where the steps from the root have led.
    unsafe {
        let mut node = 0;
        for level in tree.levels(height) {
            node = step::<R>(level, node, key);
        }
        let leaf = tree.leaf(node);
        // Asking for all the entries now saves waiting for the keys and then again for one entry.
        if height >= UNCACHED_HEIGHT {
            for line in 0..4 {
                R::prefetch(&leaf.entries[line * KEYS / 4]);
            }
        }
        (leaf, R::rank(&leaf.keys, key))
    }
}

/// Takes a group of addresses down a level at a time. No step then waits for the one before it, and
/// the cache lines of a leaf are asked for a whole pass before they are read.
#[inline(always)]
pub(super) unsafe fn batch<R: Rank>(
    tree: &Tree,
    height: u8,
    addresses: &[u64],
    found: &mut [Option<Range>],
) {
    // SAFETY: the tree is not empty, and each node is where the steps from the root have led.
    unsafe {
        let (mut keys, mut nodes, mut leaves) = ([0; GROUP], [0; GROUP], [tree.leaf(0); GROUP]);
        for (found, addresses) in found.chunks_mut(GROUP).zip(addresses.chunks(GROUP)) {
            let keys = &mut keys[..addresses.len().min(GROUP)];
            keys.iter_mut().zip(addresses).for_each(|(place, &address)| *place = key(address));

            for (depth, level) in (1..).zip(tree.levels(height)) {
                for ((node, leaf), &key) in nodes.iter_mut().zip(&mut leaves).zip(&*keys) {
                    let child = step::<R>(level, if depth == 1 { 0 } else { *node }, key);
                    if depth < height {
                        *node = child;
                    } else {
                        *leaf = tree.leaf(child);
                        R::prefetch(&leaf.keys.0[0]);
                        R::prefetch(&leaf.keys.0[KEYS / 2]);
                    }
                }
            }

            let ranks = &mut nodes;
            for ((rank, leaf), &key) in ranks.iter_mut().zip(&leaves).zip(&*keys) {
                *rank = R::rank(&leaf.keys, key);
                R::prefetch(leaf.entries.as_ptr().add(*rank));
            }

            let reached = leaves.iter().zip(&*ranks);
            for ((found, &address), (leaf, &rank)) in found.iter_mut().zip(addresses).zip(reached) {
                *found = leaf.hit(rank, address);
            }
        }
    }
}
