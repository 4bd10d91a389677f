//! The names that a JIT compiler gives its code in `/tmp/perf-PID.map`: lines of `START SIZE NAME`,
//! the numbers in hexadecimal. The text is not trusted, and a line of another form is passed over.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    time::SystemTime,
};

/// A day of a busy node server fits.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// The rest of a longer line's name is left out.
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Clone)]
struct Code {
    end: u64,
    /// In `PerfMap::names`.
    name: Range<u32>,
}

/// The names that a JIT compiler lists in `/tmp/perf-PID.map`.
pub struct PerfMap {
    file: File,
    /// The offset after the last whole line.
    read_to: u64,
    /// That line's offset and first bytes, which show whether the file was written anew.
    last_line: (u64, Vec<u8>),
    /// The file's length and modification time before it was last read.
    version: Option<(u64, SystemTime)>,
    /// By first address. No two overlap.
    code: BTreeMap<u64, Code>,
    names: String,
}

impl PerfMap {
    /// Reads the whole lines in the first `len` bytes, and at most 256 MiB.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub fn read(file: File, len: u64) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (last_line, code, names) = Default::default();
        let mut map = Self { file, read_to: 0, last_line, version: None, code, names };
        map.read_lines(len.min(MAX_FILE_BYTES), false, &mut drop)?;
        Ok(map)
    }

    /// Reads the lines that were added or completed since, and calls `on_line` with the addresses of
    /// each. If the writer `has_ended`, the last line needs no line end.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or its writer has ended and it goes on past the limit. What lies
    /// before that is kept.
    pub fn read_changes(
        &mut self,
        has_ended: bool,
        mut on_line: impl FnMut(Range<u64>),
    ) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        self.version = Some((metadata.len(), metadata.modified()?));
        let is_too_large = metadata.len() > MAX_FILE_BYTES;
        self.read_lines(MAX_FILE_BYTES, has_ended && !is_too_large, &mut on_line)?;
        if has_ended && is_too_large {
            return Err(io::Error::other(format!(
                "only its first {} MiB are read",
                MAX_FILE_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// When the file was last written, if it may have lines that were not read.
    pub fn changed_at(&self) -> Option<SystemTime> {
        let metadata = self.file.metadata().ok()?;
        let modified = metadata.modified().ok()?;
        (self.version != Some((metadata.len(), modified))).then_some(modified)
    }

    /// The name in the last line that covers `address`.
    pub fn find(&self, address: u64) -> Option<&str> {
        let (_, code) = self.code.range(..=address).next_back().filter(|it| address < it.1.end)?;
        Some(&self.names[code.name.start as usize..code.name.end as usize])
    }

    fn read_lines(
        &mut self,
        end: u64,
        is_complete: bool,
        on_line: &mut dyn FnMut(Range<u64>),
    ) -> io::Result<()> {
        if self.was_written_anew() {
            (self.read_to, self.last_line, self.code, self.names) = Default::default();
        }
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(self.read_to))?;
        let mut text = BufReader::with_capacity(64 << 10, file.take(end - self.read_to));
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut size = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            let mut last = line.last().copied();
            if size == MAX_LINE_BYTES && last != Some(b'\n') {
                size += text.skip_until(b'\n')? as u64;
                let mut byte = [0];
                self.file.read_exact_at(&mut byte, self.read_to + size - 1)?;
                last = Some(byte[0]);
            }
            let is_whole = last == Some(b'\n');
            if (is_whole || is_complete)
                && let Some((addresses, name)) = parse(&String::from_utf8_lossy(&line))
            {
                self.add(addresses.clone(), name);
                on_line(addresses);
            }
            if !is_whole {
                return Ok(());
            }
            self.last_line.0 = self.read_to;
            self.last_line.1.clone_from(&line);
            self.read_to += size;
        }
    }

    /// java replaces the file each time that it is asked for it.
    fn was_written_anew(&self) -> bool {
        let (offset, line) = &self.last_line;
        let mut now = vec![0; line.len()];
        self.file.read_exact_at(&mut now, *offset).is_err() || now != *line
    }

    fn add(&mut self, addresses: Range<u64>, name: &str) {
        // What is left of earlier code, on either side, keeps its name.
        let before_end = self.code.range(..addresses.end).next_back();
        if let Some((_, last)) = before_end.filter(|it| it.1.end > addresses.start) {
            if last.end > addresses.end {
                self.code.insert(addresses.end, last.clone());
            }
            self.code.extract_if(addresses.clone(), |_, _| true).for_each(drop);
            if let Some((_, before)) = self.code.range_mut(..addresses.start).next_back() {
                before.end = before.end.min(addresses.start);
            }
        }
        let start = self.names.len() as u32;
        self.names.push_str(name);
        let name = start..self.names.len() as u32;
        self.code.insert(addresses.start, Code { end: addresses.end, name });
    }
}

fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = number(line.trim_start_matches('\u{feff}'))?;
    let (size, name) = number(rest)?;
    let (addresses, name) = (start..start.checked_add(size)?, name.trim());
    (!addresses.is_empty() && !name.is_empty()).then_some((addresses, name))
}

/// The number at the start of `text`, and what follows it.
fn number(text: &str) -> Option<(u64, &str)> {
    let (word, rest) = text.trim_start().split_once(char::is_whitespace)?;
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}
