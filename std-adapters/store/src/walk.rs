//! Going through a file's frames in order, and past whatever lies between them.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use super::{
    frame::{HEAD_LEN, Head},
    header,
};

const READ_LEN: usize = 1 << 17;

pub(super) enum Step<'a> {
    Frame {
        span: Range<u64>,
        kind: u16,
        body: &'a [u8],
    },
    Damage(Range<u64>),
    /// What an interrupted write leaves at the end: the start of a frame, or zeros.
    Torn(Range<u64>),
}

/// It reads rather than maps: memory stays small, and a file that shrinks is only an error.
pub(super) struct Walk<'a> {
    file: &'a File,
    file_len: u64,
    /// The bytes that follow the file's.
    unwritten: Vec<u8>,
    end: u64,
    offset: u64,
    /// `window[skip..]` is the bytes from `offset` on.
    window: Vec<u8>,
    skip: usize,
}

impl<'a> Walk<'a> {
    pub fn new(file: &'a File, file_len: u64, unwritten: Vec<u8>) -> Self {
        let end = file_len + unwritten.len() as u64;
        let offset = end.min(header::LEN as u64);
        Self { file, file_len, unwritten, end, offset, window: Vec::new(), skip: 0 }
    }

    pub fn step(&mut self) -> io::Result<Option<Step<'_>>> {
        let start = self.offset;
        if start == self.end {
            return Ok(None);
        }
        let Some(head) = self.head()? else { return self.skip_to_frame().map(Some) };
        let len = head.frame_len();
        if len as u64 > self.end - start {
            self.finish();
            return Ok(Some(Step::Torn(start..self.end)));
        }
        self.fill(len)?;
        self.advance(len);
        let (span, body) = (start..self.offset, &self.window[self.skip - head.body_len..self.skip]);
        Ok(Some(if head.checksum_matches(body) {
            Step::Frame { span, kind: head.kind, body }
        } else {
            Step::Damage(span)
        }))
    }

    pub fn finish(&mut self) {
        self.offset = self.end;
    }

    fn skip_to_frame(&mut self) -> io::Result<Step<'static>> {
        let start = self.offset;
        let (mut zeros, is_short) = (true, self.end - start < HEAD_LEN as u64);
        while self.offset < self.end && self.head()?.is_none() {
            // It is a torn tail of its own. Left in place, it would take the next frames for its body.
            if !is_short && Head::is_cut_off(&self.window[self.skip..], self.offset) {
                break;
            }
            zeros &= self.window[self.skip] == 0;
            self.advance(1);
        }
        let torn = self.offset == self.end && (zeros || is_short);
        Ok(if torn { Step::Torn(start..self.end) } else { Step::Damage(start..self.offset) })
    }

    fn head(&mut self) -> io::Result<Option<Head>> {
        self.fill(HEAD_LEN)?;
        Ok(Head::parse(&self.window[self.skip..], self.offset))
    }

    fn advance(&mut self, len: usize) {
        self.offset += len as u64;
        self.skip += len;
    }

    /// Brings the next `len` bytes into the window, or as many as there are.
    fn fill(&mut self, len: usize) -> io::Result<()> {
        let held = self.window.len() - self.skip;
        if held >= len {
            return Ok(());
        }
        self.window.drain(..self.skip);
        self.skip = 0;
        let from = self.offset + held as u64;
        let from_file = self.file_len.saturating_sub(from).min(len.max(READ_LEN) as u64);
        self.window.resize(held + from_file as usize, 0);
        self.file.read_exact_at(&mut self.window[held..], from)?;
        if from + from_file >= self.file_len {
            self.window.append(&mut self.unwritten);
        }
        Ok(())
    }
}
