//! Real sleeps, between processes.
#![cfg(target_os = "linux")]

use std::{
    ptr::{self, NonNull},
    time::{Duration, Instant},
};

use sigring::{
    futex,
    ring::{
        record::{Geometry, RecordRingView},
        wakeup::Wakeup,
    },
};

/// Only a lost wake-up takes this long.
const LOST: Option<Duration> = Some(Duration::from_secs(60));

/// A ring and its wake-up, in memory that a forked child shares.
fn shared_ring() -> (RecordRingView<'static>, &'static Wakeup) {
    let geometry = Geometry { lanes: 1, lane_bytes: 4096 };
    let size = RecordRingView::layout(geometry).unwrap().size();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let sharing = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is zeroed, holds both parts, and is never unmapped.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), size + size_of::<Wakeup>(), access, sharing, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        let start = NonNull::new_unchecked(start.cast::<u8>());
        let ring = RecordRingView::attach(NonNull::slice_from_raw_parts(start, size), geometry);
        (ring.unwrap(), start.add(size).cast().as_ref())
    }
}

#[test]
fn two_processes_wake_each_other_for_each_batch() {
    const ROUNDS: usize = 300;
    const BATCH: usize = 5;
    let (there, back) = (shared_ring(), shared_ring());
    let send = |(ring, wakeup): (RecordRingView<'_>, _)| {
        (0..BATCH).all(|_| ring.push(&[7; 8]).map(|()| futex::notify(wakeup, 16)).is_ok())
    };
    let receive = |(ring, wakeup): (RecordRingView<'_>, _)| {
        let Ok(mut consumer) = ring.consumer() else { return false };
        while consumer.unread_bytes() < 16 * BATCH {
            if !futex::sleep(wakeup, 16 * BATCH, LOST, || consumer.unread_bytes()) {
                return false;
            }
        }
        consumer.drain(|_| ()) == BATCH
    };

    // SAFETY: the child neither allocates nor takes a lock.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let has_failed = !(0..ROUNDS).all(|_| receive(there) && send(back));
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let has_passed = (0..ROUNDS).all(|_| send(there) && receive(back));
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!((has_passed, status), (true, 0));
}

#[test]
fn too_little_data_leaves_the_sleep_to_its_time_out() {
    let (wakeup, timeout, start) = (Wakeup::new(), Duration::from_millis(20), Instant::now());
    let too_little = || {
        futex::notify(&wakeup, 3);
        6
    };
    assert!(!futex::sleep(&wakeup, 10, Some(timeout), too_little));
    assert!(start.elapsed() >= timeout);
    futex::notify_now(&wakeup);
    assert!(futex::sleep(&wakeup, 10, Some(Duration::MAX), || 0));
}
