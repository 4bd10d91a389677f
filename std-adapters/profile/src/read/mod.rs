//! Reading and summing users' profiles. The content says what a file is, whatever its name.

mod error;
#[cfg(feature = "read-folded")]
mod folded;
mod foreign;
mod gzip;
#[cfg(feature = "read-pprof")]
mod pprof;
mod sum;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

pub use error::ReadError;
use sum::Sum;

use crate::{Profile, ValueType, builder::nanos, model::Column, period};

/// It keeps every id within 32 bits.
const MAX_FRAMES: u64 = 1 << 30;
/// pprof's values are signed.
const MAX_TOTAL: u64 = i64::MAX as u64;
/// Every pprof file has a small number within so many bytes, and text has no use for one.
const BINARY_WITHIN: usize = 64;

/// Sums pprof and folded profiles, gzipped or not.
///
/// ```
/// use sigring_profile::Reader;
///
/// let reader = Reader::new().read(&b"job;_start;main;parse 2000\n"[..])?;
/// let profile = reader.read(&b"job;_start;main;parse 3000\n"[..])?.finish();
/// assert_eq!(profile.functions()[0].self_time.as_millis(), 5);
/// # Ok::<(), sigring_profile::ReadError>(())
/// ```
#[derive(Debug, Default)]
pub struct Reader {
    weight: Option<Weight>,
    /// Whether `weight` is not for folded stacks that are recognised as a recording.
    spares_recordings: bool,
    sum: Sum,
}

/// What a weight of 1 stands for: `scale` of the type's unit.
#[derive(Clone, Debug, PartialEq)]
struct Weight {
    value_type: ValueType,
    scale: u64,
}

impl Reader {
    /// One that has read nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the CPU time that a weight of 1 stands for in folded stacks that do not declare it, and
    /// in pprof files that only count samples.
    #[must_use]
    pub fn unit(self, unit: Duration) -> Self {
        self.weights(ValueType::cpu(), nanos(unit))
    }

    /// As [`unit`](Self::unit), for any type of value: a weight of 1 is `scale` of its unit.
    #[must_use]
    pub fn weights(self, value_type: ValueType, scale: u64) -> Self {
        Self { weight: Some(Weight { value_type, scale: scale.max(1) }), ..self }
    }

    /// Keeps [`unit`](Self::unit) and [`weights`](Self::weights) from applying to folded stacks that are
    /// recognised as a sigring recording. Use it where those may stand beside another tool's files.
    #[must_use]
    pub fn except_recordings(self) -> Self {
        Self { spares_recordings: true, ..self }
    }

    /// Adds a file. Errors and remarks name it.
    ///
    /// # Errors
    /// [`ReadError::In`], if it cannot be opened or [`read`](Self::read) fails.
    pub fn read_file(self, path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let read = || {
            let mut profile = self.parse(File::open(path)?)?;
            for remark in &mut profile.coverage.remarks {
                remark.insert_str(0, &format!("{}: ", path.display()));
            }
            self.add_profile(profile)
        };
        read().map_err(|cause| ReadError::In { path: path.into(), cause: cause.into() })
    }

    /// Adds one profile's bytes.
    ///
    /// # Errors
    /// If they cannot be read, are damaged, are in another format or are past a limit, or if
    /// [`add_profile`](Self::add_profile) fails.
    pub fn read(self, input: impl Read) -> Result<Self, ReadError> {
        let profile = self.parse(input)?;
        self.add_profile(profile)
    }

    /// Adds a profile from any source. The sum keeps the types of value that all its parts have.
    ///
    /// # Errors
    /// If it measures something else than the profiles before it, or the sum is past a limit.
    pub fn add_profile(mut self, profile: Profile) -> Result<Self, ReadError> {
        self.sum.add(profile).map(|()| self)
    }

    /// The sum. It starts when the first file does, and its wall time is that of all together.
    pub fn finish(self) -> Profile {
        self.sum.finish()
    }

    fn parse(&self, input: impl Read) -> Result<Profile, ReadError> {
        let (start, input) = peek(input)?;
        let mut profile = if start.starts_with(&gzip::MAGIC) {
            self.parse_unpacked(&mut gzip::Unpacked::buffered(input))?
        } else {
            self.parse_unpacked(&mut { input })?
        };
        if profile.is_empty() {
            profile.coverage.remarks.push("it holds no samples".into());
        }
        Ok(profile)
    }

    fn parse_unpacked(&self, input: &mut dyn Read) -> Result<Profile, ReadError> {
        let (start, input) = peek(input)?;
        if let Some(refusal) = foreign::refusal(&start) {
            return Err(ReadError::Format(refusal));
        }
        let is_utf16 = matches!(*start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let is_binary = !is_utf16 && start.iter().take(BINARY_WITHIN).any(|byte| *byte < b'\t');
        #[cfg(feature = "read-pprof")]
        if is_binary {
            return pprof::read(input, self.weight.as_ref());
        }
        #[cfg(feature = "read-folded")]
        if !is_binary {
            return folded::read(input, self.weight.as_ref(), self.spares_recordings);
        }
        let feature = if is_binary { "read-pprof" } else { "read-folded" };
        Err(ReadError::Format(format!("it needs the feature `{feature}` of sigring-profile")))
    }
}

/// The first bytes, and the whole input.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(foreign::PREFIX_LEN).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

/// Gives a profile whose selected value is CPU time its rate, and counts of samples if it has none.
/// Without the nanoseconds of a `period`, they are estimates.
fn complete_times(profile: &mut Profile, mut period: Option<u64>) {
    if profile.column(&ValueType::samples()).is_none() {
        profile.has_estimated_counts = period.is_none();
        let times = || profile.totals().map(|total| total.value).collect::<Vec<_>>();
        let period = *period.get_or_insert_with(|| period::of_times(&times()));
        let count = |time: &u64| (time.saturating_add(period / 2) / period).max((*time).min(1));
        let values = profile.columns[profile.selected].values.iter().map(count).collect();
        let counts = Column { values, ..Column::new(ValueType::samples()) };
        profile.coverage.samples = counts.total();
        profile.columns.insert(0, counts);
        profile.selected += 1;
    }
    profile.coverage.hz = period.map_or(0, |period| (1e9 / period as f64).round() as u32);
}

impl Profile {
    /// Reads one pprof or folded file. A [`Reader`] sums several.
    ///
    /// # Errors
    /// Those of [`Reader::read_file`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Reader::new().read_file(path).map(Reader::finish)
    }
}
