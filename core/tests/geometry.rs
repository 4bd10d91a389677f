//! Shared memory is never used with two sizes, whoever comes first.
#![cfg(not(loom))]

use std::{mem::MaybeUninit, ptr::NonNull};

use sigring_core::{
    MemoryError::{self, BadCapacity},
    ring::{
        flight::FlightRecorderView,
        record::{Geometry, PushError, RecordRingView},
    },
    stack::StackTableView,
};

const OURS: Geometry = Geometry { lanes: 2, lane_bytes: 128 };
/// Smaller and larger, in each dimension.
const OTHERS: [Geometry; 4] = [
    Geometry { lanes: 1, lane_bytes: 128 },
    Geometry { lanes: 3, lane_bytes: 128 },
    Geometry { lanes: 2, lane_bytes: 64 },
    Geometry { lanes: 2, lane_bytes: 256 },
];

#[repr(align(256))]
struct Ram([MaybeUninit<u8>; 4096]);

impl Ram {
    fn zeroed() -> Self {
        Self([MaybeUninit::new(0); 4096])
    }

    fn raw(&mut self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(NonNull::from(&mut self.0).cast(), self.0.len())
    }
}

/// The first size holds, whether `init` or `attach` brought it.
fn keeps_its_size<Size: Copy>(
    ours: Size,
    others: &[Size],
    init: impl Fn(&mut [MaybeUninit<u8>], Size) -> bool,
    attach: impl Fn(NonNull<[u8]>, Size) -> Option<MemoryError>,
) {
    let (mut made, mut joined) = (Ram::zeroed(), Ram::zeroed());
    assert!(init(&mut made.0, ours) && attach(joined.raw(), ours).is_none());
    for ram in [&mut made, &mut joined] {
        others.iter().for_each(|&other| assert_eq!(attach(ram.raw(), other), Some(BadCapacity)));
        assert_eq!(attach(ram.raw(), ours), None);
        assert!(init(&mut ram.0, others[0]) && attach(ram.raw(), others[0]).is_none());
    }
}

#[test]
fn a_record_ring_refuses_another_geometry() {
    keeps_its_size(
        OURS,
        &OTHERS,
        |memory, geometry| RecordRingView::init(memory, geometry).is_ok(),
        // SAFETY: the memory is initialized, and outlives the view.
        |memory, geometry| unsafe { RecordRingView::attach(memory, geometry) }.err(),
    );
}

#[test]
fn a_stack_table_refuses_another_capacity() {
    keeps_its_size(
        64,
        &[32, 128],
        |memory, capacity| StackTableView::init(memory, capacity).is_ok(),
        // SAFETY: the memory is initialized, and outlives the view.
        |memory, capacity| unsafe { StackTableView::attach(memory, capacity) }.err(),
    );
}

#[test]
#[cfg(target_has_atomic = "64")]
fn a_rule_cache_refuses_another_capacity() {
    use sigring_core::stack::RuleCacheView;

    keeps_its_size(
        2,
        &[1, 4],
        |memory, capacity| RuleCacheView::init(memory, capacity).is_ok(),
        // SAFETY: the memory is initialized, and outlives the view.
        |memory, capacity| unsafe { RuleCacheView::attach(memory, capacity) }.err(),
    );
}

#[test]
fn a_flight_recorder_refuses_another_geometry_before_its_first_push() {
    let (mut made, mut recovered) = (Ram::zeroed(), Ram([MaybeUninit::new(0xa5); 4096]));
    FlightRecorderView::init(&mut made.0, OURS).unwrap();
    // SAFETY: the memory is initialized and outlives each view, and there is no writer.
    unsafe {
        assert!(!FlightRecorderView::attach(recovered.raw(), OURS).unwrap().recover());
        for memory in [made.raw(), recovered.raw()] {
            for other in OTHERS {
                assert_eq!(FlightRecorderView::attach(memory, other).err(), Some(BadCapacity));
            }
            assert!(!FlightRecorderView::attach(memory, OURS).unwrap().recover(), "never used");
        }
    }
}

/// An `attach` may be on read-only memory, so it leaves no stamp.
#[test]
fn of_two_that_attach_to_an_empty_recorder_the_first_writer_keeps_it() {
    for other in OTHERS {
        let mut ram = Ram::zeroed();
        let memory = ram.raw();
        // SAFETY: the memory is initialized, and outlives the views.
        let attach = |geometry| unsafe { FlightRecorderView::attach(memory, geometry) }.unwrap();
        let (first, second) = (attach(OURS), attach(other));
        first.push(b"first").unwrap();
        assert_eq!(second.push(b"second"), Err(PushError::WrongGeometry));
        assert!(second.lane().is_none());
        assert_eq!(second.snapshot(&mut [0; 256], |_| ()), Err(BadCapacity));
        assert_eq!((first.dropped(), second.dropped()), (1, 1));
        let summary = first.snapshot(&mut [0; 256], |record| assert_eq!(record.bytes(), b"first"));
        assert_eq!(summary.unwrap().records, 1);
    }
}
