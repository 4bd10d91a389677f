//! Work on every core, with the results in order.

use std::{
    cell::Cell,
    collections::BTreeMap,
    num::NonZero,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

thread_local! {
    /// Work that a worker starts stays on its thread, or a folder of libraries would take cores².
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Hands `take` the result of `work` for each item, and stops at its first error.
pub(super) fn in_order<I: Sync, T: Send, E>(
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
    mut take: impl FnMut(&I, T) -> Result<(), E>,
) -> Result<(), E> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    // Only hands out distinct indices, so it orders nothing.
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        let (sender, results) = mpsc::sync_channel(0);
        for _ in (0..cores).filter(|_| cores > 1 && !IS_WORKER.get()) {
            let (sender, next, work) = (sender.clone(), &next, &work);
            // If a thread cannot be had, the others or the caller do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                IS_WORKER.set(true);
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    let sent = items.get(index).map(|item| sender.send((index, work(item))));
                    let Some(Ok(())) = sent else { return };
                }
            });
        }
        drop(sender);
        let mut early = BTreeMap::new();
        items.iter().enumerate().try_for_each(|(index, item)| {
            while !early.contains_key(&index)
                && let Ok((done, result)) = results.recv()
            {
                early.insert(done, result);
            }
            take(item, early.remove(&index).unwrap_or_else(|| work(item)))
        })
    })
}
