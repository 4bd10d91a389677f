//! An `init` is marked handler-safe only if its work does not grow with the capacity.
#![cfg(not(loom))]

mod common;

use std::{alloc::Layout, mem::MaybeUninit};

use common::Memory;
use sigring_core::{
    MemoryError, event::EventSetView, handle::RegistryView, range::RangeTableView,
    ring::spsc::SpscRingView, stack::StackTableView, tally::TallyView, waitcnt::TrackerView,
};

type Init<View> = fn(&mut [MaybeUninit<u8>], usize) -> Result<&mut View, MemoryError>;

fn check<View: ?Sized>(
    source: &str,
    layout: fn(usize) -> Result<Layout, MemoryError>,
    init: Init<View>,
) {
    let written = |capacity| {
        let mut memory = Memory::new(layout(capacity).unwrap());
        init(memory.exact(), capacity).unwrap();
        // SAFETY: the memory started out set. Volatile, since `init` may have written padding.
        let byte = |byte: &MaybeUninit<u8>| unsafe { byte.as_ptr().read_volatile() };
        memory.exact().iter().filter(|it| byte(it) == 0).count()
    };
    let (before, _) = source.split_once("pub fn init(").unwrap();
    let (_, comment) = before.rsplit_once("\n\n").unwrap();
    let name = std::any::type_name::<View>();
    assert_eq!(comment.contains("**Handler-safe"), written(64) == written(4096), "{name}");
}

#[test]
fn the_marks_are_true() {
    macro_rules! check {
        ($($view:ty, $file:literal;)*) => {
            $(check(include_str!(concat!("../src/", $file)), <$view>::layout, <$view>::init);)*
        };
    }
    check! {
        EventSetView, "event/set.rs";
        RangeTableView, "range/table.rs";
        RegistryView<u64>, "handle/registry.rs";
        SpscRingView<u64>, "ring/spsc/storage.rs";
        StackTableView, "stack/table/mod.rs";
        TallyView, "tally/mod.rs";
        TrackerView, "waitcnt/tracker/mod.rs";
    }
}
