//! The thread between a ring and a store.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use sigring::{
    futex,
    ring::{record::RecordRing, wakeup::Wakeup},
    store::{Drain, push_record, push_record_to_lane},
};

use super::*;

#[test]
fn every_record_is_stored_or_counted_as_dropped() {
    static RING: RecordRing<4, 4096> = RecordRing::new();
    let store = Arc::new(Store::temporary().unwrap());
    let (sender, stored) = mpsc::channel();
    let report =
        move |position, record: &Record| sender.send((position, record.dispatch.id)).unwrap();
    let drain = Drain::spawn(RING.consumer().unwrap(), store.clone(), report).unwrap();

    let mut lane = RING.lane().unwrap();
    let (in_order, others): (_, Vec<_>) = thread::scope(|scope| {
        let others = scope.spawn(|| {
            let push =
                |(dispatch, values): (_, Vec<_>)| push_record(RING.view(), &dispatch, &values);
            (20_000..40_000).filter(|&id| push(sample(&store, id).unwrap()).is_ok()).collect()
        });
        let mut push =
            |(dispatch, values): (_, Vec<_>)| push_record_to_lane(&mut lane, &dispatch, &values);
        let in_order = (0..20_000).filter(|&id| push(sample(&store, id).unwrap()).is_ok());
        (in_order.collect::<Vec<_>>(), others.join().unwrap())
    });
    assert_eq!(drain.finish().unwrap() + RING.dropped(), 40_000);

    let ids = stored.into_iter().map(|(position, id)| {
        assert_is_sample(&store, store.read(position).unwrap(), id);
        id
    });
    let (from_lane, mut from_others): (Vec<_>, Vec<_>) = ids.partition(|&id| id < 20_000);
    from_others.sort_unstable();
    assert_eq!((from_lane, from_others), (in_order, others));
}

#[test]
fn a_record_reaches_the_file_without_being_asked() {
    static RING: RecordRing<1, 4096> = RecordRing::new();
    let (path, _folder) = scratch();
    let store = Arc::new(Store::create(&path).unwrap());
    let _drain = Drain::spawn(RING.consumer().unwrap(), store.clone(), |_, _| ()).unwrap();
    let (dispatch, values) = sample(&store, 0).unwrap();
    push_record(RING.view(), &dispatch, &values).unwrap();

    let start = Instant::now();
    while Store::open_read_only(&path).unwrap().condition().records == 0 {
        assert!(start.elapsed() < Duration::from_secs(30));
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_drain_with_a_wakeup_sleeps_until_it_is_told() {
    static RING: RecordRing<1, 4096> = RecordRing::new();
    static WAKEUP: Wakeup = Wakeup::new();
    let store = Arc::new(Store::temporary().unwrap());
    let (sender, stored) = mpsc::channel();
    let report = move |_, record: &Record| sender.send(record.dispatch.id).unwrap();
    let consumer = RING.consumer().unwrap();
    let drain = Drain::spawn_with_wakeup(consumer, &WAKEUP, store.clone(), report).unwrap();
    let push = |id| {
        let (dispatch, values) = sample(&store, id).unwrap();
        push_record(RING.view(), &dispatch, &values).unwrap();
    };

    for id in 0..200 {
        push(id);
        futex::notify(&WAKEUP, 1);
        assert_eq!(stored.recv_timeout(Duration::from_secs(30)), Ok(id));
        thread::sleep(Duration::from_micros(id));
    }
    // A push is found unannounced only if the thread had not yet gone to sleep.
    let unnoticed = (200..300).find(|&id| {
        thread::sleep(Duration::from_millis(50));
        push(id);
        stored.recv_timeout(Duration::from_millis(100)).is_err()
    });
    assert_eq!(drain.finish().unwrap(), unnoticed.expect("the thread polls") + 1);
}

#[test]
fn refused_records_are_counted_and_later_ones_stored() {
    static RING: RecordRing<1, 4096> = RecordRing::new();
    let store = Arc::new(Store::temporary().unwrap());
    let (dispatch, values) = sample(&store, 0).unwrap();
    RING.push(b"not a counter record, whatever its length").unwrap();
    push_record(RING.view(), &dispatch, &[(CounterId(77), 1.0)]).unwrap();
    push_record(RING.view(), &dispatch, &values).unwrap();

    let drain = Drain::spawn(RING.consumer().unwrap(), store.clone(), |_, _| ()).unwrap();
    let error = drain.finish().unwrap_err();
    assert!(matches!((error.stored, error.lost, error.source), (1, 2, Error::ForeignRecord)));
    assert_eq!(records(&store).len(), 1);
    assert!(RING.consumer().is_ok());
}
