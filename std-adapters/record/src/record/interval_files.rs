//! Keeping only the newest intervals of an output.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use sigring_profile::Output;

const NANOS_PER_MILLI: u32 = 1_000_000;

/// The files that [`Output::interval`] names for one output, across runs.
///
/// A name does not prove that a file is an interval: `cpu.2026.folded` may be anything. So each
/// interval is marked, by a hash of its name in the digits of its modification time below a
/// millisecond. A file that was edited or renamed since has lost the mark, and is never deleted by a
/// later run.
#[derive(Debug)]
pub struct IntervalFiles {
    output: Output,
    keep: Option<u64>,
    /// This run's, oldest first, if some will be deleted.
    kept: VecDeque<PathBuf>,
    has_saved: bool,
}

impl IntervalFiles {
    /// With `keep`, only that many of this run's stay, and none of an earlier run's.
    pub fn new(output: Output, keep: Option<u64>) -> Self {
        Self { output, keep, kept: VecDeque::new(), has_saved: false }
    }

    /// Call once an interval is saved, and not after a failure, which must cost no older one.
    ///
    /// The first call returns the other files that are named like intervals and stay, since a pattern
    /// for this run's would match them too.
    pub fn saved(&mut self, number: u64) -> Vec<PathBuf> {
        let path = self.output.interval(number).path().to_owned();
        // Without the mark, a later run leaves the file alone.
        let _ = mark(&path);
        let mut others = if self.has_saved { Vec::new() } else { self.named_alike() };
        self.has_saved = true;
        others.retain(|other| *other != path);
        if let Some(keep) = self.keep {
            others.retain(|other| !(is_marked(other) && fs::remove_file(other).is_ok()));
            self.kept.push_back(path);
            while self.kept.len() as u64 > keep {
                // Somebody may have moved it away already.
                let _ = self.kept.pop_front().map(fs::remove_file);
            }
        }
        others
    }

    fn named_alike(&self) -> Vec<PathBuf> {
        let interval_named = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let number = name.to_string_lossy().rsplit('.').find_map(|part| part.parse().ok())?;
            let path = self.output.interval(number).path().to_owned();
            (path.file_name() == Some(&name)).then_some(path)
        };
        let entries = fs::read_dir(self.output.path().with_file_name(".")).into_iter().flatten();
        let mut paths: Vec<_> = entries.flatten().filter_map(interval_named).collect();
        paths.sort();
        paths
    }
}

/// The modification time of a plain file, and the same with the mark.
fn times(path: &Path) -> Option<[SystemTime; 2]> {
    let time = fs::symlink_metadata(path).ok().filter(|it| it.is_file())?.modified().ok()?;
    let nanos = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.subsec_nanos() % NANOS_PER_MILLI;
    // It must be the same in every release, and never zero, which a coarse file system gives to all.
    let hash = path
        .file_name()?
        .as_bytes()
        .iter()
        .fold(0, |hash, byte| (hash * 257 + u32::from(*byte)) % (NANOS_PER_MILLI - 1));
    let [old, new] = [nanos, hash + 1].map(|nanos| Duration::from_nanos(nanos.into()));
    Some([time, time - old + new])
}

fn mark(path: &Path) -> io::Result<()> {
    times(path).map_or(Ok(()), |[_, marked]| File::open(path)?.set_modified(marked))
}

fn is_marked(path: &Path) -> bool {
    times(path).is_some_and(|[time, marked]| time == marked)
}
