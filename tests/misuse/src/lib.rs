//! Unsound uses of the core that its own documentation does not already show. None may compile.
//!
//! A container cannot drop an item whose borrow has ended:
//!
//! ```compile_fail,E0597
//! let ring = sigring_core::ring::spsc::SpscRing::<_, 1>::new();
//! let cell = std::cell::RefCell::new(0);
//! ring.push(cell.borrow()).unwrap();
//! ```
//! ```compile_fail,E0597
//! let registry = sigring_core::handle::Registry::<_, 1>::new();
//! let cell = std::cell::RefCell::new(0);
//! registry.insert(cell.borrow()).unwrap();
//! ```
//!
//! A view cannot be made to take shorter-lived items:
//!
//! ```compile_fail
//! use sigring_core::ring::spsc::SpscRingView;
//! fn shorten<'a>(ring: &'a SpscRingView<&'static str>) -> &'a SpscRingView<&'a str> { ring }
//! ```
//! ```compile_fail
//! use sigring_core::handle::RegistryView;
//! fn shorten<'a>(all: &'a RegistryView<&'static str>) -> &'a RegistryView<&'a str> { all }
//! ```
//!
//! Nothing outlives what it came from:
//!
//! ```compile_fail,E0505
//! let table = sigring_core::range::RangeTable::<1>::new();
//! let snapshot = table.pin();
//! drop(table);
//! snapshot.find(0);
//! ```
//! ```compile_fail,E0505
//! let registry = sigring_core::handle::Registry::<u8, 1>::new();
//! let pinned = registry.pin(registry.insert(1).unwrap()).unwrap();
//! let object: &u8 = &pinned;
//! drop(pinned);
//! assert_eq!(*object, 1);
//! ```
//! ```compile_fail,E0505
//! let ring = sigring_core::ring::record::RecordRing::<1, 32>::new();
//! let mut reservation = ring.reserve(1).unwrap();
//! let bytes: &mut [u8] = &mut reservation;
//! reservation.commit();
//! bytes[0] = 1;
//! ```
//! ```compile_fail,E0505
//! use sigring_core::ring::record::{Geometry, RecordRingView};
//! let mut memory = Box::<[u8]>::new_uninit_slice(4096);
//! let ring = RecordRingView::init(&mut memory, Geometry { lanes: 1, lane_bytes: 32 }).unwrap();
//! drop(memory);
//! ring.dropped();
//! ```
//!
//! The draft of a range table cannot change while it is being read:
//!
//! ```compile_fail,E0502
//! let table = sigring_core::range::RangeTable::<1>::new();
//! let mut publisher = table.publisher().unwrap();
//! let draft = publisher.ranges();
//! publisher.remove(0);
//! assert!(draft.is_empty());
//! ```

use std::{cell::Cell, rc::Rc, sync::MutexGuard};

use sigring_core::{
    handle::{Pinned, Registry, RegistryView},
    range::Publisher,
    ring::{
        record,
        spsc::{self, SpscRing, SpscRingView},
    },
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

// A ring moves its items and never shares them.
assert_impl_all!(SpscRingView<Cell<u8>>: Send, Sync);
assert_not_impl_any!(SpscRing<Rc<u8>, 1>: Send, Sync);
assert_not_impl_any!(SpscRingView<Rc<u8>>: Send, Sync);
assert_not_impl_any!(SpscRingView<MutexGuard<'static, u8>>: Send, Sync);

// A registry both shares its objects and drops them on any thread.
assert_not_impl_any!(Registry<Rc<u8>, 1>: Send, Sync);
assert_not_impl_any!(RegistryView<Cell<u8>>: Sync);
assert_not_impl_any!(RegistryView<MutexGuard<'static, u8>>: Send, Sync);
assert_not_impl_any!(Pinned<'static, Cell<u8>>: Send, Sync);

// A role has one holder.
assert_not_impl_any!(spsc::Producer<'static, u8>: Clone);
assert_not_impl_any!(spsc::Consumer<'static, u8>: Clone);
assert_not_impl_any!(record::Consumer<'static>: Clone);
assert_not_impl_any!(record::Lane<'static>: Clone);
assert_not_impl_any!(record::Reservation<'static>: Clone);
assert_not_impl_any!(Publisher<'static>: Clone);
