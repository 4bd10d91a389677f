//! Unique handles, and objects kept under them.
//!
//! A [`HandleCounter`] only numbers things. A [`Registry`] also keeps an object under each handle,
//! which any thread or handler can pin and read. Nobody waits: removing an object only hides it,
//! and a later [`collect`](RegistryView::collect) drops it once its last pin has gone.
//!
//! ```
//! use sigring_core::handle::{PinError, Registry};
//!
//! static REQUESTS: Registry<String, 64> = Registry::new();
//!
//! let handle = REQUESTS.insert("SQ_WAVES".to_owned())?;
//!
//! // In a handler:
//! let request = REQUESTS.pin(handle)?;
//!
//! assert!(REQUESTS.remove(handle));
//! assert_eq!(REQUESTS.pin(handle).err(), Some(PinError::NotFound));
//! assert_eq!(REQUESTS.collect(), 0);
//! assert_eq!(*request, "SQ_WAVES");
//!
//! drop(request);
//! assert_eq!(REQUESTS.collect(), 1);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! No operation but [`len`](RegistryView::len) and `is_empty` searches the slots: two small trees of
//! bit masks lead to the free and the removed ones. A slot takes 16 bytes beside its object, and on
//! 64-bit targets whole cache lines.
//!
//! On 64-bit targets a registry has 32 hazard slots, in 4 KiB. A pin takes one by the address of its
//! thread's stack, so that threads seldom write to the same cache line. If that one is in use, the
//! pin is counted in the object's slot, which is slower.
//!
//! A call or pin that is never resumed costs at most one slot and one hazard slot of a registry, or one
//! number of a counter.
//!
//! | Limit | 64-bit targets | 32-bit targets | Past it |
//! |---|---|---|---|
//! | Handles of a counter | 2⁶³ − 1 | 2³¹ − 1 | [`Exhausted`] |
//! | Objects that one slot holds in turn | Over 2⁶² ÷ the capacity | The same | The slot is retired |
//! | Pins on one object | At least 2²⁷ | 2²⁷ | [`PinError::TooManyPins`] |

mod counter;
mod error;
pub(crate) mod hazard;
mod registry;
mod set;
mod slot;
mod thread_hash;

use core::{fmt, num::NonZeroU64};

pub use counter::HandleCounter;
pub use error::{Exhausted, InsertError, PinError};
pub use registry::{Registry, RegistryView};
pub use slot::Pinned;

/// A number that its counter or registry gives out only once, and that is never zero.
///
/// It does not say where it came from: two registries give out the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Handle(NonZeroU64);

static_assertions::assert_eq_size!(Option<Handle>, u64);

impl Handle {
    /// The handle with this number, unless it is zero. Any number is safe to look up.
    /// **Handler-safe.**
    #[inline]
    pub const fn new(number: u64) -> Option<Self> {
        match NonZeroU64::new(number) {
            Some(number) => Some(Self(number)),
            None => None,
        }
    }

    /// Its number. **Handler-safe.**
    #[inline]
    pub const fn get(self) -> u64 {
        self.0.get()
    }

    /// The handle that follows `count` others.
    #[inline]
    const fn after(count: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(count))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
