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
    error::Error as StdError,
    fs::File,
    io::{self, Read},
    iter,
    path::{Path, PathBuf},
};

use hashbrown::{HashMap, HashSet};
use sigring_profile::Profile;
use stacks::Stacks;
use walkdir::WalkDir;

use crate::{
    counters::{self, format::Format, lines::unpacked, source},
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
            _ => {
                let causes = iter::successors(Some(&error as &dyn StdError), |&it| it.source());
                Self::Format(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
            }
        }
    }
}

const NOT_SAMPLES: &str = "not PC samples: no header near its start has the columns \
                           Sample_Timestamp and Instruction, and it is not rocprofv3's JSON";
const NO_SAMPLES: &str = "it holds no PC samples; rocprofv3 takes them with --pc-sampling-method, \
                          and writes them with --output-format json or csv. \
                          For other profiles, name the files and not their folder";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Json,
    Csv,
    Viewer,
}

impl Kind {
    /// What the names of one process's files start with, such as `44_`, if rocprofv3 named this one.
    fn prefix(self, path: &Path) -> Option<String> {
        let name = path.file_name()?.to_string_lossy();
        let rest = if self == Self::Json { "results.json" } else { "pc_sampling" };
        Some(name.rsplit_once(rest)?.0.into())
    }
}

/// How much of a file is searched for a header.
const START_BYTES: u64 = 1 << 20;

/// A damaged file goes by what can be read of it, or else by its name, so that reading it fails.
/// `None` for a pipe, which can be read only once.
fn kind(path: &Path) -> Option<Kind> {
    if path.exists() && !path.is_file() {
        return None;
    } else if path.ends_with(CODE) && viewer::may_have_samples(path) {
        return Some(Kind::Viewer);
    }
    let mut start = Vec::new();
    let bytes = File::open(path).ok().and_then(|file| unpacked(file).ok());
    let is_intact = bytes.is_some_and(|it| it.take(START_BYTES).read_to_end(&mut start).is_ok());
    let name = path.file_name()?.to_string_lossy();
    let is_named = |ending| name.trim_end_matches(".gz").ends_with(ending);
    match Format::sniff(&start[..]) {
        Ok((Format::Json, _)) => Some(Kind::Json),
        Ok((Format::Rocpd, _)) => None,
        _ if csv::has_header(&start[..]) => Some(Kind::Csv),
        _ if is_named("pc_sampling_host_trap.csv") || is_named("pc_sampling_stochastic.csv") => {
            Some(Kind::Csv)
        }
        // Other programs use this name too.
        _ => (!is_intact && is_named("results.json")).then_some(Kind::Json),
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
/// say whose it is, counts only if there is nothing else. A copy of a file counts once.
fn add_folder(folder: &Path, stacks: &mut Stacks) -> Result<(), Error> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path() {
                Some(link) if link.is_symlink() && !link.exists() => link.into(),
                _ => return Err(io::Error::from(error).into()),
            },
        };
        files.extend(kind(&path).map(|kind| (kind, path)));
    }
    let (is_alone, mut has_samples_by_content) = (files.len() == 1, HashMap::new());
    // Adds a file unless its bytes count already, and says whether it has samples.
    let mut add = |path: &Path, kind, is_in_json| {
        let content = (!is_alone).then(|| source::checksum(path)).transpose();
        if is_in_json {
            // Damage does not matter in a file that is not needed.
            has_samples_by_content.extend(content.ok().map(|content| (content, true)));
            return Ok(true);
        }
        let content = content.map_err(|error| Error::of_reader(error).within(path))?;
        if !has_samples_by_content.contains_key(&content) {
            let before = stacks.samples;
            add_file(path, Some(kind), stacks).map_err(|error| error.within(path))?;
            has_samples_by_content.insert(content, stacks.samples > before);
        }
        Ok::<_, Error>(has_samples_by_content[&content])
    };
    let of_kind = |kind| files.iter().filter(move |it| it.0 == kind).map(|it| &*it.1);

    let (mut prefixes, mut stems) = (HashSet::new(), HashSet::new());
    for path in of_kind(Kind::Json) {
        let prefix = Kind::Json.prefix(path).map(|it| (path.parent(), it));
        if add(path, Kind::Json, prefix.as_ref().is_some_and(|it| prefixes.contains(it)))? {
            prefixes.extend(prefix);
            stems.insert(stem(path));
        }
    }
    let is_in_json = |path: &Path| {
        let prefix = Kind::Csv.prefix(path).map(|it| (path.parent(), it));
        prefix.is_some_and(|it| prefixes.contains(&it)) || stems.contains(&stem(path))
    };
    // The first of several copies stands for them all, so it is the one that most is known about.
    let mut csvs: Vec<_> = of_kind(Kind::Csv).map(|path| (path, is_in_json(path))).collect();
    csvs.sort_by_cached_key(|&(path, is_in_json)| {
        (!is_in_json, csv::KernelNames::file(path).map_or(usize::MAX, |(rank, _)| rank))
    });
    let mut has_processes = !stems.is_empty();
    for (path, is_in_json) in csvs {
        has_processes |= add(path, Kind::Csv, is_in_json)?;
    }
    for path in of_kind(Kind::Viewer).filter(|_| !has_processes) {
        add(path, Kind::Viewer, false)?;
    }
    Ok(())
}

/// What a renamed JSON file and its CSV file have in common.
fn stem(path: &Path) -> PathBuf {
    let is_packed = path.extension().is_some_and(|it| it == "gz");
    if is_packed { path.with_extension("") } else { path.into() }.with_extension("")
}
