//! Several files into a kept store, all or nothing.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use hashbrown::{HashMap, HashSet};

use super::{
    Counts, Error, Inputs, Source,
    appender::{Appender, Contents, OnRecord, Process, Processes, Verdict},
    device,
    fingerprint::Known,
    format::Format,
    inputs::can_reread,
    joined::{self, Digests},
    lines::unpacked,
    reader,
    rocprofv3::rocpd,
    runs::{self, Input},
    source, sources,
};
use crate::store::{Condition, CounterId, Detail, Transaction};

/// The processes of one file that a store remembers, which must fit into a note.
const MAX_FINGERPRINTS: usize = 2_000;

/// What became of a file that was added to an [`Import`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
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
    transaction: Transaction,
    sources: Vec<Source>,
    /// How many of those the store had before.
    old_sources: usize,
    highest_dispatch_id: Option<u64>,
    /// The GPUs that ran what has been added.
    agents: HashSet<u64>,
    changed: bool,
}

/// What the passes of one run share.
#[derive(Default)]
struct Run {
    /// It is set when the first is read.
    dispatch_offset: Option<u64>,
    processes: Processes,
}

/// What to leave out of a file, because the store has it.
#[derive(Default)]
struct Duplicates {
    counters: HashSet<CounterId>,
    processes: HashMap<Process, Known>,
}

impl Import {
    /// Starts adding to the store at `path`, or to a new one if there is none.
    ///
    /// # Errors
    ///
    /// [`Error::Store`] if the file is no store, another writer has it, or its folder is not writable.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self, Error> {
        let transaction = Transaction::begin(path.as_ref())?;
        let highest_dispatch_id = transaction.store.condition().highest_dispatch_id;
        let (sources, agents) = (sources(&transaction.store), HashSet::new());
        let old_sources = sources.len();
        Ok(Self { sources, old_sources, highest_dispatch_id, transaction, agents, changed: false })
    }

    /// What the store held before this import.
    pub fn condition(&self) -> &Condition {
        self.transaction.store.condition()
    }

    /// Adds files and folders, each value once, and says what became of each file. `progress` is
    /// told the file, and how many more of [`Inputs::bytes`] are done.
    ///
    /// # Errors
    ///
    /// [`Error::File`] names the file at fault, and [`Error::Store`] is the store's. Either ends the
    /// import.
    pub fn add_all(
        mut self,
        inputs: Inputs,
        mut progress: impl FnMut(&Path, u64),
    ) -> Result<(Self, Vec<(PathBuf, Outcome)>), Error> {
        let mut outcomes = Vec::new();
        for passes in inputs.runs {
            let (copies, earlier) = (self.copies_in(&passes)?, self.sources.len());
            let mut run = Run::default();
            for (input, copies) in passes.into_iter().zip(copies) {
                let mut progress = |bytes| progress(&input.path, bytes);
                let mut outcome = self
                    .add_pass(&input, &mut run, copies, &mut progress)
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
            && device::noted(&self.transaction.store).next().is_some();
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
    ///
    /// # Errors
    ///
    /// [`Error::Store`], as when the disk is full. The store is then as it was.
    pub fn commit(self) -> Result<(), Error> {
        if self.changed {
            self.transaction.commit()?;
        }
        Ok(())
    }

    /// Looks among the first `earlier` sources for an added file's join, or one of its passes.
    fn note_overlap(&self, outcome: &mut Outcome, earlier: usize) {
        if let Outcome::Added { source, overlap, .. } = outcome {
            let mut names = self.sources[..earlier].iter().map(|old| &old.name);
            *overlap = names.find(|old| runs::may_overlap(old, &source.name)).cloned();
        }
    }

    /// Reads a run that starts with a joined file, to see what its files have in common.
    fn copies_in(&self, run: &[Input]) -> Result<Vec<joined::Copies>, Error> {
        if run.len() < 2 || !runs::is_joined(&run[0].path) {
            return Ok(vec![joined::Copies::default(); run.len()]);
        }
        let survey = |input: &Input| {
            let mut columns = Digests::new(self.held_as(input)?.is_some());
            self.survey(input, &mut Processes::default(), &mut |_, values| {
                columns.take(values);
                Verdict::Keep
            })?;
            Ok(columns)
        };
        let files = run
            .iter()
            .map(|input| survey(input).map_err(|error: Error| error.in_file(&input.path)));
        Ok(joined::copies(&self.transaction.store, &files.collect::<Result<Vec<_>, _>>()?))
    }

    /// Reads a file for an `on_record` that keeps no values.
    fn survey(
        &self,
        input: &Input,
        processes: &mut Processes,
        on_record: OnRecord<'_>,
    ) -> Result<Contents, Error> {
        let name = runs::file_name(&input.path);
        let mut appender = Appender::new(&self.transaction.store, &name, 0, processes, on_record);
        source::read(&input.path, &mut appender, &mut drop)?;
        Ok(appender.finish())
    }

    fn add_pass(
        &mut self,
        input: &Input,
        run: &mut Run,
        copies: joined::Copies,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let outcome = match (self.held_as(input)?, copies.whole) {
            (Some(outcome), _) => outcome,
            (None, Some(reason)) => Outcome::PassedOver(reason.into()),
            (None, None) => {
                let duplicates = Duplicates { counters: copies.counters, ..Default::default() };
                if can_reread(&input.path) {
                    self.refuse_if_grown(input)?;
                } else if self.sources.iter().any(|old| !old.processes.is_empty()) {
                    // Whether the store has a process shows only once all of it has been read.
                    let folder = tempfile::tempdir().map_err(Error::Scratch)?;
                    let saved = folder.path().join(runs::file_name(&input.path));
                    source::save(&input.path, &saved, progress)?;
                    return self.add_new(&Input::named(&saved), run, duplicates, &mut drop);
                }
                return self.add_new(input, run, duplicates, progress);
            }
        };
        progress(fs::metadata(&input.path).map_or(0, |file| file.len()));
        Ok(outcome)
    }

    /// Adds what the store does not have from files of other formats.
    fn add_new(
        &mut self,
        input: &Input,
        run: &mut Run,
        mut duplicates: Duplicates,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let Some(name) = self.find_processes(input, run, &mut duplicates.processes)? else {
            return self.read(&input.path, run, &duplicates, progress);
        };
        progress(fs::metadata(&input.path).map_or(0, |file| file.len()));
        Ok(Outcome::PassedOver(format!("its dispatches are in {name}")))
    }

    /// New rows cannot be added to the old, as they may be the rest of a record that is stored.
    fn refuse_if_grown(&self, Input { path, format, .. }: &Input) -> Result<(), Error> {
        if !matches!(format, Some(Format::CounterCsv | Format::TraceCsv)) {
            return Ok(());
        }
        let name = runs::file_name(path);
        let (old, new) = self.sources.split_at(self.old_sources);
        // Two files of one import are two runs, unless timestamps show that they are one.
        let earlier = old.iter().chain(new.iter().filter(|it| !it.processes.is_empty()));
        let alike = earlier.filter(|it| runs::plain_name(&it.name) == runs::plain_name(&name));
        let Some(shorter) = source::longest_prefix(path, alike.collect())? else { return Ok(()) };

        // A header alone is the start of any file of its kind.
        let (store, mut processes) = (&self.transaction.store, Processes::default());
        let mut has_records = false;
        let on_record: OnRecord<'_> = &mut |_, values| {
            has_records = true;
            values.clear();
            Verdict::Keep
        };
        let mut rows = unpacked(File::open(path).map_err(Error::Input)?)?.take(shorter.bytes);
        reader::read(&mut rows, &mut Appender::new(store, &name, 0, &mut processes, on_record))?;
        if has_records { Err(Error::Grown) } else { Ok(()) }
    }

    /// Finds the processes of a file that the store has from other files, and names one of those
    /// if that leaves nothing. The file is read only if a match is possible.
    fn find_processes(
        &mut self,
        input: &Input,
        run: &mut Run,
        found: &mut HashMap<Process, Known>,
    ) -> Result<Option<String>, Error> {
        let earlier = self.sources.iter();
        let earlier = earlier.flat_map(|old| old.processes.iter().map(|it| (it, &*old.name)));
        let Some(format) = input.format.filter(|_| earlier.clone().next().is_some()) else {
            return Ok(None);
        };
        let guids = if format == Format::Rocpd { rocpd::guids(&input.path)? } else { Vec::new() };
        if !earlier.clone().any(|(old, _)| old.may_be_in(format, &guids)) {
            return Ok(None);
        }
        let mut processes = HashSet::new();
        let contents = self.survey(input, &mut run.processes, &mut |dispatch, values| {
            processes.insert(dispatch.get(Detail::Process));
            values.clear();
            Verdict::Keep
        })?;
        let mut other = None;
        for (process, fingerprint) in &contents.fingerprints {
            if let Some((known, name)) = fingerprint.known(format, earlier.clone()) {
                found.insert(*process, known);
                other = Some(name.to_owned());
            }
        }
        if !processes.iter().all(|process| found.get(process) == Some(&Known::Everything)) {
            return Ok(None);
        }
        // It may still describe the GPU better.
        contents.notes.iter().try_for_each(|note| self.add_note(note))?;
        Ok(other)
    }

    fn read(
        &mut self,
        path: &Path,
        run: &mut Run,
        duplicates: &Duplicates,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Outcome, Error> {
        let dispatch_offset = match (run.dispatch_offset, self.highest_dispatch_id) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, Some(highest)) => highest.checked_add(1).ok_or(Error::NoDispatchIdsLeft)?,
        };
        run.dispatch_offset = Some(dispatch_offset);
        let (name, store) = (runs::file_name(path), &self.transaction.store);
        let on_record: OnRecord<'_> = &mut |dispatch, values| {
            self.agents.extend(dispatch.get(Detail::Agent));
            match duplicates.processes.get(&dispatch.get(Detail::Process)) {
                Some(Known::Counters) => return Verdict::DropCounters,
                Some(Known::Everything) => values.clear(),
                None => values.retain(|(counter, _)| !duplicates.counters.contains(counter)),
            }
            Verdict::Keep
        };
        let mut appender =
            Appender::new(store, &name, dispatch_offset, &mut run.processes, on_record);
        let (bytes, crc32) = source::read(path, &mut appender, progress)?;
        let Contents { format, counts, fingerprints, notes } = appender.finish();

        let mut processes: Vec<_> = fingerprints.into_values().take(MAX_FINGERPRINTS).collect();
        processes.iter_mut().for_each(|process| process.format = format.name().into());
        let twin = self.sources.iter().find(|old| (old.bytes, old.crc32) == (bytes, crc32));
        let twin = twin.map(|old| old.name.clone());
        let source = Source { name, bytes, crc32, dispatch_offset, processes };
        store.add_note(&serde_json::json!(source).to_string())?;
        notes.iter().try_for_each(|note| self.add_note(note))?;
        self.sources.push(source.clone());
        self.highest_dispatch_id = self.highest_dispatch_id.max(counts.highest_dispatch_id);
        self.changed = true;
        Ok(Outcome::Added { source, counts, twin, overlap: None })
    }

    /// Unless the store has it.
    fn add_note(&mut self, note: &str) -> Result<(), Error> {
        if !self.transaction.store.notes().iter().any(|old| **old == *note) {
            self.transaction.store.add_note(note)?;
            self.changed = true;
        }
        Ok(())
    }

    fn add_device(&mut self, path: &Path) -> Result<Outcome, Error> {
        let csv = unpacked(File::open(path).map_err(Error::Input)?)?;
        let Some(note) = device::note(csv, &self.agents)? else {
            return Ok(Outcome::PassedOver("it lists no GPU".into()));
        };
        self.add_note(&note).map(|()| Outcome::Device)
    }

    /// How the store has the file already, if it does. A file that the user named has to match in
    /// name too. It is read only if a match is possible, and a pipe cannot be read twice.
    fn held_as(&self, Input { path, named, .. }: &Input) -> Result<Option<Outcome>, Error> {
        let (file, name) = (fs::metadata(path).map_err(Error::Input)?, runs::file_name(path));
        let has_same_name = |old: &Source| runs::plain_name(&old.name) == runs::plain_name(&name);
        let candidates = self.sources.iter().filter(|old| !named || has_same_name(old));
        if !file.is_file() || candidates.clone().next().is_none() {
            return Ok(None);
        }
        if source::is_plain_file(path)? && !candidates.clone().any(|old| old.bytes == file.len()) {
            return Ok(None);
        }
        let found = source::checksum(path)?;
        let copies = candidates.filter(|old| (old.bytes, old.crc32) == found);
        Ok(copies.max_by_key(|old| has_same_name(old)).map(|old| match has_same_name(old) {
            true => Outcome::AlreadyThere,
            false => Outcome::PassedOver(format!("it has the same bytes as {}", old.name)),
        }))
    }
}
