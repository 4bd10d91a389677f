//! Reading a set.

use core::{fmt, ptr};

use super::{BlockLimit, Event, PassError, Passes, Slot};

/// The contents of an [`EventSet`](super::EventSet) or [`EventSetView`](super::EventSetView), both
/// of which dereference to this.
#[derive(PartialEq, Eq)]
#[repr(transparent)]
pub struct SortedEvents([Slot]);

/// Where a requested event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// Its index in [`SortedEvents::slots`], which counts internal events.
    pub slot: usize,
    /// Its index in the results, which hide them.
    pub result: usize,
}

impl SortedEvents {
    #[inline]
    pub(super) fn new(slots: &[Slot]) -> &Self {
        // SAFETY: `Self` is a transparent wrapper of `[Slot]`.
        unsafe { &*(ptr::from_ref(slots) as *const Self) }
    }

    /// Every event in register order, the internal ones included.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn slots(&self) -> &[Slot] {
        &self.0
    }

    /// The requested events, in the order of the results.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Event> + Clone {
        self.0.iter().filter(|slot| !slot.is_internal()).map(|slot| slot.event())
    }

    /// How many distinct events were requested, which is the length of the results.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn len(&self) -> usize {
        // The last slot is never internal, and its tag is its place in the results plus one.
        self.0.last().map_or(0, |slot| slot.tag() as usize)
    }

    /// Whether nothing was requested.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where `event` is, if it was requested. An internal copy is never found.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn find(&self, event: Event) -> Option<Place> {
        let internal = Slot::new(event, Slot::INTERNAL);
        let slot = self.0.partition_point(|slot| slot.0 <= internal.0);
        let found = self.0.get(slot).filter(|found| found.key() == internal.key())?;
        Some(Place { slot, result: found.result()? })
    }

    /// Splits the set into the fewest passes that fit `limits`, each accumulator right behind its
    /// base. Where `limits` lists a block twice, the first entry holds.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// The [`PassError`] names an event that `limits` has no register for.
    #[inline]
    pub fn passes<'a>(&'a self, limits: &'a [BlockLimit]) -> Result<Passes<'a>, PassError> {
        Passes::new(&self.0, limits)
    }
}

impl fmt::Debug for SortedEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
