//! Progress points, one call at a time. `tests/loom` has their races.
#![cfg(all(not(loom), target_has_atomic = "64"))]

use std::{
    mem, ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_core::progress::{Kind, Point, ProgressPoints};

#[test]
fn each_kind_of_a_name_is_a_point_of_its_own() {
    let points = ProgressPoints::new();
    for number in [0, 3, 1, 3, 2, 3, 2, 4, 257] {
        let Some(kind) = Kind::from_number(number) else { continue };
        points.point(kind, b"job").unwrap().visit();
    }
    let found = Vec::from_iter(points.iter().map(|point| (point.kind().unwrap(), point.visits())));
    assert_eq!(found, [(Kind::End, 3), (Kind::Throughput, 1), (Kind::Begin, 2)]);
}

#[test]
fn a_name_is_kept_up_to_the_limit_and_told_apart_beyond_it() {
    let name = Vec::from_iter([0xff, 0, b'a'].into_iter().cycle().take(300));
    let (points, limit) = (ProgressPoints::new(), ProgressPoints::NAME_BYTES);
    let lens = [0, 1, 2, 7, 8, 9, limit - 1, limit, limit + 1, 256, 300];
    for len in lens {
        let point = points.point(Kind::Begin, &name[..len]).unwrap();
        assert_eq!(Vec::from_iter(point.name()), name[..len.min(limit)]);
    }
    assert_eq!(points.iter().count(), lens.len());
}

#[test]
fn when_full_it_counts_refusals_and_finds_what_it_has() {
    let points = ProgressPoints::new();
    let point = |number: usize| points.point(Kind::Throughput, &number.to_le_bytes());
    for _ in 0..2 {
        let found = Vec::from_iter((0..ProgressPoints::CAPACITY + 3).filter_map(point));
        assert_eq!(found.len(), ProgressPoints::CAPACITY);
        assert!(points.iter().map(ptr::from_ref).eq(found.into_iter().map(ptr::from_ref)));
    }
    assert_eq!(points.dropped(), 6);
}

#[test]
fn zeroed_memory_is_empty_and_a_point_starts_with_its_count() {
    // SAFETY: it is valid at any value.
    let points: ProgressPoints = unsafe { mem::zeroed() };
    assert_eq!((points.iter().count(), points.dropped()), (0, 0));
    let point = points.point(Kind::Throughput, b"job").unwrap();
    // SAFETY: a point starts with an atomic word, which is how `coz.h` uses it.
    unsafe { &*ptr::from_ref::<Point>(point).cast::<AtomicU64>() }.fetch_add(5, Relaxed);
    assert_eq!(point.visits(), 5);
}
