//! Every kernel file under a folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use hashbrown::HashSet;
use serde::Serialize;

use super::{
    Check, Error, Hazard, ListingReport, Options, input, llvm::Llvm, object, parallel, trace,
};

const SOURCE_EXTENSIONS: [&str; 4] = ["s", "asm", "amdgcn", "dis"];
const OBJECT_EXTENSIONS: [&str; 2] = ["co", "hsaco"];

/// The files under a folder that may hold kernels.
#[derive(Clone, Debug)]
pub struct Batch {
    files: Vec<PathBuf>,
}

/// What became of the files of a [`Batch`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Files that were analysed.
    pub analysed: usize,
    /// Those of them in which a code object had to be left out.
    pub partly_read: usize,
    /// Files that could not be analysed.
    pub failed: usize,
    /// Files with no GPU code, or without the kernel or the target that was asked for.
    pub skipped: usize,
    /// The functions of the analysed files.
    pub functions: usize,
    /// Those of them whose answer is incomplete.
    pub incomplete: usize,
    /// Their waits.
    pub waits: usize,
    /// Missing waits that are certain.
    pub certain: usize,
    /// Waits that are missing on some path.
    pub on_some_path: usize,
    /// Barriers at which a write to LDS is pending.
    pub at_barriers: usize,
    /// The causes of those three kinds of finding.
    pub causes: usize,
    /// Further findings, which are in the baseline.
    pub suppressed: usize,
}

impl Summary {
    /// The figures of one file.
    pub fn of(report: &ListingReport) -> Self {
        let mut summary = Self::default();
        summary.add(report);
        summary
    }

    /// The figures of the findings alone.
    pub fn of_check(check: &Check) -> Self {
        let mut summary = Self::default();
        summary.add_check(check);
        summary
    }

    fn add_check(&mut self, check: &Check) {
        for missing in &check.missing {
            match missing.hazard {
                _ if missing.is_certain => self.certain += 1,
                Hazard::Barrier => self.at_barriers += 1,
                _ => self.on_some_path += 1,
            }
        }
        self.causes += check.causes().count();
        self.suppressed += check.suppressed;
    }

    fn add(&mut self, report: &ListingReport) {
        self.analysed += 1;
        self.partly_read += usize::from(report.has_left_out);
        for function in &report.functions {
            self.functions += 1;
            self.incomplete += usize::from(!function.is_complete);
            self.waits += function.waits.len();
        }
        report.check.iter().for_each(|check| self.add_check(check));
    }
}

impl Batch {
    /// Finds the sources and listings (`.s`, `.asm`, `.amdgcn`, `.dis`), the code objects and the
    /// other binaries in and below `folder`, through symbolic links too. `None` if there are none,
    /// or if the folder is a thread trace or holds one.
    ///
    /// # Errors
    ///
    /// If `folder` itself cannot be read.
    pub fn find(folder: &Path) -> Result<Option<Self>, Error> {
        if trace::is_or_holds_a_trace(folder).map_err(|error| error.within(folder))? {
            return Ok(None);
        }
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let mut seen: HashSet<_> = real(folder).ancestors().skip(1).map(Path::to_owned).collect();
        // Links come last, so that a folder is found under its own name.
        let (mut files, mut open, mut links) = (Vec::new(), vec![folder.to_owned()], Vec::new());
        while let Some(folder) = open.pop().or_else(|| links.pop()) {
            if !seen.insert(real(&folder)) {
                continue;
            }
            let entries = fs::read_dir(&folder)
                .and_then(|all| all.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
            // Reading it as a file will say what is wrong, in its turn.
            let Ok(mut entries) = entries else {
                files.push(folder);
                continue;
            };
            entries.sort();
            for path in entries {
                match path.is_dir() {
                    true if path.is_symlink() => links.push(path),
                    true => open.push(path),
                    false => files.extend(may_hold_kernels(&path).then_some(path)),
                }
            }
        }
        // A library has several names. Its own comes first.
        files.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
        seen.clear();
        files.retain(|path| seen.insert(real(path)));
        files.sort();
        Ok((!files.is_empty()).then_some(Self { files }))
    }

    /// The files, sorted.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Analyses the files on every core, and calls `each` for each in order: with `None` for one
    /// that is [skipped](Summary::skipped).
    ///
    /// # Errors
    ///
    /// The first that `each` returns. A bad file does not stop it.
    pub fn analyze<E>(
        &self,
        options: &Options,
        each: impl FnMut(&Path, Option<Result<ListingReport, Error>>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        self.analyze_filtered(options, |_, _| (), each)
    }

    /// As [`analyze`](Self::analyze), but `filter` can change each report before it is counted, as
    /// [`Baseline::suppress`](super::Baseline::suppress) does.
    ///
    /// # Errors
    ///
    /// The first that `each` returns.
    pub fn analyze_filtered<E>(
        &self,
        options: &Options,
        mut filter: impl FnMut(&Path, &mut ListingReport),
        mut each: impl FnMut(&Path, Option<Result<ListingReport, Error>>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let (llvm, mut summary) = (Llvm::default(), Summary::default());
        let analyze = |path: &PathBuf| match input::analyze_with(&llvm, path, options, |_, _| ()) {
            Err(Error::NoKernel { .. } | Error::NoSuchTarget { .. }) => None,
            Err(Error::NoCodeObject) if !is_named_as_kernel(path) => None,
            // `hipcc --save-temps` leaves the host's assembly beside the GPU's.
            Err(Error::NoCode) if has_extension(path, &SOURCE_EXTENSIONS) => None,
            result => Some(result),
        };
        parallel::in_order(&self.files, analyze, |path, mut result| {
            match &mut result {
                Some(Ok(report)) => {
                    filter(path, report);
                    summary.add(report);
                }
                Some(Err(_)) => summary.failed += 1,
                None => summary.skipped += 1,
            }
            each(path, result)
        })?;
        Ok(summary)
    }
}

/// A file that cannot be read may, and must not pass a check unseen.
fn may_hold_kernels(path: &Path) -> bool {
    match object::is_binary(path) {
        Ok(is_binary) => is_binary || is_named_as_kernel(path) && path.is_file(),
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
            is_named_as_kernel(path)
        }
        Err(_) => true,
    }
}

fn is_named_as_kernel(path: &Path) -> bool {
    has_extension(path, &SOURCE_EXTENSIONS) || has_extension(path, &OBJECT_EXTENSIONS)
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|it| known.iter().any(|known| it.eq_ignore_ascii_case(known)))
}
