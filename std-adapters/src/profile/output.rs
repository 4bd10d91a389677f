//! Saving a profile, in the format that a file's ending asks for.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use super::{Profile, flame_graph, folded, pprof};

/// A way to write a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.svg`: an interactive flame graph.
    FlameGraph,
    /// `.pb.gz`: for `go tool pprof`, with the thread's name as the label `thread`.
    Pprof,
    /// `.folded`: lines of `thread;root;...;leaf MICROSECONDS`. In a name, `;` becomes `:` and a
    /// control character its escape.
    Folded,
}

/// Why a profile cannot be saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The file's name picks no format.
    #[error("{} has an unknown ending: use .svg, .pb.gz or .folded", .0.display())]
    UnknownEnding(PathBuf),
    /// The file cannot be written.
    #[error("cannot write {}", path.display())]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

/// A file to save a profile in.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    format: Format,
}

impl Output {
    /// Picks the [`Format`] by the path's ending, in any letter case.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, OutputError> {
        let path = path.into();
        let name = path.to_string_lossy().to_ascii_lowercase();
        let endings =
            [(".svg", Format::FlameGraph), (".pb.gz", Format::Pprof), (".folded", Format::Folded)];
        match endings.into_iter().find(|(ending, _)| name.ends_with(ending)) {
            Some((_, format)) => Ok(Self { path, format }),
            None => Err(OutputError::UnknownEnding(path)),
        }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Finds out, before a long run, whether the file can be written. It is left as it was.
    pub fn check(&self) -> Result<(), OutputError> {
        use std::os::unix::fs::FileTypeExt;

        let tried = match fs::metadata(&self.path) {
            // Opening and closing a pipe would end its reader's input.
            Ok(existing) if existing.file_type().is_fifo() => Ok(()),
            Ok(_) => File::options().write(true).open(&self.path).map(drop),
            Err(_) => File::create(&self.path)
                .and_then(|_| fs::remove_file(fs::canonicalize(&self.path)?)),
        };
        tried.map_err(|source| self.unwritable(source))
    }

    /// Writes the profile, in place of what the file held.
    pub fn save(&self, profile: &Profile) -> Result<(), OutputError> {
        let written = File::create(&self.path).and_then(|file| profile.write(self.format, file));
        written.map_err(|source| self.unwritable(source))
    }

    fn unwritable(&self, source: io::Error) -> OutputError {
        OutputError::Unwritable { path: self.path.clone(), source }
    }
}

impl Profile {
    /// Writes the profile to `out`, with buffering.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let write = match format {
            Format::FlameGraph => flame_graph::write,
            Format::Pprof => pprof::write,
            Format::Folded => folded::write,
        };
        let mut out = BufWriter::new(out);
        write(self, &mut out)?;
        out.flush()
    }

    /// Writes the profile to a file, in the format that its ending picks.
    pub fn save(&self, path: impl Into<PathBuf>) -> Result<(), OutputError> {
        Output::new(path)?.save(self)
    }
}
