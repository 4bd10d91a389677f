//! Rows of the registry. A look-up takes one of 1,024 handles at random, reads the object and lets
//! go of it. Two threads draw from the same handles, and the time is that of each.

mod turnover;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use foldhash::fast::FixedState;
use sigring::handle::{Handle, RegistryView};

use super::harness;
use crate::{Case, Lap, Row};

const HANDLES: u64 = 1024;
const LOOK_UPS: u64 = 1 << 18;
const MUTEX: &str = "Mutex<HashMap<Arc>>";

/// As large as a small request for counters.
type Object = [u64; 4];

pub fn cases() -> Vec<Case> {
    let look_ups = [
        Case::new("registry/look-up, one thread", || row(false, 2.0)),
        Case::new("registry/look-up, two threads", || row(true, 10.0)),
    ];
    look_ups.into_iter().chain(turnover::cases()).collect()
}

fn row(two_threads: bool, times_mutex: f64) -> Row {
    let objects = || (0..HANDLES).map(|number| -> Object { [number; 4] });
    let numbered = || (1..).zip(objects());
    let numbers: Vec<u64> = (1..=HANDLES).collect();

    let ours = harness::boxed(RegistryView::<Object>::layout, RegistryView::init, HANDLES as usize);
    let handles: Vec<Handle> = objects().map(|object| ours.insert(object).unwrap()).collect();

    let locked: HashMap<u64, _, FixedState> = numbered().map(|(n, o)| (n, Arc::new(o))).collect();
    let locked = Mutex::new(locked);

    let slab = sharded_slab::Slab::new();
    let keys: Vec<usize> = objects().map(|object| slab.insert(object).unwrap()).collect();

    let papaya: papaya::HashMap<u64, Object, FixedState> = numbered().collect();

    Row::ours(laps(two_threads, &handles, move |handle| ours.pin(handle).unwrap()[0]))
        .peer(
            MUTEX,
            laps(two_threads, &numbers, move |number| {
                let object = Arc::clone(&locked.lock().unwrap()[&number]);
                object[0]
            }),
        )
        .peer("sharded-slab", laps(two_threads, &keys, move |key| slab.get(key).unwrap()[0]))
        .peer("papaya", laps(two_threads, &numbers, move |n| papaya.pin().get(&n).unwrap()[0]))
        .goal(times_mutex, &[MUTEX])
        .goal(1.0, &["sharded-slab"])
        .show(&["papaya"])
}

/// `read` gives the number of a key's object, which is the key's place in `keys`.
fn laps<Key: Copy + Sync, Read: Fn(Key) -> u64 + Sync>(
    two_threads: bool,
    keys: &[Key],
    read: Read,
) -> impl FnMut() -> Lap + use<Key, Read> {
    let [(first, first_sum), (second, second_sum)] = [1, 2].map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let numbers: Vec<u64> = (0..LOOK_UPS).map(|_| random.u64(..HANDLES)).collect();
        let drawn: Vec<Key> = numbers.iter().map(|&number| keys[number as usize]).collect();
        (drawn, numbers.iter().sum::<u64>())
    });
    move || {
        let work = |keys: &[Key]| keys.iter().map(|&key| read(key)).sum();
        if two_threads {
            harness::on_two_threads(
                LOOK_UPS,
                first_sum + second_sum,
                || work(&first),
                || work(&second),
            )
        } else {
            Lap::checked(LOOK_UPS, first_sum, || work(&first))
        }
    }
}
