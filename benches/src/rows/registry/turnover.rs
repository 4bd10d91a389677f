//! Rows of a full registry: inserts that are refused, and objects that are replaced at random.

use std::hint::black_box;

use sigring::handle::{Handle, RegistryView};

use super::{Object, harness};
use crate::{Case, Lap, Row};

const OPERATIONS: usize = 1 << 16;
const SMALL: &str = "sigring, 1k slots";

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("registry/refusal, 1M slots", || {
            Row::ours(refusals(1 << 20)).peer(SMALL, refusals(1 << 10)).goal(1.0 / 3.0, &[SMALL])
        }),
        Case::new("registry/remove, collect, insert, 64k", || {
            replacements::<1>().goal(0.5, &["sharded-slab"])
        }),
        Case::new("registry/the same by 64 at a time, 64k", || {
            replacements::<64>().show(&["sharded-slab"])
        }),
    ]
}

fn full(capacity: usize) -> (Box<RegistryView<Object>>, Vec<Handle>) {
    let registry = harness::boxed(RegistryView::<Object>::layout, RegistryView::init, capacity);
    let handles = (0..capacity as u64).map(|n| registry.insert([n; 4]).unwrap()).collect();
    (registry, handles)
}

fn refusals(capacity: usize) -> impl FnMut() -> Lap {
    let (registry, _) = full(capacity);
    let inserts = 4 * OPERATIONS as u64;
    move || {
        let is_refused = |&number: &u64| black_box(&*registry).insert([number; 4]).is_err();
        Lap::checked(inserts, inserts, || (0..inserts).filter(is_refused).count() as u64)
    }
}

/// Removes `BATCH` objects, has them dropped, and inserts as many. A lap replaces each object once.
fn replacements<const BATCH: usize>() -> Row {
    let (registry, handles) = full(OPERATIONS);
    let slab = sharded_slab::Slab::<Object>::new();
    let keys = (0..OPERATIONS as u64).map(|number| slab.insert([number; 4]).unwrap()).collect();

    Row::ours(laps(handles, move |handles: &mut [Handle; BATCH]| {
        handles.iter().for_each(|&handle| assert!(registry.remove(handle)));
        let collected = registry.collect();
        handles.fill_with(|| registry.insert([7; 4]).unwrap());
        collected
    }))
    .peer(
        "sharded-slab",
        laps(keys, move |keys: &mut [usize; BATCH]| {
            let removed = keys.iter().filter(|&&key| slab.remove(key)).count();
            keys.fill_with(|| slab.insert([7; 4]).unwrap());
            removed
        }),
    )
}

/// `replace` returns how many objects it has dropped.
fn laps<Key, const BATCH: usize>(
    mut keys: Vec<Key>,
    mut replace: impl FnMut(&mut [Key; BATCH]) -> usize,
) -> impl FnMut() -> Lap {
    let mut random = fastrand::Rng::with_seed(1);
    move || {
        random.shuffle(&mut keys);
        let work = || keys.as_chunks_mut().0.iter_mut().map(&mut replace).sum::<usize>() as u64;
        Lap::checked(OPERATIONS as u64, OPERATIONS as u64, work)
    }
}
