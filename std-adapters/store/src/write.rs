//! Appending, flushing and syncing.

use std::{
    io,
    os::unix::fs::FileExt,
    sync::{MutexGuard, PoisonError, atomic::Ordering},
};

use super::{
    CounterId, Dispatch, Error, MAX_VALUES, Position, Store, catalog::IdBounds, frame, header,
    record,
};

/// The buffer doubles each time that it fills. Writes of several MiB let Linux cache the file in
/// huge pages, which spares a random read its TLB miss.
const MIN_BUFFER_BYTES: usize = 1 << 18;
const MAX_BUFFER_BYTES: usize = 1 << 23;

/// The whole frames that come after `Store::written`.
pub(super) struct Tail {
    buffer: Vec<u8>,
    /// How much of `buffer` they fill.
    len: usize,
    /// A copy of the catalog's, which saves an append the second lock.
    pub ids: IdBounds,
}

impl Tail {
    pub fn new(ids: IdBounds) -> Self {
        Self { buffer: Vec::new(), len: 0, ids }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

pub(super) struct SyncState {
    pub header: [u8; header::LEN],
    /// The kernel reports a failed write-back once, and then calls the lost pages clean.
    pub failed: bool,
}

impl Store {
    /// Appends a record, which can be read at once and is in the file after the next flush. Without
    /// values nothing is written, and the position is [`Position::EMPTY`].
    ///
    /// # Errors
    ///
    /// [`Error::TooManyValues`], [`Error::UnknownId`], [`Error::ReadOnly`], [`Error::Forked`], and
    /// those of [`flush`](Self::flush) if the buffer is full. The store is then unchanged.
    pub fn append(
        &self,
        dispatch: &Dispatch,
        values: &[(CounterId, f64)],
    ) -> Result<Position, Error> {
        if values.is_empty() {
            return Ok(Position::EMPTY);
        }
        if values.len() > MAX_VALUES {
            return Err(Error::TooManyValues);
        }
        let body_len = record::encoded_len(dispatch, values.len());
        self.check_process()?;
        let mut tail = self.tail();
        let ids = tail.ids;
        self.append_frame(&mut tail, frame::RECORD, body_len, |body| {
            let counter = record::encode(body, dispatch, values);
            if u64::from(counter) < ids.counters && u64::from(dispatch.kernel.0) < ids.kernels {
                Ok(())
            } else {
                Err(Error::UnknownId)
            }
        })
    }

    /// Hands every earlier append to the operating system, so that it outlives this process.
    ///
    /// # Errors
    ///
    /// [`Error::DiskFull`], [`Error::Io`] or [`Error::Forked`]. The records stay in the buffer, for the next flush.
    pub fn flush(&self) -> Result<(), Error> {
        self.check_process()?;
        self.write_out(&mut self.tail())
    }

    /// Flushes, and waits until the disk has it all, so that it outlives a loss of power. Other
    /// threads append and read meanwhile. Once the disk has failed a sync, later ones fail too.
    ///
    /// # Errors
    ///
    /// [`Error::ReadOnly`], those of [`flush`](Self::flush), and [`Error::Io`] if the disk fails.
    pub fn sync(&self) -> Result<(), Error> {
        if !self.writable {
            return Err(Error::ReadOnly);
        }
        self.check_process()?;
        let mut state = self.sync.lock().unwrap_or_else(PoisonError::into_inner);
        if state.failed {
            return Err(io::Error::other("an earlier sync of the store failed").into());
        }
        self.flush()?;
        let written = self.written();
        self.file.sync_data().inspect_err(|_| state.failed = true)?;
        // Written after the data is safe, the length is never too high, so it needs no sync itself.
        Ok(self.file.write_all_at(&header::with_synced(state.header, written), 0)?)
    }

    /// Call it before taking a lock, which a thread that stayed in the parent may hold.
    #[inline]
    pub(super) fn check_process(&self) -> Result<(), Error> {
        if self.opener.is_current() || !self.writable { Ok(()) } else { Err(Error::Forked) }
    }

    #[inline]
    pub(super) fn append_frame(
        &self,
        tail: &mut Tail,
        kind: u16,
        body_len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<Position, Error> {
        let frame_len = frame::HEAD_LEN + body_len;
        if tail.len + frame_len > tail.buffer.len() {
            self.make_room(tail, frame_len)?;
        }
        let offset = self.written() + tail.len as u64;
        let frame = &mut tail.buffer[tail.len..][..frame_len];
        fill(&mut frame[frame::HEAD_LEN..])?;
        frame::finish(frame, kind, offset);
        tail.len += frame_len;
        Ok(Position(offset))
    }

    /// A read-only store never gets a buffer, so each of its appends ends here.
    #[cold]
    fn make_room(&self, tail: &mut Tail, frame_len: usize) -> Result<(), Error> {
        if !self.writable {
            return Err(Error::ReadOnly);
        }
        self.write_out(tail)?;
        let doubled = (2 * tail.buffer.len()).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        tail.buffer.resize(doubled.max(frame_len), 0);
        Ok(())
    }

    /// A failure keeps the buffer, and the next attempt writes the same bytes to the same place.
    fn write_out(&self, tail: &mut Tail) -> Result<(), Error> {
        let offset = self.written();
        self.file.write_all_at(tail.bytes(), offset - self.origin)?;
        // Release: pairs with the load in `written`, whose caller goes on to read these bytes.
        self.written.store(offset + tail.len as u64, Ordering::Release);
        tail.len = 0;
        Ok(())
    }

    #[inline]
    pub(super) fn written(&self) -> u64 {
        // Acquire: pairs with the store in `write_out`.
        self.written.load(Ordering::Acquire)
    }

    /// A frame counts only once it is whole, so a panic under the lock leaves nothing half done.
    #[inline]
    pub(super) fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.writable {
            let _ = self.flush();
        }
    }
}
