//! Reading and summing users' profiles. The content says what a file is, whatever its name.

mod error;
mod folded;
mod gzip;
mod pprof;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::{Duration, SystemTime},
};

pub use error::ReadError;
use error::within_limit;

use super::{
    Clock, Coverage, Profile,
    builder::{Builder, nanos},
};

/// In all files together. It keeps every id within 32 bits.
const MOST_FRAMES: u64 = 1 << 30;

/// Sums pprof and folded profiles, gzipped or not.
///
/// ```
/// use sigring_profile::Reader;
///
/// let reader = Reader::new().read(&b"job;main;parse 2000\n"[..])?;
/// let profile = reader.read(&b"job;main;parse 3000\n"[..])?.finish();
/// assert_eq!(profile.functions()[0].self_time.as_millis(), 5);
/// # Ok::<(), sigring_profile::ReadError>(())
/// ```
#[derive(Debug, Default)]
pub struct Reader {
    builder: Builder,
    /// In nanoseconds.
    unit: Option<u64>,
    files: Vec<Facts>,
    frames: u64,
    nanos: u64,
}

/// What a file says besides its stacks.
#[derive(Debug, Default)]
struct Facts {
    start: Option<SystemTime>,
    wall_time: Option<Duration>,
    /// Nanoseconds between samples, or zero.
    period: u64,
    /// The file has no counts of samples, so `period` and the counts are estimates.
    is_estimate: bool,
    remarks: Vec<String>,
}

impl Reader {
    /// One that has read nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what a weight of 1 stands for in the files that do not say: folded stacks, and pprof
    /// with only counts. The default is the microsecond of sigring's own folded stacks.
    #[must_use]
    pub fn unit(self, unit: Duration) -> Self {
        Self { unit: Some(nanos(unit).max(1)), ..self }
    }

    /// Adds a file. Errors and remarks name it.
    pub fn read_file(self, path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let read = File::open(path).map_err(ReadError::from).and_then(|file| self.read(file));
        let mut reader =
            read.map_err(|cause| ReadError::In { path: path.into(), cause: cause.into() })?;
        for remark in reader.files.last_mut().into_iter().flat_map(|facts| &mut facts.remarks) {
            remark.insert_str(0, &format!("{}: ", path.display()));
        }
        Ok(reader)
    }

    /// Adds one profile's bytes.
    pub fn read(mut self, input: impl Read) -> Result<Self, ReadError> {
        let ((start, input), nanos_before) = (peek(input)?, self.nanos);
        let facts = if start.starts_with(&gzip::MAGIC) {
            self.read_unpacked(&mut gzip::Unpacked::buffered(input))
        } else {
            self.read_unpacked(&mut { input })
        };
        let mut facts = facts?;
        facts.remarks.extend((self.nanos == nanos_before).then(|| "it holds no samples".into()));
        self.files.push(facts);
        Ok(self)
    }

    /// The sum. It starts when the first file does, and its wall time is that of all together.
    pub fn finish(self) -> Profile {
        let periods = self.files.iter().map(|facts| facts.period);
        let period = periods.max().filter(|period| *period > 0);
        let hz = period.map_or(0, |period| (1e9 / period as f64).round() as u32);
        let mut coverage = Coverage::new(Clock::Unknown, hz);
        coverage.remarks.extend(self.files.iter().flat_map(|facts| &facts.remarks).cloned());
        Profile {
            start: self.files.iter().filter_map(|facts| facts.start).min(),
            wall_time: self.files.iter().map(|facts| facts.wall_time).sum(),
            has_estimated_counts: self.files.iter().any(|facts| facts.is_estimate),
            ..self.builder.finish(coverage)
        }
    }

    fn read_unpacked(&mut self, input: &mut dyn Read) -> Result<Facts, ReadError> {
        let (start, input) = peek(input)?;
        let is_utf16 = matches!(*start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        // Every pprof file starts with small numbers, which text has no use for.
        if !is_utf16 && start.iter().any(|byte| *byte < b'\t') {
            return pprof::read(self, input);
        }
        folded::read(self, input).map_err(|error| match (&error, start.trim_ascii_start()) {
            (ReadError::Line { line: 1, .. }, [b'{' | b'<', ..]) => ReadError::Format(
                "a timeline or a flame graph cannot be read back; give a pprof or folded profile"
                    .into(),
            ),
            _ => error,
        })
    }

    /// Counts one stack against the limits.
    fn admit(&mut self, frames: u64, nanos: u64) -> Result<(), ReadError> {
        self.frames += frames;
        self.nanos = self.nanos.saturating_add(nanos);
        within_limit(self.frames, MOST_FRAMES, "frames")?;
        within_limit(self.nanos, i64::MAX as u64, "nanoseconds")
    }

    /// Adds stacks that come without counts of samples, as (thread, call, nanoseconds).
    fn add_uncounted(&mut self, stacks: &[(u32, u32, u64)], period: u64) {
        for &(thread, call, nanos) in stacks {
            let samples = (nanos + period / 2) / period;
            self.builder.add(thread, call, samples.max(1), nanos);
        }
    }
}

/// The first bytes, and the whole input.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(64).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

/// The time that one sample stands for, from the stacks' times: the rarest were seen once.
fn estimate_period(stacks: &[(u32, u32, u64)]) -> u64 {
    /// A little over the longest scheduler tick.
    const SLOWEST_CLOCK: u64 = 12_000_000;
    /// That of `record`.
    const USUAL: u64 = 1_000_000_000 / 997;
    let times = || stacks.iter().map(|stack| stack.2);
    let about = |time: u64| times().filter(|other| other.abs_diff(time) <= time / 8).count();
    let mut rare: Vec<_> = times().filter(|time| *time <= SLOWEST_CLOCK).collect();
    if !rare.is_empty() {
        let quartile = rare.len() / 4;
        let time = *rare.select_nth_unstable(quartile).1;
        // One stack alone may well have been seen several times.
        return if about(time) > 1 { time } else { time.min(USUAL) };
    }
    // A slower clock shows as many stacks of about the least time, beside some of several times that.
    let least = times().min().unwrap_or(USUAL);
    let seen_once = about(least);
    let is_slow = seen_once >= 8 && (stacks.len() / 4..stacks.len() - 2).contains(&seen_once);
    if is_slow { least } else { USUAL }
}

impl Profile {
    /// Reads one pprof or folded file. A [`Reader`] sums several.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Reader::new().read_file(path).map(Reader::finish)
    }
}
