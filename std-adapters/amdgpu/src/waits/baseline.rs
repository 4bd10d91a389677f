//! Findings that a team has accepted, so that only new ones are reported.
//!
//! Lines and addresses move with every edit, and a compiler may pick other registers. So a finding
//! is known by its kernel, its kind and the text of its two instructions or, failing that, by their
//! mnemonics. Each entry accepts one finding, so a second one that looks the same is new.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sigring_profile::replace;

use super::{Check, Error, Line, ListingReport, Missing, file, listing::lexer};

/// The key that marks a baseline, and holds the version of its format.
const MARKER: &str = "sigring_waits_baseline";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    /// Relative to the folder that was checked, with `/` between its parts.
    file: String,
    kernel: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    processor: Option<String>,
    hazard: String,
    counter: String,
    operation: String,
    #[serde(rename = "use")]
    user: String,
    certain: bool,
}

/// How closely an entry has to match a finding.
#[derive(Clone, Copy, PartialEq)]
enum MatchBy {
    Text,
    Mnemonics,
}

impl Entry {
    fn new(file: &str, missing: &Missing) -> Self {
        Self {
            file: file.into(),
            kernel: missing.kernel.to_string(),
            processor: missing.processor.map(String::from),
            hazard: missing.hazard.name().into(),
            counter: missing.counter.name().into(),
            operation: text_of(&missing.operation),
            user: text_of(&missing.user),
            certain: missing.is_certain,
        }
    }

    fn key(&self, likeness: MatchBy) -> [&str; 5] {
        let [operation, user] = [&self.operation, &self.user].map(|text| match likeness {
            MatchBy::Text => text.as_str(),
            MatchBy::Mnemonics => mnemonic(text),
        });
        [&self.kernel, &self.hazard, &self.counter, operation, user]
    }

    /// A warning that has become certain is new. A text names no processor.
    fn covers(&self, found: &Self) -> bool {
        let processors = self.processor.as_ref().zip(found.processor.as_ref());
        (self.certain || !found.certain) && processors.is_none_or(|(ours, theirs)| ours == theirs)
    }
}

fn text_of(line: &Line) -> String {
    let words = line.instruction.replace(',', ", ").to_ascii_lowercase();
    Vec::from_iter(words.split_ascii_whitespace()).join(" ")
}

/// An assembler picks the encoding by the operands.
fn mnemonic(text: &str) -> &str {
    lexer::name(text).0.trim_end_matches("_e32").trim_end_matches("_e64")
}

/// The accepted findings of a file, a folder or a thread trace.
///
/// ```no_run
/// use std::path::Path;
///
/// use sigring_amdgpu::waits::{self, Baseline, Options};
///
/// let (path, mut options) = (Path::new("gemm.s"), Options::default());
/// options.check = true;
/// let mut report = waits::analyze_file(path, &options, |_, _| ())?;
/// Baseline::read(Path::new("waits.baseline"), path)?.suppress(path, &mut report);
/// assert!(report.check.unwrap().missing.is_empty());
/// # Ok::<(), waits::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Baseline {
    root: PathBuf,
    /// By the file that they are reserved for. Those of a file that is not below the root, as after
    /// a renaming, are under `None` and can match in any file.
    entries: HashMap<Option<String>, Vec<Entry>>,
}

impl Baseline {
    /// An empty baseline for `root`, the file or folder that is checked.
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), entries: HashMap::new() }
    }

    /// Reads what [`write`](Self::write) saved, for a check of `root`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is no baseline, or is of a newer format.
    pub fn read(path: &Path, root: &Path) -> Result<Self, Error> {
        let text = file::read_text(path).map_err(|error| error.within(path))?;
        Self::parse(&text, root).map_err(|error| error.within(path))
    }

    /// As [`read`](Self::read), from the file's text.
    fn parse(text: &str, root: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Document<F> {
            sigring_waits_baseline: u32,
            findings: F,
        }
        let invalid =
            |error| Error::Format(format!("not a baseline as --write-baseline saves it: {error}"));
        let text = text.trim_start_matches('\u{feff}');
        let head: Document<Option<serde::de::IgnoredAny>> =
            serde_json::from_str(text).map_err(invalid)?;
        if head.sigring_waits_baseline != VERSION {
            let version = head.sigring_waits_baseline;
            let reason = format!("a baseline of format {version}; this sigring reads {VERSION}");
            return Err(Error::Format(reason));
        }
        let document: Document<Vec<Entry>> = serde_json::from_str(text).map_err(invalid)?;
        let (mut baseline, mut exists) = (Self::new(root), HashMap::<String, bool>::new());
        for entry in document.findings {
            let is_there = || root.join(&entry.file).is_file();
            let owner = exists.entry_ref(&entry.file).or_insert_with(is_there);
            baseline.entries.entry(owner.then(|| entry.file.clone())).or_default().push(entry);
        }
        Ok(baseline)
    }

    /// Saves it as JSON, sorted and with a finding on each line, so that a change reads well.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or holds something other than a baseline.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let has_content = fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0);
        let is_baseline = |text: String| text.contains(MARKER) || text.trim().is_empty();
        if has_content && !file::read_text(path).is_ok_and(is_baseline) {
            let reason = "is not a baseline, so it is not overwritten";
            return Err(Error::Format(reason.into()).within(path));
        }
        let mut entries = Vec::from_iter(self.entries.values().flatten());
        entries.sort();
        replace::write(path, &|out| {
            let lines = entries.iter().map(serde_json::to_string);
            let lines = lines.collect::<Result<Vec<_>, _>>()?.join(",\n");
            writeln!(out, "{{\"{MARKER}\":{VERSION},\"findings\":[\n{lines}\n]}}")
        })
        .map_err(|error| Error::from(error).within(path))
    }

    /// How many findings it holds that [`suppress`](Self::suppress) has not met.
    pub fn len(&self) -> usize {
        self.entries.values().map(Vec::len).sum()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Accepts the findings of the file at `path`.
    pub fn add(&mut self, path: &Path, check: &Check) {
        let file = self.name_of(path);
        let entries = Vec::from_iter(check.missing.iter().map(|it| Entry::new(&file, it)));
        self.entries.entry(Some(file)).or_default().extend(entries);
    }

    /// Takes the accepted findings out of the report of the file at `path`, and uses up their
    /// entries. [`Check::suppressed`] counts them.
    pub fn suppress(&mut self, path: &Path, report: &mut ListingReport) {
        let Some(mut check) = report.check.take() else { return };
        let mut awaited = HashSet::new();
        for function in report.functions.iter().filter(|_| !check.missing.is_empty()) {
            let operations = function.waits.iter().flat_map(|wait| &wait.waits_for);
            let indices: HashSet<_> = operations.map(|it| it.operation as usize).collect();
            let lines = indices.into_iter().filter_map(|index| report.operations.get(index));
            awaited.extend(lines.map(|line| (function.name.as_str(), text_of(line))));
        }
        self.remove_known(path, &mut check, awaited);
        report.check = Some(check);
    }

    /// As [`suppress`](Self::suppress), for the findings of a thread trace.
    pub fn suppress_in_trace(&mut self, path: &Path, check: &mut Check) {
        self.remove_known(path, check, HashSet::new());
    }

    /// `awaited` has the operations that some wait retires, with their kernels.
    fn remove_known(&mut self, path: &Path, check: &mut Check, awaited: HashSet<(&str, String)>) {
        let file = self.name_of(path);
        let found = Vec::from_iter(check.missing.iter().map(|it| Entry::new(&file, it)));
        // An operation that is still there and has no finding was fixed, not given new registers.
        let mut fixed = HashSet::<_>::from_iter(awaited.iter().map(|(it, text)| (*it, &**text)));
        found.iter().for_each(|it| _ = fixed.remove(&(&*it.kernel, &*it.operation)));
        let mut is_new = vec![true; found.len()];
        for likeness in [MatchBy::Text, MatchBy::Mnemonics] {
            for owner in [Some(file.clone()), None] {
                let Some(entries) = self.entries.get_mut(&owner) else { continue };
                let may_match = |entry: &Entry| {
                    likeness == MatchBy::Text
                        || !fixed.contains(&(&*entry.kernel, &*entry.operation))
                };
                pair_off(entries, may_match, &found, &mut is_new, likeness);
            }
        }
        let mut is_new = is_new.into_iter();
        check.missing.retain(|_| is_new.next() == Some(true));
        check.suppressed += found.len() - check.missing.len();
        check.rank();
    }

    fn name_of(&self, path: &Path) -> String {
        let inside = path.strip_prefix(&self.root).ok().filter(|it| !it.as_os_str().is_empty());
        let relative = inside.or(path.file_name().map(Path::new)).unwrap_or(path);
        Vec::from_iter(relative.iter().map(|part| part.to_string_lossy())).join("/")
    }
}

/// Uses up an entry for each new finding that has one, the certain findings first.
fn pair_off(
    entries: &mut Vec<Entry>,
    may_match: impl Fn(&Entry) -> bool,
    found: &[Entry],
    is_new: &mut [bool],
    likeness: MatchBy,
) {
    if !is_new.contains(&true) {
        return;
    }
    // Entries that differ in nothing that `covers` reads are one list, so a search is short.
    let mut candidates = HashMap::<_, Vec<Vec<usize>>>::new();
    for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| may_match(entry)) {
        let lists = candidates.entry(entry.key(likeness)).or_default();
        let is_alike = |list: &&mut Vec<usize>| {
            let first = &entries[list[0]];
            (first.certain, &first.processor) == (entry.certain, &entry.processor)
        };
        match lists.iter_mut().find(is_alike) {
            Some(list) => list.push(at),
            None => lists.push(vec![at]),
        }
    }
    let mut is_used = vec![false; entries.len()];
    for certain in [true, false] {
        for (finding, is_new) in found.iter().zip(&mut *is_new) {
            let lists = candidates.get_mut(&finding.key(likeness));
            let lists =
                lists.filter(|_| *is_new && finding.certain == certain).into_iter().flatten();
            let fitting =
                lists.filter(|it| it.last().is_some_and(|at| entries[*at].covers(finding)));
            if let Some(at) = fitting.min_by_key(|it| entries[it[0]].certain).and_then(Vec::pop) {
                (is_used[at], *is_new) = (true, false);
            }
        }
    }
    drop(candidates);
    let mut is_used = is_used.into_iter();
    entries.retain(|_| is_used.next() == Some(false));
}
