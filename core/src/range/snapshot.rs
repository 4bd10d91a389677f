//! What a reader holds.

use core::fmt;

use super::{Range, publication_id::PublicationId, search::Searcher, table::Pin, tree::Tree};

/// One publication of a range table, pinned until this is dropped.
pub struct Snapshot<'a> {
    searcher: Searcher<'a>,
    _pin: Pin<'a>,
}

// SAFETY: it only reads a tree that its pin keeps unchanged, and unpins with an atomic.
unsafe impl Send for Snapshot<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Snapshot<'_> {}

/// Remembers the last hit, and the publication that it came from. That is checked on each use, so
/// one cursor may serve any snapshot of any table in the process. All zero bytes are a new cursor.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Cursor {
    hit: Range,
    publication: Option<PublicationId>,
}

impl Cursor {
    /// A cursor that has seen no hit yet. **Handler-safe.**
    pub const fn new() -> Self {
        Self { hit: Range { start: 0, size: 0, id: 0 }, publication: None }
    }
}

impl<'a> Snapshot<'a> {
    #[inline]
    pub(super) fn new(tree: Tree<'a>, pin: Pin<'a>) -> Self {
        Self { searcher: Searcher::new(tree), _pin: pin }
    }

    /// A number that no other publication in the process has, or zero.
    #[inline]
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    pub(crate) fn publication(&self) -> usize {
        self.searcher.tree.publication().map_or(0, PublicationId::get)
    }

    /// How many ranges it holds. **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        self.searcher.tree.len()
    }

    /// Whether it holds no range. **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its ranges, sorted by address. **Handler-safe.**
    pub fn iter(&self) -> impl Iterator<Item = Range> {
        self.searcher.tree.ranges()
    }

    /// The range that contains `address`, in at most seven steps down a tree. **Handler-safe.**
    #[inline]
    pub fn find(&self, address: u64) -> Option<Range> {
        self.searcher.find(address)
    }

    /// Like [`find`](Self::find), and tries the cursor's last hit first. **Handler-safe.**
    #[inline]
    pub fn find_with(&self, cursor: &mut Cursor, address: u64) -> Option<Range> {
        let (Cursor { hit, .. }, publication) = (*cursor, self.searcher.tree.publication());
        if address.wrapping_sub(hit.start) < hit.size && cursor.publication == publication {
            return Some(hit);
        }
        let hit = self.find(address)?;
        if publication.is_some() {
            *cursor = Cursor { hit, publication };
        }
        Some(hit)
    }

    /// Finds each address into the same place of `found`, overlapping their cache misses. Returns
    /// how many it looked up, which is the length of the shorter slice. **Handler-safe.**
    #[inline]
    pub fn find_batch(&self, addresses: &[u64], found: &mut [Option<Range>]) -> usize {
        self.searcher.find_batch(addresses, found);
        addresses.len().min(found.len())
    }
}

impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
