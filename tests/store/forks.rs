//! What a forked child can do with its parent's store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use sigring::{ring::record::RecordRing, store::Drain};

use super::*;

/// Runs `check` in a child, and leaves `value` to the parent too.
fn in_a_child<T>(value: T, check: impl FnOnce(T) -> bool) -> T {
    // SAFETY: the child ends here, and the alarm ends one that waits for a lock.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(30);
            libc::_exit((!check(value)).into());
        }
        assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
    }
    value
}

#[test]
fn it_neither_writes_nor_unlocks() {
    let (path, _folder) = scratch();
    let store = Store::create(&path).unwrap();
    append_sample(&store, 0).unwrap();
    let before = fs::read(&path).unwrap();
    let store = in_a_child(store, |store| {
        let writes = [append_sample(&store, 0).map(drop), store.counter("new").map(drop)];
        let outcomes = [store.add_note(""), store.flush(), store.sync()];
        writes.iter().chain(&outcomes).all(|it| matches!(it, Err(Error::Forked)))
    });
    assert!(matches!(Store::open(&path), Err(Error::Locked)));
    assert_eq!(fs::read(&path).unwrap(), before);
    drop(store);
    assert_eq!(Store::open(&path).unwrap().condition().records, 1);
}

#[test]
fn it_waits_for_no_thread_of_its_parents() {
    static RING: RecordRing<1, 4096> = RecordRing::new();
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let store = Arc::new(Store::temporary().unwrap());
    let (dispatch, values) = sample(&store, 0).unwrap();
    let shared = store.clone();
    let flusher = thread::spawn(move || {
        while !IS_DONE.load(Relaxed) {
            shared.append(&dispatch, &values).and_then(|_| shared.flush()).unwrap();
        }
    });
    let mut drain = Drain::spawn(RING.consumer().unwrap(), store.clone(), |_, _| ()).unwrap();
    for _ in 0..20 {
        drain = in_a_child(drain, |drain| {
            matches!(store.flush(), Err(Error::Forked))
                && drain.finish().is_err_and(|it| matches!(it.source, Error::Forked))
        });
    }
    IS_DONE.store(true, Relaxed);
    flusher.join().unwrap();
    assert_eq!(drain.finish().unwrap(), 0);
}
