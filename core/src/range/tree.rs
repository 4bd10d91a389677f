//! A snapshot's layout: a B+ tree with no pointers, keyed by each range's last address.
//!
//! The leaves come first, in order. The inner levels follow from the root down, each with room for
//! 17 times the nodes of the one above. The children of a level's node `n` are `17n..=17n + 16` in
//! the next. Key `k` of an inner node is the highest key under child `k`, so the number of keys
//! below an address is the child to take. Where no child follows, the key is the highest there is.

use core::{marker::PhantomData, ptr::NonNull};

use super::{Range, publication_id::PublicationId, search::Kernel};

pub(super) const KEYS: usize = 16;
pub(super) const CHILDREN: usize = KEYS + 1;

/// An address with its top bit flipped, because AVX2 compares only signed numbers.
pub(super) type Key = i64;

#[inline(always)]
pub(super) fn key(address: u64) -> Key {
    address as i64 ^ i64::MIN
}

/// Sorted keys.
#[repr(C, align(64))]
pub(super) struct Node(pub(super) [Key; KEYS]);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Entry {
    start: u64,
    id: u64,
}

/// Entries lie beside their keys, so that a look-up in a large table waits for one page, not two.
/// The last leaf is filled up with copies of the last range.
#[repr(C)]
pub(super) struct Leaf {
    pub(super) keys: Node,
    pub(super) entries: [Entry; KEYS],
}

impl Leaf {
    #[inline(always)]
    pub(super) fn range(&self, place: usize) -> Range {
        let Entry { start, id } = self.entries[place % KEYS];
        let last = (self.keys.0[place % KEYS] ^ i64::MIN) as u64;
        Range { start, size: last.wrapping_sub(start).wrapping_add(1), id }
    }

    /// The range that contains `address`, given how many keys are below it.
    #[inline(always)]
    pub(super) fn hit(&self, rank: usize, address: u64) -> Option<Range> {
        // Above all ranges the rank is `KEYS`, which picks a range that is too low.
        Some(self.range(rank)).filter(|range| address.wrapping_sub(range.start) < range.size)
    }
}

/// [`bytes`] is at most this much for each range, plus [`SPARE_BYTES`].
pub(super) const BYTES_PER_RANGE: usize = (size_of::<Leaf>() + size_of::<Node>() / 8) / KEYS;
pub(super) const SPARE_BYTES: usize = KEYS * BYTES_PER_RANGE + size_of::<Node>();
static_assertions::const_assert_eq!(BYTES_PER_RANGE * KEYS * 8, 8 * 384 + 128);
static_assertions::assert_eq_size!(Leaf, [u8; 384]);

/// Room for a tree of up to `capacity` ranges. The lowest inner level has a node for 17 leaves and
/// those above it, which are laid out whole, at most one for 16: together at most one for 8.
#[inline]
pub(super) const fn bytes(capacity: usize) -> usize {
    let leaves = capacity.div_ceil(KEYS);
    leaves * size_of::<Leaf>() + (leaves / 8 + 1) * size_of::<Node>()
}

/// What it takes to read a tree.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    publication: Option<PublicationId>,
    /// The bytes of the leaves. A look-up after a pin waits for this, so it is not worked out there.
    inner_offset: usize,
    len: u32,
    /// How many levels of inner nodes there are.
    height: u8,
    kernel: Kernel,
}

impl Shape {
    /// All zero. An empty tree's memory is never read.
    pub(super) const EMPTY: Self =
        Self { publication: None, inner_offset: 0, len: 0, height: 0, kernel: Kernel::Portable };
}

/// Lays `ranges` out as a tree, to be searched with `kernel`.
///
/// # Safety
/// `memory` is the caller's alone, aligned like a node and [`bytes`] long for that many ranges.
pub(super) unsafe fn write(memory: NonNull<u8>, ranges: &[Range], kernel: Kernel) -> Shape {
    let leaves = memory.cast::<Leaf>();
    let Some(last) = ranges.last() else { return Shape::EMPTY };
    let leaf_count = ranges.len().div_ceil(KEYS);
    // One key at a time and in place, since a handler has little stack.
    for place in 0..leaf_count * KEYS {
        let range = ranges.get(place).unwrap_or(last);
        // SAFETY: `bytes` counts this leaf.
        unsafe {
            let leaf = leaves.add(place / KEYS).as_ptr();
            (*leaf).keys.0[place % KEYS] = key(range.last());
            (*leaf).entries[place % KEYS] = Entry { start: range.start, id: range.id };
        }
    }

    // In 64 bits, since the root's keys may lie far past the last range.
    let len = ranges.len() as u64;
    let ranges_under = |height: u32| KEYS as u64 * (CHILDREN as u64).pow(height);
    let height = (0..).take_while(|&height| ranges_under(height) < len).count() as u32;
    let mut level_start = 0;
    for level in (0..height).rev() {
        let (per_child, per_node) = (ranges_under(level), ranges_under(level + 1));
        for number in (0..).take_while(|&number| number as u64 * per_node < len) {
            for k in 0..KEYS {
                let end = (number * CHILDREN + k + 1) as u64 * per_child;
                let highest = (end < len).then(|| ranges.get(end as usize - 1)).flatten();
                // SAFETY: `bytes` counts this node.
                unsafe {
                    let node = leaves.add(leaf_count).cast::<Node>().add(level_start + number);
                    (*node.as_ptr()).0[k] = highest.map_or(Key::MAX, |range| key(range.last()));
                }
            }
        }
        level_start = level_start * CHILDREN + 1;
    }
    Shape {
        publication: PublicationId::next(),
        inner_offset: leaf_count * size_of::<Leaf>(),
        len: ranges.len() as u32,
        height: height as u8,
        kernel,
    }
}

/// A written tree that nobody changes during `'a`.
pub(super) struct Tree<'a> {
    leaves: NonNull<Leaf>,
    inner: NonNull<Node>,
    shape: Shape,
    memory: PhantomData<&'a Leaf>,
}

impl Tree<'_> {
    /// # Safety
    /// `shape` is empty, or [`write()`] returned it for `memory`, which stays unchanged. This CPU can
    /// run its kernel.
    #[inline]
    pub(super) unsafe fn new(memory: NonNull<u8>, shape: Shape) -> Self {
        let leaves = memory.cast::<Leaf>();
        // SAFETY: that many leaves were written.
        let inner = unsafe { memory.add(shape.inner_offset).cast() };
        Self { leaves, inner, shape, memory: PhantomData }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.shape.len as usize
    }

    #[inline(always)]
    pub(super) fn publication(&self) -> Option<PublicationId> {
        self.shape.publication
    }

    #[inline(always)]
    pub(super) fn kernel(&self) -> Kernel {
        self.shape.kernel
    }

    #[inline(always)]
    pub(super) fn height(&self) -> u8 {
        self.shape.height
    }

    /// The first node of each inner level, from the root down. The tree's height is passed in so
    /// that it can be a constant.
    #[inline(always)]
    pub(super) fn levels(&self, height: u8) -> impl Iterator<Item = *const Node> {
        let (mut next, mut nodes) = (self.inner.as_ptr().cast_const(), 1);
        (0..height).map(move |_| {
            let level = next;
            (next, nodes) = (next.wrapping_add(nodes), nodes * CHILDREN);
            level
        })
    }

    /// # Safety
    /// The leaf holds a range, as does any that a search of a tree that is not empty reaches.
    #[inline(always)]
    pub(super) unsafe fn leaf(&self, number: usize) -> &Leaf {
        // SAFETY: such a leaf was written.
        unsafe { self.leaves.add(number).as_ref() }
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range> {
        // SAFETY: the leaf holds this range.
        (0..self.len()).map(|place| unsafe { self.leaf(place / KEYS) }.range(place))
    }
}
