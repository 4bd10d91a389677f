//! rocprofv3's PC samples as a [`Profile`]: stacks of kernel, source line, instruction and stall
//! reason, weighted by count.
//!
//! ```
//! use sigring_amdgpu::pc_samples;
//!
//! let csv = "Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment\n\
//!            1,1,s_waitcnt vmcnt(0),/src/add.cpp:7\n";
//! let profile = pc_samples::read(csv.as_bytes())?;
//! let stack = profile.stacks().next().unwrap();
//! assert_eq!(stack.frames, ["[unknown kernel]", "add.cpp:7", "s_waitcnt vmcnt(0)"]);
//! # Ok::<(), pc_samples::Error>(())
//! ```

mod csv;
mod json;
mod kernels;
mod stacks;
mod viewer;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use hashbrown::HashSet;
use sigring_profile::Profile;
use stacks::Stacks;
use walkdir::WalkDir;

use crate::{
    counters::{self, format::Format, lines::unpacked},
    viewer::CODE,
};

/// Why PC samples cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another error, and the file or folder that it is about.
    #[error("{}: {cause}", path.display())]
    In {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// It cannot be read or unpacked.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is damaged, or holds something else. The text says where.
    #[error("{0}")]
    Format(String),
}

impl Error {
    /// Names `path`, unless a file is named already.
    fn within(self, path: &Path) -> Self {
        match self {
            Self::In { .. } => self,
            _ => Self::In { path: path.into(), cause: self.into() },
        }
    }

    /// The readers of CSV and JSON are shared with `counters`.
    fn of_reader(error: counters::Error) -> Self {
        match error {
            counters::Error::Input(error) => Self::Io(error),
            counters::Error::NoHeader => Self::Format(NOT_SAMPLES.into()),
            _ => Self::Format(error.to_string()),
        }
    }
}

const NOT_SAMPLES: &str = "not PC samples: no header near its start has the columns \
                           Sample_Timestamp and Instruction, and it is not rocprofv3's JSON";
const NO_SAMPLES: &str = "it holds no PC samples; rocprofv3 takes them with --pc-sampling-method, \
                          and writes them with --output-format json or csv. \
                          For other profiles, name the files and not their folder";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Json,
    Csv,
    Viewer,
}

/// `None` for a pipe too, which can be read only once.
fn kind(path: &Path) -> Option<Kind> {
    if !path.is_file() {
        return None;
    } else if path.ends_with(CODE) && viewer::has_samples(path) {
        return Some(Kind::Viewer);
    }
    match Format::sniff(unpacked(File::open(path).ok()?).ok()?).ok()? {
        (Format::Json, _) => Some(Kind::Json),
        (Format::Rocpd, _) => None,
        (_, bytes) => csv::has_header(bytes).then_some(Kind::Csv),
    }
}

/// Whether `path` is for [`load`]: a folder, or a file that starts as rocprofv3's JSON or CSV of PC
/// samples does.
pub fn recognizes(path: impl AsRef<Path>) -> bool {
    path.as_ref().is_dir() || kind(path.as_ref()).is_some()
}

/// Reads a CSV or JSON file, the viewer's folder, or a whole output folder of rocprofv3. A CSV file
/// has no kernel names, so those come from the kernel trace beside it.
///
/// # Errors
///
/// [`Error::In`], for a file that cannot be read or understood, or a `path` without samples.
pub fn load(path: impl AsRef<Path>) -> Result<Profile, Error> {
    let (path, mut stacks) = (path.as_ref(), Stacks::new());
    let added = match path.is_dir() {
        true => add_folder(path, &mut stacks),
        false => add_file(path, kind(path), &mut stacks),
    };
    added.and_then(|()| stacks.finish()).map_err(|error| error.within(path))
}

/// Reads the bytes of a CSV or JSON file, plain or gzipped.
///
/// # Errors
///
/// If they cannot be read or understood, or hold no samples.
pub fn read(input: impl Read) -> Result<Profile, Error> {
    let mut stacks = Stacks::new();
    add_bytes(input, &csv::KernelNames::default(), &mut stacks)?;
    stacks.finish()
}

fn add_bytes(input: impl Read, names: &csv::KernelNames, stacks: &mut Stacks) -> Result<(), Error> {
    let added = unpacked(input).and_then(Format::sniff).and_then(|(format, bytes)| match format {
        Format::Json => json::add(bytes, stacks),
        _ => csv::add(bytes, names, stacks),
    });
    added.map_err(Error::of_reader)
}

fn add_file(path: &Path, kind: Option<Kind>, stacks: &mut Stacks) -> Result<(), Error> {
    let names = match kind {
        Some(Kind::Viewer) => return viewer::add(path, stacks),
        Some(Kind::Csv) => csv::KernelNames::beside(path)?,
        _ => csv::KernelNames::default(),
    };
    add_bytes(File::open(path)?, &names, stacks)
}

/// A process may be there in each format. The JSON has most, and the viewer's folder, which does not
/// say whose it is, counts only if there is nothing else.
fn add_folder(folder: &Path, stacks: &mut Stacks) -> Result<(), Error> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry.map_err(io::Error::from)?.into_path();
        files.extend(kind(&path).map(|kind| (kind, path)));
    }
    files.sort_by_key(|&(kind, _)| kind);
    let (mut in_json, mut has_processes) = (HashSet::new(), false);
    for (kind, path) in files {
        let process = path.with_file_name(csv::prefix(&path));
        if if kind == Kind::Viewer { has_processes } else { in_json.contains(&process) } {
            continue;
        }
        let before = stacks.samples;
        add_file(&path, Some(kind), stacks).map_err(|error| error.within(&path))?;
        let has_samples = stacks.samples > before;
        has_processes |= has_samples && kind != Kind::Viewer;
        in_json.extend((has_samples && kind == Kind::Json).then_some(process));
    }
    Ok(())
}
