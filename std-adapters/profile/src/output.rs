//! Saving a profile, in the format that a file's ending asks for.

use std::{
    ffi::OsStr,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    thread::{self, ScopedJoinHandle},
};

use crate::{Profile, replace};

/// A way to write a profile. Each needs its feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.svg`: an interactive flame graph.
    FlameGraph,
    /// `.pb.gz`: for `go tool pprof`, with every value, the samples' labels, and the labels
    /// `thread`, `process`, `pid` and `tid`.
    Pprof,
    /// `.folded`: lines of `thread;root;...;leaf WEIGHT`, with times in microseconds. In a name, `;`
    /// becomes `:` and a control character its escape.
    Folded,
    /// `.json.gz`: each sample with its time, in the Firefox Profiler's processed format. Only a
    /// profile that was recorded with a timeline has one.
    Timeline,
}

const ENDINGS: [(&str, Format); 4] = [
    (".svg", Format::FlameGraph),
    (".pb.gz", Format::Pprof),
    (".folded", Format::Folded),
    (".json.gz", Format::Timeline),
];

type Writer = fn(&Profile, &mut dyn Write) -> io::Result<()>;

/// Those that are compiled in.
const WRITERS: &[(Format, Writer)] = &[
    #[cfg(feature = "flame-graph")]
    (Format::FlameGraph, crate::flame_graph::write),
    #[cfg(feature = "write-pprof")]
    (Format::Pprof, crate::pprof::write),
    #[cfg(feature = "write-folded")]
    (Format::Folded, crate::folded::write),
    #[cfg(feature = "timeline")]
    (Format::Timeline, crate::firefox::write),
];

impl Format {
    fn writer(self) -> io::Result<Writer> {
        let feature = match self {
            Self::FlameGraph => "flame-graph",
            Self::Pprof => "write-pprof",
            Self::Folded => "write-folded",
            Self::Timeline => "timeline",
        };
        let found = WRITERS.iter().find(|(format, _)| *format == self);
        found.map(|(_, writer)| *writer).ok_or_else(|| {
            let cause = format!("this format needs the feature `{feature}` of sigring-profile");
            io::Error::new(io::ErrorKind::Unsupported, cause)
        })
    }
}

/// Why a profile or a causal report cannot be saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The file's name picks no format.
    #[error("{} has an unknown ending: use .svg, .pb.gz, .folded or .json.gz", .0.display())]
    UnknownEnding(PathBuf),
    /// The file's name picks no format of a causal report.
    #[error("{} has an unknown ending: use .svg, .coz or .json", .0.display())]
    UnknownReportEnding(PathBuf),
    /// The file cannot be written.
    #[error("cannot write {}", path.display())]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl OutputError {
    #[doc(hidden)]
    pub fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Unwritable { path: path.into(), source }
    }
}

/// A file to save a profile in.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    format: Format,
}

impl Output {
    /// Picks the [`Format`] by the path's ending, in any letter case.
    ///
    /// # Errors
    /// If the ending is unknown, or its format's feature is off.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, OutputError> {
        let path = path.into();
        let name = path.to_string_lossy().to_ascii_lowercase();
        match ENDINGS.into_iter().find(|(ending, _)| name.ends_with(ending)) {
            Some((_, format)) => {
                format.writer().map_err(OutputError::unwritable(&path))?;
                Ok(Self { path, format })
            }
            None => Err(OutputError::UnknownEnding(path)),
        }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it will hold.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The file of one interval of a run: number 1 of `cpu.pb.gz` is `cpu.0001.pb.gz`.
    #[must_use]
    pub fn interval(&self, number: u64) -> Self {
        let (ending, _) = ENDINGS
            .iter()
            .find(|(_, format)| *format == self.format)
            .expect("every format has an ending");
        let whole = self.path.to_string_lossy();
        let mut name = self.path.file_name().unwrap_or_default();
        if name.len() == ending.len() {
            name = OsStr::new("");
        }
        for _ in ending.matches('.') {
            name = Path::new(name).file_stem().unwrap_or_default();
        }
        let mut name = name.to_owned();
        name.push(format!(".{number:04}{}", &whole[whole.len() - ending.len()..]));
        Self { path: self.path.with_file_name(name), format: self.format }
    }

    /// Finds out, before a long run, whether the file can be written. It is left as it was.
    ///
    /// # Errors
    /// If it cannot be created, or opened for writing.
    pub fn check(&self) -> Result<(), OutputError> {
        replace::check(&self.path).map_err(OutputError::unwritable(&self.path))
    }

    /// Writes the profile, in place of what the file held. A pipe or a device is written to directly.
    ///
    /// # Errors
    /// Those of [`Profile::write`], and of replacing the file, which is then left as it was.
    pub fn save(&self, profile: &Profile) -> Result<(), OutputError> {
        self.save_with(|out| profile.write(self.format, out))
    }

    /// Saves the profile in each output, and returns how each went. One that fails does not cost the
    /// others, nor does a pipe that nobody reads yet hold them up.
    pub fn save_all<'a>(outputs: &'a [Self], profile: &'a Profile) -> Vec<Result<(), OutputError>> {
        thread::scope(|scope| {
            // A stream gets a thread. A file, or a stream that got none, is saved when its turn comes.
            let start = |output: &'a Self| {
                let spawn = || thread::Builder::new().spawn_scoped(scope, || output.save(profile));
                replace::is_stream(&output.path).then(spawn).and_then(Result::ok).ok_or(output)
            };
            let started: Vec<_> = outputs.iter().map(start).collect();
            let saved: Vec<_> =
                started.into_iter().map(|it| it.map_err(|output| output.save(profile))).collect();
            let finish = |it: Result<ScopedJoinHandle<'_, _>, _>| match it {
                Ok(thread) => thread.join().expect("saving does not panic"),
                Err(outcome) => outcome,
            };
            saved.into_iter().map(finish).collect()
        })
    }

    pub(super) fn save_with(
        &self,
        write: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), OutputError> {
        replace::write(&self.path, &write).map_err(OutputError::unwritable(&self.path))
    }
}

impl Profile {
    /// Writes the profile to `out`, with buffering.
    ///
    /// # Errors
    /// If `out` fails, the format's feature is off, or a timeline is asked of a profile that has none.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let write = format.writer()?;
        let mut out = BufWriter::new(out);
        write(self, &mut out)?;
        out.flush()
    }

    /// Writes the profile to a file, in the format that its ending picks.
    ///
    /// # Errors
    /// Those of [`Output::new`] and [`Output::save`].
    pub fn save(&self, path: impl Into<PathBuf>) -> Result<(), OutputError> {
        Output::new(path)?.save(self)
    }
}
