//! Several CSV files into a kept store, all or nothing.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::{
    Counts, Error, Inputs, device,
    inputs::{self, Input},
    joined::{self, Digests},
    lines::{self, unpacked},
    reader::read_sifted,
};
use crate::store::{Condition, CounterId, Detail, Draft, Store};

/// A file that was imported into a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Its name, without the folder.
    #[serde(rename = "imported")]
    pub name: String,
    /// Its length, unpacked.
    pub bytes: u64,
    /// The CRC-32 of those bytes.
    pub crc32: u32,
    /// What was added to its dispatch ids, to put them above those already in the store. The
    /// passes of one run share it.
    pub dispatch_offset: u64,
}

/// The files that were imported into `store`, oldest first.
pub fn sources(store: &Store) -> Vec<Source> {
    store.notes().iter().filter_map(|note| serde_json::from_str(note).ok()).collect()
}

/// What became of a file that was added to an [`Import`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was read.
    #[non_exhaustive]
    Added {
        /// What the store remembers of it.
        source: Source,
        /// What it held.
        counts: Counts,
        /// The name of an earlier file with the same bytes, whose values now count twice.
        twin: Option<String>,
        /// The name of an earlier file that may be this one's join or one of its passes.
        overlap: Option<String>,
    },
    /// It was left out, because the store has a file of the same name and bytes.
    AlreadyThere,
    /// It describes the GPU, and the store keeps that for [`Device::of`](super::Device::of).
    Device,
    /// It was left out, for this reason.
    PassedOver(String),
}

/// Files on their way into a kept store. Nothing changes at the store's path until
/// [`Import::commit`], and other writers are locked out of an existing store meanwhile.
///
/// ```no_run
/// use sigring_amdgpu::counters::{Import, Inputs};
///
/// let inputs = Inputs::find(["workloads/gemm/MI300X", "extra.csv.gz"])?;
/// let (import, outcomes) = Import::begin("run.counters")?.add_all(inputs, |_file, _bytes| ())?;
/// import.commit()?;
/// # Ok::<(), sigring_amdgpu::counters::Error>(())
/// ```
#[derive(Debug)]
pub struct Import {
    draft: Draft,
    sources: Vec<Source>,
    highest_dispatch_id: Option<u64>,
    /// The GPUs that ran what has been added.
    agents: HashSet<u64>,
    changed: bool,
}

impl Import {
    /// Starts adding to the store at `path`, or to a new one if there is none.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self, Error> {
        let draft = Draft::begin(path.as_ref())?;
        let highest_dispatch_id = draft.store.condition().highest_dispatch_id;
        let (sources, agents) = (sources(&draft.store), HashSet::new());
        Ok(Self { sources, highest_dispatch_id, draft, agents, changed: false })
    }

    /// What the store held before this import.
    pub fn condition(&self) -> &Condition {
        self.draft.store.condition()
    }

    /// Reads a CSV file or a pipe, and tells `progress` how many more bytes have been read. An
    /// error ends the import, so half a file can never be committed.
    pub fn add(
        mut self,
        csv: impl AsRef<Path>,
        mut progress: impl FnMut(u64),
    ) -> Result<(Self, Outcome), Error> {
        let input = Input { path: csv.as_ref().into(), named: true };
        let earlier = self.sources.len();
        let mut outcome = match self.held_as(&input)? {
            Some(outcome) => outcome,
            None => self.read(&input.path, &mut None, &HashSet::new(), &mut progress)?,
        };
        self.note_overlap(&mut outcome, earlier);
        Ok((self, outcome))
    }

    /// Adds files and folders, each value once, and says what became of each file. `progress` is
    /// told the file, and how many more of [`Inputs::bytes`] are done. An error ends the import.
    pub fn add_all(
        mut self,
        inputs: Inputs,
        mut progress: impl FnMut(&Path, u64),
    ) -> Result<(Self, Vec<(PathBuf, Outcome)>), Error> {
        let mut outcomes = Vec::new();
        for run in inputs.runs {
            let (copies, mut offset, earlier) = (self.copies_in(&run)?, None, self.sources.len());
            for (input, copies) in run.into_iter().zip(copies) {
                let mut progress = |bytes| progress(&input.path, bytes);
                let mut outcome = self
                    .add_pass(&input, &mut offset, copies, &mut progress)
                    .map_err(|error| error.in_file(&input.path))?;
                if input.named {
                    self.note_overlap(&mut outcome, earlier);
                }
                outcomes.push((input.path, outcome));
            }
        }
        // With its counter files unread, nothing tells which of a file's GPUs they were about.
        let is_repeat = !outcomes.is_empty()
            && !self.changed
            && device::noted(&self.draft.store).next().is_some();
        for path in inputs.devices {
            let outcome = if is_repeat {
                let why = "its counter files were imported before; name it alone to add it";
                Ok(Outcome::PassedOver(why.into()))
            } else {
                self.add_device(&path)
            };
            let outcome = outcome.map_err(|error| error.in_file(&path))?;
            outcomes.push((path, outcome));
        }
        let passed_over = inputs.passed_over.into_iter();
        outcomes.extend(passed_over.map(|(path, why)| (path, Outcome::PassedOver(why.into()))));
        Ok((self, outcomes))
    }

    /// Syncs the result to disk and makes it part of the store in one step. If no file was added,
    /// it does nothing.
    pub fn commit(self) -> Result<(), Error> {
        if self.changed {
            self.draft.commit()?;
        }
        Ok(())
    }

    /// Looks among the first `earlier` sources for an added file's join, or one of its passes.
    fn note_overlap(&self, outcome: &mut Outcome, earlier: usize) {
        if let Outcome::Added { source, overlap, .. } = outcome {
            let mut names = self.sources[..earlier].iter().map(|old| &old.name);
            *overlap = names.find(|old| inputs::may_overlap(old, &source.name)).cloned();
        }
    }

    /// Reads a run that starts with a joined file, to see what its files have in common.
    fn copies_in(&self, run: &[Input]) -> Result<Vec<joined::Copies>, Error> {
        if run.len() < 2 || !inputs::is_joined(&run[0].path) {
            return Ok(vec![joined::Copies::default(); run.len()]);
        }
        let survey = |input: &Input| {
            let mut columns = Digests::new(self.held_as(input)?.is_some());
            let mut csv = unpacked(File::open(&input.path).map_err(Error::Input)?)?;
            let name = inputs::file_name(&input.path);
            read_sifted(&self.draft.store, &mut csv, &name, 0, &mut |_, values| {
                columns.take(values)
            })?;
            Ok(columns)
        };
        let files = run
            .iter()
            .map(|input| survey(input).map_err(|error: Error| error.in_file(&input.path)));
        Ok(joined::copies(&self.draft.store, &files.collect::<Result<Vec<_>, _>>()?))
    }

    fn add_pass(
        &mut self,
        input: &Input,
        offset: &mut Option<u64>,
        copies: joined::Copies,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let outcome = match (self.held_as(input)?, copies.whole) {
            (Some(outcome), _) => outcome,
            (None, Some(reason)) => Outcome::PassedOver(reason.into()),
            (None, None) => return self.read(&input.path, offset, &copies.counters, progress),
        };
        progress(fs::metadata(&input.path).map_or(0, |file| file.len()));
        Ok(outcome)
    }

    /// `offset` is that of the file's run, once a pass of that has been read.
    fn read(
        &mut self,
        path: &Path,
        offset: &mut Option<u64>,
        copies: &HashSet<CounterId>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let dispatch_offset = match (*offset, self.highest_dispatch_id) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, Some(highest)) => highest.checked_add(1).ok_or(Error::NoDispatchIdsLeft)?,
        };
        *offset = Some(dispatch_offset);
        let (name, store) = (inputs::file_name(path), &self.draft.store);
        let (counts, (bytes, crc32)) = measure(path, progress, |csv| {
            read_sifted(store, csv, &name, dispatch_offset, &mut |dispatch, values| {
                self.agents.extend(dispatch.get(Detail::Agent));
                values.retain(|(counter, _)| !copies.contains(counter));
            })
        })?;

        let twin = self.sources.iter().find(|old| (old.bytes, old.crc32) == (bytes, crc32));
        let twin = twin.map(|old| old.name.clone());
        let source = Source { name, bytes, crc32, dispatch_offset };
        store.add_note(&serde_json::json!(source).to_string())?;
        self.sources.push(source.clone());
        self.highest_dispatch_id = self.highest_dispatch_id.max(counts.highest_dispatch_id);
        self.changed = true;
        Ok(Outcome::Added { source, counts, twin, overlap: None })
    }

    fn add_device(&mut self, path: &Path) -> Result<Outcome, Error> {
        let csv = unpacked(File::open(path).map_err(Error::Input)?)?;
        let Some(note) = device::note(csv, &self.agents)? else {
            return Ok(Outcome::PassedOver("it lists no GPU".into()));
        };
        if !self.draft.store.notes().iter().any(|old| **old == note) {
            self.draft.store.add_note(&note)?;
            self.changed = true;
        }
        Ok(Outcome::Device)
    }

    /// How the store has the file already, if it does. A file that the user named has to match in
    /// name too. It is read only if a match is possible, and a pipe cannot be read twice.
    fn held_as(&self, Input { path, named }: &Input) -> Result<Option<Outcome>, Error> {
        let (file, name) = (fs::metadata(path).map_err(Error::Input)?, inputs::file_name(path));
        let is_namesake = |old: &Source| inputs::plain_name(&old.name) == inputs::plain_name(&name);
        let candidates = self.sources.iter().filter(|old| !named || is_namesake(old));
        if !file.is_file() || candidates.clone().next().is_none() {
            return Ok(None);
        }
        let magic = File::open(path).and_then(lines::magic).map_err(Error::Input)?;
        if magic != lines::GZIP && !candidates.clone().any(|old| old.bytes == file.len()) {
            return Ok(None);
        }
        let (_, found) =
            measure(path, &mut drop, |csv| io::copy(csv, &mut io::sink()).map_err(Error::Input))?;
        let twins = candidates.filter(|old| (old.bytes, old.crc32) == found);
        Ok(twins.max_by_key(|old| is_namesake(old)).map(|old| match is_namesake(old) {
            true => Outcome::AlreadyThere,
            false => Outcome::PassedOver(format!("it has the same bytes as {}", old.name)),
        }))
    }
}

/// Lets `read` have a file's unpacked bytes, and gives their length and CRC-32 too.
fn measure<T>(
    path: &Path,
    progress: &mut dyn FnMut(u64),
    read: impl FnOnce(&mut dyn Read) -> Result<T, Error>,
) -> Result<(T, (u64, u32)), Error> {
    let (mut len, mut hasher) = (0, crc32fast::Hasher::new());
    let file = File::open(path).map_err(Error::Input)?;
    let file = Watched(file, |bytes: &[u8]| progress(bytes.len() as u64));
    let result = read(&mut Watched(unpacked(file)?, |bytes: &[u8]| {
        len += bytes.len() as u64;
        hasher.update(bytes);
    }))?;
    Ok((result, (len, hasher.finalize())))
}

/// A reader that shows its bytes to a function.
struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(&[u8])> Read for Watched<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&len| (self.1)(&out[..len]))
    }
}
