//! Work on every core, with the results in order.

use std::{
    cell::Cell,
    collections::VecDeque,
    num::NonZero,
    sync::{Arc, Mutex, mpsc},
    thread,
};

/// Bounds the results that pile up behind a slow item.
const AHEAD_PER_CORE: usize = 16;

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
    thread::scope(|scope| {
        let (queue, jobs) = mpsc::channel::<(&I, mpsc::SyncSender<T>)>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in (0..cores).filter(|_| cores > 1 && !IS_WORKER.get()) {
            let (jobs, work) = (jobs.clone(), &work);
            // If a thread cannot be had, the others or the caller do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                IS_WORKER.set(true);
                let next = || jobs.lock().ok()?.recv().ok();
                while next().is_some_and(|(item, result)| result.send(work(item)).is_ok()) {}
            });
        }
        drop(jobs);
        let mut results = items.iter().map(|item| {
            let (sender, result) = mpsc::sync_channel(1);
            // With no worker the job is dropped, which its receiver sees.
            let _ = queue.send((item, sender));
            (item, result)
        });
        let mut ahead: VecDeque<_> = results.by_ref().take(cores * AHEAD_PER_CORE).collect();
        while let Some((item, result)) = ahead.pop_front() {
            take(item, result.recv().unwrap_or_else(|_| work(item)))?;
            ahead.extend(results.next());
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn work_stays_near_what_has_been_taken() {
        let ahead = thread::available_parallelism().unwrap().get() * AHEAD_PER_CORE;
        let (items, started) = (Vec::from_iter(0..8 * ahead), AtomicUsize::new(0));
        let work = |&item: &usize| {
            thread::sleep(std::time::Duration::from_millis(if item == 0 { 50 } else { 0 }));
            started.fetch_add(1, Relaxed);
            item
        };
        let stopped = in_order(&items, work, |&item, result| {
            assert!(item == result && started.load(Relaxed) <= item + ahead);
            if item == 4 * ahead { Err(item) } else { Ok(()) }
        });
        assert_eq!(stopped, Err(4 * ahead));
    }
}
