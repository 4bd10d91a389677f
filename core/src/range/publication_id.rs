//! Numbers for publications, which let a cursor trust its last hit without reading the table.

use core::num::NonZeroUsize;

use portable_atomic::{AtomicUsize, Ordering};

/// Tells one publication from every other in the process, of any table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct PublicationId(NonZeroUsize);

impl PublicationId {
    #[inline]
    pub(super) fn get(self) -> usize {
        self.0.get()
    }

    /// `None` once the numbers have run out, after which cursors remember nothing.
    pub(super) fn next() -> Option<Self> {
        /// Relaxed throughout: it only has to give each number once.
        static GIVEN: AtomicUsize = AtomicUsize::new(0);
        const LAST: usize = usize::MAX / 2;
        let given = GIVEN.fetch_add(1, Ordering::Relaxed);
        if given >= LAST {
            GIVEN.store(LAST, Ordering::Relaxed);
            return None;
        }
        NonZeroUsize::new(given + 1).map(Self)
    }
}
