//! Reading by position, and scanning.

use std::{fmt, iter::FusedIterator, ops::Range, os::unix::fs::FileExt};

use super::{
    Dispatch, Error, Position, Record, Store,
    frame::{self, HEAD_LEN, Head},
    header, record,
    walk::{Step, Walk},
};

impl Store {
    /// The record at `position`.
    ///
    /// On 64-bit Linux this reads through a memory map. As with any mapped file, the process gets
    /// `SIGBUS` if another program cuts off the part that is being read.
    ///
    /// # Errors
    ///
    /// [`Error::NotARecord`] if none starts there, [`Error::Damaged`] if it fails its checksum, or
    /// [`Error::Io`].
    pub fn read(&self, position: Position) -> Result<Record, Error> {
        let mut record = Record::default();
        self.read_into(position, &mut record)?;
        Ok(record)
    }

    /// Like [`Store::read`], and reuses the memory of `record`.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read). `record` is then unchanged.
    pub fn read_into(&self, position: Position, record: &mut Record) -> Result<(), Error> {
        if position == Position::EMPTY {
            record.dispatch = Dispatch::default();
            record.values.clear();
            return Ok(());
        }
        if position.0 < header::LEN as u64 {
            return Err(Error::NotARecord(position));
        }
        let written = self.written();
        if position.0 >= written {
            return self.read_recent(position, record);
        }
        // SAFETY: past the header, the bytes below `written` are in the file and final. No writer
        // changes them, and recovery cuts off only what follows the last whole frame.
        match unsafe { self.mapping.bytes(&self.file, position.0..written) } {
            Some(bytes) => {
                prefetch(
                    bytes,
                    HEAD_LEN + record::encoded_len(&record.dispatch, record.values.len()),
                );
                self.decode(bytes, position, record)
            }
            None => self.read_unmapped(position, record),
        }
    }

    /// Every record that was appended before this call, in order. A damaged stretch comes as an
    /// [`Error::Damaged`], after which the scan goes on; any other error ends it.
    pub fn scan(&self) -> Scan<'_> {
        let tail = self.tail();
        Scan(Walk::new(&self.file, self.written(), tail.bytes().to_vec()))
    }

    /// Holds up writers only for the copy, and never makes them flush.
    fn read_recent(&self, position: Position, record: &mut Record) -> Result<(), Error> {
        let tail = self.tail();
        let Some(skip) = position.0.checked_sub(self.written()) else {
            drop(tail);
            return self.read_into(position, record);
        };
        let bytes = usize::try_from(skip).ok().and_then(|skip| tail.bytes().get(skip..));
        let frame = bytes
            .and_then(|bytes| bytes.get(..Head::parse(bytes, position.0)?.frame_len()))
            .unwrap_or_default()
            .to_vec();
        drop(tail);
        self.decode(&frame, position, record)
    }

    fn read_unmapped(&self, position: Position, record: &mut Record) -> Result<(), Error> {
        let available = self.written() - position.0;
        let mut bytes = vec![0; available.min(HEAD_LEN as u64) as usize];
        self.file.read_exact_at(&mut bytes, position.0)?;
        if let Some(head) = Head::parse(&bytes, position.0) {
            bytes.resize(available.min(head.frame_len() as u64) as usize, 0);
            self.file.read_exact_at(&mut bytes, position.0)?;
        }
        self.decode(&bytes, position, record)
    }

    /// `bytes` are the store's from `position` on.
    #[inline]
    fn decode(&self, bytes: &[u8], position: Position, record: &mut Record) -> Result<(), Error> {
        let head = Head::parse(bytes, position.0)
            .filter(|head| head.kind == frame::RECORD)
            .ok_or_else(|| self.why_no_record(position))?;
        bytes
            .get(HEAD_LEN..head.frame_len())
            .filter(|body| head.checksum_matches(body))
            .and_then(|body| record::decode(body, record))
            .ok_or_else(|| damaged(position.0..position.0 + head.frame_len() as u64))
    }

    #[cold]
    fn why_no_record(&self, position: Position) -> Error {
        let damage = &self.condition.damage;
        damage
            .get(damage.partition_point(|span| span.end <= position.0))
            .filter(|span| span.contains(&position.0))
            .map_or(Error::NotARecord(position), |span| damaged(span.clone()))
    }
}

/// Asks for a frame's cache lines all at once, without waiting for its head to say how many there
/// are. The record that was read before is the guess.
#[inline]
fn prefetch(bytes: &[u8], likely_len: usize) {
    let likely = &bytes[..bytes.len().min(likely_len).min(2048)];
    likely.iter().step_by(64).chain(likely.last()).for_each(|byte| {
        // SAFETY: every x86-64 CPU has SSE, and a prefetch changes nothing that a program can see.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::hint::black_box(*byte);
    });
}

fn damaged(span: Range<u64>) -> Error {
    Error::Damaged { offset: span.start, len: span.end - span.start }
}

/// The records of a store, from [`Store::scan`].
pub struct Scan<'a>(Walk<'a>);

impl Scan<'_> {
    /// Like `next`, and reuses the memory of `record`.
    pub fn next_into(&mut self, record: &mut Record) -> Option<Result<Position, Error>> {
        loop {
            return Some(match self.0.step().transpose()? {
                Ok(Step::Frame { span, kind: frame::RECORD, body }) => {
                    match record::decode(body, record) {
                        Some(()) => Ok(Position(span.start)),
                        None => Err(damaged(span)),
                    }
                }
                Ok(Step::Frame { .. }) => continue,
                // Opening left any torn tail out, so one that shows up now is damage.
                Ok(Step::Damage(span) | Step::Torn(span)) => Err(damaged(span)),
                Err(error) => {
                    self.0.finish();
                    Err(error.into())
                }
            });
        }
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Position, Record), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut record = Record::default();
        Some(self.next_into(&mut record)?.map(|position| (position, record)))
    }
}

impl FusedIterator for Scan<'_> {}

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_without_a_mapping_gives_the_same_answers() {
        let store = Store::temporary().unwrap();
        let dispatch = Dispatch::new(7, store.kernel("k").unwrap());
        let position = store.append(&dispatch, &[(store.counter("c").unwrap(), 1.5)]).unwrap();
        store.flush().unwrap();
        for offset in header::LEN as u64..store.written() {
            let mut record = Record::default();
            let unmapped = store.read_unmapped(Position(offset), &mut record).map(|()| record);
            assert_eq!(unmapped.is_ok(), offset == position.0);
            assert_eq!(format!("{unmapped:?}"), format!("{:?}", store.read(Position(offset))));
        }
    }
}
