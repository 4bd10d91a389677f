//! The one place that swaps in loom, so that its models run the shipped algorithms.

mod claim;
pub(crate) mod count;
mod losses;
pub(crate) mod rotation;
mod stamp;
mod storage;

pub use claim::ClaimError;
pub(crate) use {
    claim::Claim,
    losses::Losses,
    rotation::Rotation,
    stamp::{CapacityStamp, SizeStamp},
    storage::Storage,
};

#[cfg(loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering, fence},
};
#[cfg(all(not(loom), target_has_atomic = "64"))]
pub(crate) use portable_atomic::AtomicU64;
#[cfg(not(loom))]
pub(crate) use portable_atomic::{AtomicU32, AtomicUsize, Ordering, fence};

/// Goes between a `SeqCst` write and a `SeqCst` load, and compiles to nothing. Loom takes such
/// operations for `AcqRel`, and keeps their order only if it is given a fence.
#[inline(always)]
pub(crate) fn order_write_before_load() {
    #[cfg(loom)]
    fence(Ordering::SeqCst);
}

/// Keeps the compiler from moving memory accesses across it, so that whoever takes over from a
/// caller that dies near here finds them in order. It compiles to nothing.
#[inline(always)]
pub(crate) fn order_for_a_successor() {
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Defines a function that is `const` except under loom, whose types are built at run time.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_fn;

/// An array of fresh values, for use inside [`const_fn`].
macro_rules! array_of {
    ($value:expr; $len:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $value }; $len];
        #[cfg(loom)]
        let array = core::array::from_fn::<_, { $len }, _>(|_| $value);
        array
    }};
}
pub(crate) use array_of;

/// `core`'s cell behind loom's interface.
#[cfg(not(loom))]
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Stands in for plain memory that is reached through raw pointers, so that loom can see races on
/// it. Without loom it is empty and its methods compile to nothing.
pub(crate) struct Shadow {
    #[cfg(loom)]
    units: std::vec::Vec<UnsafeCell<()>>,
}

#[cfg(not(loom))]
impl Shadow {
    pub(crate) const fn new(_units: usize) -> Self {
        Self {}
    }

    #[inline(always)]
    pub(crate) fn read(&self, _units: core::ops::Range<usize>) {}

    #[inline(always)]
    pub(crate) fn write(&self, _units: core::ops::Range<usize>) {}
}

#[cfg(loom)]
impl Shadow {
    pub(crate) fn new(units: usize) -> Self {
        let units = (0..units).map(|_| UnsafeCell::new(())).collect();
        Self { units }
    }

    pub(crate) fn read(&self, units: core::ops::Range<usize>) {
        self.units[units].iter().for_each(|unit| unit.with(|_| ()));
    }

    pub(crate) fn write(&self, units: core::ops::Range<usize>) {
        self.units[units].iter().for_each(|unit| unit.with_mut(|_| ()));
    }
}

/// Makes the relaxed load that gave `value` an acquiring one. Only a relaxed load is defined on
/// read-only memory, from which another process may look at a flight recorder.
#[inline(always)]
pub(crate) fn acquired<T>(value: T) -> T {
    // Pairs with the Release that the caller names.
    fence(Ordering::Acquire);
    value
}
