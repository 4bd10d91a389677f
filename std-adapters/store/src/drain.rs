//! From a signal handler, through a record ring, into a store.

use std::{
    io, mem, panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_utils::Backoff;
use sigring_core::ring::{
    record::{self as ring, Consumer, Lane, PushError, RecordRingView},
    wakeup::Wakeup,
};
use sigring_futex as futex;

use super::{CounterId, Dispatch, Error, Position, Record, Store, process::Process, record};

/// How often the thread looks for itself, where no writer wakes it.
const IDLE_WAIT: Duration = Duration::from_millis(1);
/// How long a sleeping thread leaves a flush that failed.
const RETRY_WAIT: Duration = Duration::from_millis(100);

/// Puts a record in `ring`, for a [`Drain`] to store. It takes 20 bytes, 8 for each detail and 12
/// for each value. The ids come from that drain's store, asked outside the handler.
///
/// **Handler-safe.**
///
/// # Errors
///
/// If the ring refuses the record, as for [`RecordRingView::reserve`].
#[inline]
pub fn push_record(
    ring: RecordRingView<'_>,
    dispatch: &Dispatch,
    values: &[(CounterId, f64)],
) -> Result<(), PushError> {
    let mut body = ring.reserve(record::encoded_len(dispatch, values.len()))?;
    record::encode(&mut body, dispatch, values);
    body.commit();
    Ok(())
}

/// Like [`push_record`], through a kept lane, whose records are stored in order.
///
/// **Handler-safe.**
///
/// # Errors
///
/// If the lane refuses the record, as for [`Lane::reserve`].
#[inline]
pub fn push_record_to_lane(
    lane: &mut Lane<'_>,
    dispatch: &Dispatch,
    values: &[(CounterId, f64)],
) -> Result<(), PushError> {
    let mut body = lane.reserve(record::encoded_len(dispatch, values.len()))?;
    record::encode(&mut body, dispatch, values);
    body.commit();
    Ok(())
}

/// A thread that moves records from a ring into a store, and flushes after each batch. Dropping it
/// is [`Drain::finish`] without the result.
///
/// The `sigring` crate's example `gpu_counters` shows one at work.
#[derive(Debug)]
pub struct Drain {
    stop: Arc<AtomicBool>,
    wakeup: Option<&'static Wakeup>,
    thread: Option<JoinHandle<Result<u64, DrainError>>>,
    starter: Process,
}

/// A drain could not store or flush all that it took from the ring. It carries on after an error.
#[derive(Debug, thiserror::Error)]
#[error("the drain stored {stored} of its records and lost {lost}")]
#[non_exhaustive]
pub struct DrainError {
    /// Records appended.
    pub stored: u64,
    /// Records that the store refused.
    pub lost: u64,
    /// Why it refused the first of them, or else why the last flush failed.
    pub source: Error,
}

impl Drain {
    /// Starts the thread, which calls `on_stored` with each record that it has appended. While the
    /// ring is empty it sleeps on `wakeup`, so a writer calls [`futex::notify`] after each push.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    pub fn spawn_with_wakeup(
        consumer: Consumer<'static>,
        wakeup: &'static Wakeup,
        store: Arc<Store>,
        on_stored: impl FnMut(Position, &Record) + Send + 'static,
    ) -> io::Result<Self> {
        Self::start(consumer, Some(wakeup), store, on_stored)
    }

    /// Like [`spawn_with_wakeup`](Self::spawn_with_wakeup), for writers that may make no system
    /// call. They only push, and an idle thread looks every millisecond.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    pub fn spawn(
        consumer: Consumer<'static>,
        store: Arc<Store>,
        on_stored: impl FnMut(Position, &Record) + Send + 'static,
    ) -> io::Result<Self> {
        Self::start(consumer, None, store, on_stored)
    }

    fn start(
        consumer: Consumer<'static>,
        wakeup: Option<&'static Wakeup>,
        store: Arc<Store>,
        on_stored: impl FnMut(Position, &Record) + Send + 'static,
    ) -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (stop_seen, starter) = (stop.clone(), Process::current()?);
        let thread = thread::Builder::new()
            .name("sigring-drain".into())
            .spawn(move || run(consumer, wakeup, &store, &stop_seen, on_stored))?;
        Ok(Self { stop, wakeup, thread: Some(thread), starter })
    }

    /// Whether this is a forked child's copy, which has no thread. **Handler-safe.**
    #[doc(hidden)]
    pub fn is_inherited(&self) -> bool {
        !self.starter.is_current()
    }

    /// Stores what was pushed before this call, flushes, and returns how many records were stored in
    /// all. The ring's own `dropped` counts those that never got in.
    ///
    /// # Errors
    ///
    /// If the store refused a record, or the last flush failed. In a forked child, which has no such
    /// thread, the cause is [`Error::Forked`].
    ///
    /// # Panics
    ///
    /// If `on_stored` did.
    pub fn finish(mut self) -> Result<u64, DrainError> {
        self.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    fn join(&mut self) -> thread::Result<Result<u64, DrainError>> {
        let Some(thread) = self.thread.take() else { return Ok(Ok(0)) };
        if self.is_inherited() {
            mem::forget(thread);
            return Ok(Err(DrainError { stored: 0, lost: 0, source: Error::Forked }));
        }
        // Release: pairs with the load in `run`, so that its last round sees every earlier push.
        self.stop.store(true, Ordering::Release);
        match self.wakeup {
            Some(wakeup) => futex::notify_now(wakeup),
            None => thread.thread().unpark(),
        }
        thread.join()
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn run(
    mut consumer: Consumer<'_>,
    wakeup: Option<&Wakeup>,
    store: &Store,
    stop: &AtomicBool,
    mut on_stored: impl FnMut(Position, &Record),
) -> Result<u64, DrainError> {
    let (mut bytes, mut record) = (Vec::new(), Record::default());
    let (mut stored, mut lost, mut first_refusal) = (0, 0, None);
    let mut flushed = Ok(());
    let backoff = Backoff::new();
    loop {
        // Acquire: pairs with the store in `Drain::join`.
        let last_round = stop.load(Ordering::Acquire);
        let taken = consumer.drain(|pushed| {
            let appended = record::decode(copy(&pushed, &mut bytes), &mut record)
                .ok_or(Error::ForeignRecord)
                .and_then(|()| store.append(&record.dispatch, &record.values));
            match appended {
                Ok(position) => {
                    stored += 1;
                    on_stored(position, &record);
                }
                Err(error) => {
                    lost += 1;
                    first_refusal.get_or_insert(error);
                }
            }
        });
        if taken > 0 || flushed.is_err() {
            flushed = store.flush();
        }
        if last_round {
            let error = first_refusal.or(flushed.err());
            return error.map_or(Ok(stored), |source| Err(DrainError { stored, lost, source }));
        } else if taken > 0 {
            backoff.reset();
        } else if !backoff.is_completed() {
            backoff.snooze();
        } else if let Some(wakeup) = wakeup {
            let timeout = flushed.is_err().then_some(RETRY_WAIT);
            futex::sleep(wakeup, 1, timeout, || consumer.unread_bytes());
        } else {
            thread::park_timeout(IDLE_WAIT);
        }
    }
}

/// The ring may be shared with a process that could rewrite a record while it is being decoded.
fn copy<'a>(pushed: &ring::Record<'_>, bytes: &'a mut Vec<u8>) -> &'a [u8] {
    let len = pushed.copy_to(bytes);
    if len > bytes.len() {
        bytes.resize(len, 0);
        pushed.copy_to(bytes);
    }
    &bytes[..len]
}
