//! Sets of slots, in which a member is found without a search: the free ones, and the removed ones.
//!
//! Whoever takes a slot out of a set owns it. A set is one word for a single member, which is all
//! that a steady turnover needs, and a tree of bit masks for the others. A leaf has a bit for each
//! of 16 slots, and a node above has one for each of 16 children that may have members.
//!
//! A bit above the leaves may be set in vain, and whoever finds that out clears it. But a child is
//! never hidden, not even for a moment, since the caller may be abandoned then. So a node also has
//! a stamp, which each [`put`](SlotSet::put) makes odd. To clear a bit, make the stamp even by
//! adding one, see that the child is empty, and swap the bit out only if the stamp has not moved.

use core::iter;

use super::{slot::Slot, thread_hash::thread_hash};
use crate::sync::{AtomicU32, Ordering, array_of, const_fn};

/// The bits of a slot's number that each level decides.
const DIGIT: u32 = 4;
const CHILDREN: u32 = 1 << DIGIT;
const MAX_LEVELS: u32 = u32::BITS / DIGIT;
/// The lowest bit of a node's stamp, which lies above its mask.
const ODD: u32 = 1 << CHILDREN;
const NOBODY: u32 = 0;
/// How often [`take`](SlotSet::take) may lose a member to another caller, or follow a bit in vain.
const TRIES: u32 = 32;

/// The part of a set that lies in the registry's header.
pub(super) struct Root {
    /// [`NOBODY`], or one more than the number of a member that is not in the tree.
    single: AtomicU32,
    /// The first node of each level. The others lie in the slots.
    first_nodes: [AtomicU32; MAX_LEVELS as usize],
}

impl Root {
    const_fn! {
        pub(super) fn new() -> Self {
            let first_nodes = array_of![AtomicU32::new(0); MAX_LEVELS as usize];
            Self { single: AtomicU32::new(NOBODY), first_nodes }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Free,
    Removed,
}

/// One set of a registry. The leaves are level 0.
pub(super) struct SlotSet<'a, T> {
    pub(super) kind: Kind,
    pub(super) root: &'a Root,
    pub(super) slots: &'a [Slot<T>],
}

/// The bit that leads to slot `number` in its node of `level`.
#[inline(always)]
fn bit(level: u32, number: u32) -> u32 {
    1 << ((number >> (level * DIGIT)) % CHILDREN)
}

#[inline(always)]
fn mask(node: u32) -> u16 {
    node as u16
}

impl<T> SlotSet<'_, T> {
    /// Hands over slot `number`, which the caller owns.
    #[inline]
    pub(super) fn put(&self, number: u32) {
        let single = &self.root.single;
        // Release: pairs with `take_single`, which gets the slot as we leave it.
        let fits = single.load(Ordering::Relaxed) == NOBODY
            && single
                .compare_exchange(NOBODY, number + 1, Ordering::Release, Ordering::Relaxed)
                .is_ok();
        if !fits {
            self.mark(0, number);
        }
    }

    /// Any member, unless there is none or it has run out of [`TRIES`].
    #[inline]
    pub(super) fn take(&self) -> Option<u32> {
        self.take_single().or_else(|| self.has_tree().then(|| self.take_from_tree())?)
    }

    /// Takes each member in turn. One that `visit` puts back stays for the next call.
    #[inline]
    pub(super) fn take_each(&self, mut visit: impl FnMut(u32)) {
        self.take_single().map(&mut visit);
        if self.has_tree() {
            self.take_each_under(self.top(), 0, &mut visit);
        }
    }

    #[inline(always)]
    fn has_tree(&self) -> bool {
        self.children(self.top(), 0) != 0
    }

    #[inline(always)]
    fn take_single(&self) -> Option<u32> {
        let single = &self.root.single;
        if single.load(Ordering::Relaxed) == NOBODY {
            return None;
        }
        // Acquire: pairs with `put`.
        single.swap(NOBODY, Ordering::Acquire).checked_sub(1)
    }

    #[inline(never)]
    fn take_from_tree(&self) -> Option<u32> {
        // At first the lowest member, to keep few pages in use. Then rivals go their own ways.
        let mut way = 0u32;
        for _ in 0..TRIES {
            let (level, number) = match self.descend(way) {
                Ok(number) if self.take_from_leaf(number) => {
                    self.prune_from(0, number);
                    return Some(number);
                }
                Ok(number) => (0, number),
                Err((level, _)) if level == self.top() => return None,
                Err(dead_end) => dead_end,
            };
            self.prune_from(level, number);
            way = (way.rotate_left(DIGIT) ^ thread_hash()).wrapping_add(0x9e37_79b9);
        }
        None
    }

    /// Follows bits from the top to a member, or to the level and first slot of an empty node. In
    /// each node it takes the next bit from that level's digit of `way`.
    #[inline(always)]
    fn descend(&self, way: u32) -> Result<u32, (u32, u32)> {
        (0..self.top() + 1).rev().try_fold(0, |first, level| {
            let (children, start) = (self.children(level, first), way >> (level * DIGIT));
            let child =
                start.wrapping_add(children.rotate_right(start).trailing_zeros()) % CHILDREN;
            if children == 0 { Err((level, first)) } else { Ok(first | child << (level * DIGIT)) }
        })
    }

    fn take_each_under(&self, level: u32, first: u32, visit: &mut impl FnMut(u32)) {
        let lower_bit_cleared = |&children: &u16| Some(children & children.wrapping_sub(1));
        let left = iter::successors(Some(self.children(level, first)), lower_bit_cleared);
        for children in left.take_while(|&children| children != 0) {
            let number = first | children.trailing_zeros() << (level * DIGIT);
            if level > 0 {
                self.take_each_under(level - 1, number, visit);
                self.prune(level - 1, number);
            } else if self.take_from_leaf(number) {
                visit(number);
            }
        }
    }

    #[inline(always)]
    fn take_from_leaf(&self, number: u32) -> bool {
        // Acquire: pairs with `mark`, to get the slot as its last owner left it.
        self.node(0, number).fetch_and(!bit(0, number), Ordering::Acquire) & bit(0, number) != 0
    }

    /// Sets the bits that lead to slot `number`, from level `lowest` up.
    fn mark(&self, lowest: u32, number: u32) {
        for level in lowest..self.top() + 1 {
            // Release: pairs with `take_from_leaf`, and above the leaves with `stamp_over_empty`.
            self.node(level, number).fetch_or(bit(level, number) | ODD, Ordering::Release);
        }
    }

    #[inline(always)]
    fn prune_from(&self, lowest: u32, number: u32) {
        (lowest..self.top()).all(|level| self.prune(level, number));
    }

    /// Tries once to clear the bit that leads to a node, if that is empty. Says whether it did.
    #[inline]
    fn prune(&self, level: u32, number: u32) -> bool {
        self.children(level, number) == 0
            && (self.stamp_over_empty(level, number))
                .is_some_and(|parent| self.cut_off(level, number, parent))
    }

    /// The word of a node's parent, with an even stamp, if the node was empty after that.
    #[inline(always)]
    fn stamp_over_empty(&self, level: u32, number: u32) -> Option<u32> {
        let parent = self.node(level + 1, number);
        let seen = parent.load(Ordering::Relaxed);
        let even = seen.wrapping_add(seen & ODD);
        // Acquire: pairs with `mark`, to see in the child each put that has passed the parent.
        parent.compare_exchange(seen, even, Ordering::Acquire, Ordering::Relaxed).ok()?;
        (self.children(level, number) == 0).then_some(even)
    }

    /// Clears the bit that leads to a node, if its parent's word is still `parent`.
    #[inline(always)]
    fn cut_off(&self, level: u32, number: u32, parent: u32) -> bool {
        let (node, cleared) = (self.node(level + 1, number), parent & !bit(level + 1, number));
        // Acquire: pairs with `mark`, for the look below.
        let is_cut = node.compare_exchange(parent, cleared, Ordering::Acquire, Ordering::Relaxed);
        // The stamp may have gone all the way round while this caller was stalled.
        if is_cut.is_ok() && self.children(level, number) != 0 {
            self.mark(level + 1, number);
            return false;
        }
        is_cut.is_ok()
    }

    /// The level of the one node that covers every slot.
    #[inline(always)]
    fn top(&self) -> u32 {
        ((self.slots.len() as u32).wrapping_sub(1) | 1).ilog2() / DIGIT
    }

    #[inline(always)]
    fn children(&self, level: u32, number: u32) -> u16 {
        mask(self.node(level, number).load(Ordering::Relaxed))
    }

    /// The node of `level` over slot `number`. An array's length cannot be worked out from a
    /// generic capacity, so each slot has room for a node. The 16 slots before a multiple of 16
    /// hold those of both sets that start there.
    #[inline(always)]
    fn node(&self, level: u32, number: u32) -> &AtomicU32 {
        let first = number & (!(CHILDREN - 1) << (level * DIGIT));
        let host = (first as usize).wrapping_sub(1 + 2 * level as usize + self.kind as usize);
        match self.slots.get(host) {
            Some(slot) => &slot.node,
            None => &self.root.first_nodes[(level % MAX_LEVELS) as usize],
        }
    }
}

static_assertions::const_assert!(2 * MAX_LEVELS <= CHILDREN);

#[cfg(all(test, not(loom)))]
mod tests {
    use std::vec::Vec;

    use super::*;

    /// Slots 0 and 17, put while a caller that has seen the second leaf empty is stalled.
    fn members_after_a_stall(turns_of_the_stamp: u32) -> (bool, Vec<u32>) {
        let (root, slots) = (Root::new(), [const { Slot::<()>::new() }; 32]);
        let set = SlotSet { kind: Kind::Free, root: &root, slots: &slots };
        set.mark(0, 0);
        set.mark(1, 17);
        let parent = set.stamp_over_empty(0, 17).unwrap();
        set.mark(0, 17);
        for _ in 0..turns_of_the_stamp {
            set.mark(1, 17);
            assert_eq!(set.stamp_over_empty(0, 17), None);
        }
        let looks_untouched = set.node(1, 17).load(Ordering::Relaxed) == parent;
        assert!(!set.cut_off(0, 17, parent));
        (looks_untouched, iter::from_fn(|| set.take()).collect())
    }

    #[test]
    fn a_stalled_caller_hides_no_member_even_if_the_stamp_comes_round() {
        for (turns, comes_round) in [(0, false), (1, false), (1 << 15, true)] {
            assert_eq!(members_after_a_stall(turns), (comes_round, [0, 17].into()));
        }
    }
}
