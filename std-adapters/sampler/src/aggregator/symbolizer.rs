//! The thread that names locations as they come, and completes each profile.

use std::{
    collections::BTreeSet,
    fs::File,
    io, mem,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, SyncSender},
    },
    time::{Duration, Instant},
};

use hashbrown::HashMap;
use sigring_profile::{
    Coverage, Profile,
    builder::{Builder, Name, Segment},
};
use sigring_symbols::{Symbol, Symbols};

use super::partial_profile::JIT;

/// The share of the time in a module's unnamed code from which the report says how to get names.
const WORTH_ADVICE: f64 = 0.1;
const MAX_REMARKS: usize = 20;
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);
const JIT_ADVICE: &str = "generated code has no names. Have its runtime write /tmp/perf-PID.map: node --perf-basic-prof, \
    or java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

/// Which of the two profiles under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Interval,
}

pub enum Job {
    Open { module: u32, path: Box<Path>, build_id: String, file: io::Result<File> },
    Close { module: u32 },
    Name { part: Part, location: u32, module: u32, address: u64 },
    NameGenerated { part: Part, location: u32, name: Option<Arc<str>> },
    Remark(String),
    Finish { part: Part, builder: Box<Builder>, self_nanos: Vec<u64>, coverage: Box<Coverage> },
}

#[derive(Debug)]
pub enum Delivery {
    Profile(Part, Box<Profile>),
    /// How many locations are named, of how many.
    Progress(u64, u64),
}

/// Shared with the draining thread. It orders nothing.
#[derive(Default)]
pub struct SharedProgress {
    pub locations: AtomicU64,
    /// Jobs that hold a file open, and have not been done.
    pub queued_files: AtomicUsize,
    /// Somebody is waiting for the whole profile.
    pub is_awaited: AtomicBool,
    /// Nobody wants any profile.
    pub is_abandoned: AtomicBool,
}

/// What is known of one profile's locations.
#[derive(Default)]
struct Names {
    found: Vec<(u32, Vec<Symbol>)>,
    /// Those without a name, and their module if they have one.
    missing: Vec<(u32, Option<u32>)>,
    /// A location in each segment of each module.
    segments: HashMap<(u32, Segment), u32>,
    remarks: BTreeSet<String>,
}

#[derive(Default)]
pub struct Symbolizer {
    modules: HashMap<u32, Symbols>,
    parts: [Names; 2],
    advice: HashMap<u32, String>,
    /// Why a module that is in use has no symbols.
    failures: HashMap<u32, String>,
}

impl Symbolizer {
    pub fn run(
        mut self,
        jobs: Receiver<Vec<Job>>,
        progress: &SharedProgress,
        outbox: &SyncSender<Delivery>,
    ) {
        let (mut named, mut reported) = (0, Instant::now());
        for job in jobs.into_iter().flatten().take_while(|_| !progress.is_abandoned.load(Relaxed)) {
            named += u64::from(matches!(job, Job::Name { .. }));
            if matches!(job, Job::Open { .. }) {
                progress.queued_files.fetch_sub(1, Relaxed);
            }
            // Whoever has stopped listening wants nothing.
            if let Some(delivery) = self.work(job) {
                let _ = outbox.send(delivery);
            } else if progress.is_awaited.load(Relaxed) && reported.elapsed() >= BETWEEN_REPORTS {
                let _ =
                    outbox.try_send(Delivery::Progress(named, progress.locations.load(Relaxed)));
                reported = Instant::now();
            }
        }
    }

    fn work(&mut self, job: Job) -> Option<Delivery> {
        match job {
            Job::Open { module, path, build_id, file } => self.open(module, &path, &build_id, file),
            Job::Close { module } => {
                self.note_troubles(module);
                self.modules.remove(&module);
                self.failures.remove(&module);
            }
            Job::Name { part, location, module, address } => {
                self.name(part, location, module, address);
            }
            Job::NameGenerated { part, location, name } => {
                let Names { found, missing, .. } = &mut self.parts[part as usize];
                match name.as_deref() {
                    Some(name) => {
                        found.push((location, vec![Symbol { name: name.into(), line: None }]))
                    }
                    None => missing.push((location, None)),
                }
            }
            Job::Remark(remark) => self.remark(remark),
            Job::Finish { part, builder, self_nanos, coverage } => {
                let profile = self.finish(part, *builder, &self_nanos, *coverage);
                return Some(Delivery::Profile(part, Box::new(profile)));
            }
        }
        None
    }

    fn open(&mut self, module: u32, path: &Path, build_id: &str, file: io::Result<File>) {
        let cause = match file.and_then(|file| Symbols::open(file, path)) {
            // A handler keeps only the start of a long build id.
            Ok(symbols) if symbols.build_id().starts_with(build_id) => {
                self.modules.insert(module, symbols);
                return;
            }
            Ok(_) => "it was rewritten during the run".into(),
            Err(cause) => cause.to_string(),
        };
        self.failures.insert(module, format!("{} has no names: {cause}", path.display()));
    }

    /// For the profiles that are under way, and no later ones.
    fn remark(&mut self, remark: String) {
        for names in self.parts.iter_mut().filter(|it| it.remarks.len() < MAX_REMARKS) {
            names.remarks.insert(remark.clone());
        }
    }

    fn note_troubles(&mut self, module: u32) {
        let mut remarks = Vec::from_iter(self.failures.get(&module).cloned());
        if let Some(symbols) = self.modules.get(&module) {
            self.advice.extend(symbols.advice().map(|advice| (module, advice)));
            remarks.extend(symbols.remarks());
        }
        remarks.into_iter().for_each(|remark| self.remark(remark));
    }

    fn name(&mut self, part: Part, location: u32, module: u32, address: u64) {
        let Some(symbols) = self.modules.get_mut(&module) else { return };
        let (found, names) = (symbols.find(address), &mut self.parts[part as usize]);
        if found.first().is_some_and(|symbol| symbol.name.contains("+0x")) {
            names.missing.push((location, Some(module)));
        }
        names.found.push((location, found));
        if let Some((addresses, offset)) = symbols.segment(address) {
            names.segments.insert((module, Segment::new(addresses, offset)), location);
        }
    }

    fn finish(
        &mut self,
        part: Part,
        mut builder: Builder,
        self_nanos: &[u64],
        mut coverage: Coverage,
    ) -> Profile {
        for module in Vec::from_iter(self.modules.keys().chain(self.failures.keys()).copied()) {
            self.note_troubles(module);
        }
        let Names { found, missing, segments, remarks } = mem::take(&mut self.parts[part as usize]);
        segments.into_iter().for_each(|((_, it), location)| builder.add_segment_of(location, it));
        for (location, symbols) in found {
            let names = symbols.iter().map(|symbol| Name {
                function: &symbol.name,
                line: symbol.line.as_ref().map(|(file, line)| (&**file, *line)),
            });
            builder.name_location(location, names);
        }
        coverage.remarks.extend(remarks);
        coverage.remarks.extend(self.advice_on(&missing, self_nanos));
        builder.finish(coverage)
    }

    /// How to get the names that are missed most.
    fn advice_on(&self, missing: &[(u32, Option<u32>)], self_nanos: &[u64]) -> BTreeSet<String> {
        let mut by_module = HashMap::<Option<u32>, u64>::new();
        for (location, module) in missing {
            *by_module.entry(*module).or_default() +=
                self_nanos.get(*location as usize).unwrap_or(&0);
        }
        let enough = WORTH_ADVICE * self_nanos.iter().sum::<u64>() as f64;
        let missed = by_module.into_iter().filter(|(_, nanos)| *nanos as f64 > enough);
        missed
            .filter_map(|(module, _)| match module {
                Some(module) => self.advice.get(&module).cloned(),
                None => Some(format!("{JIT} {JIT_ADVICE}")),
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use sigring_profile::Clock;

    use super::*;

    #[test]
    fn a_remark_stays_with_its_interval_and_a_module_without_names_while_it_is_open() {
        let mut symbolizer = Symbolizer::default();
        let mut remarks_after = |job, part| {
            symbolizer.work(job);
            let coverage = Coverage::new(Clock::Unknown, 0);
            symbolizer.finish(part, Builder::default(), &[], coverage).coverage().remarks.join("; ")
        };
        let (path, file) = (Path::new("m").into(), Err(io::Error::other("gone")));
        let open = Job::Open { module: 1, path, build_id: String::new(), file };
        let [a, b, c] = ["a", "b", "c"].map(|text| Job::Remark(text.into()));
        assert_eq!(remarks_after(a, Part::Interval), "a");
        assert_eq!(remarks_after(open, Part::Interval), "m has no names: gone");
        assert_eq!(remarks_after(Job::Close { module: 1 }, Part::Interval), "m has no names: gone");
        assert_eq!(remarks_after(b, Part::Interval), "b");
        assert_eq!(remarks_after(c, Part::Whole), "a; b; c; m has no names: gone");
    }
}
