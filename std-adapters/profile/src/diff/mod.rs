//! What changed between two profiles.

mod flame_graph;
mod noise;
mod stable;

use std::{cmp::Reverse, io, time::Duration};

use hashbrown::HashMap;

use super::{Format, Output, OutputError, Profile, interner::Interner};
use noise::{Measure, Test};
use stable::stable_name;

/// A function's self time in two profiles.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionChange {
    /// Its name, without what differs between builds and runs: hashes and load addresses.
    pub name: String,
    /// In the old profile.
    pub old: Duration,
    /// In the new one.
    pub new: Duration,
    /// Whether the change is larger than sampling noise, also if the whole of one run was up to a
    /// quarter slower. Other noise between runs cannot be seen in two profiles.
    pub significant: bool,
}

/// Two profiles, compared by function name.
#[derive(Debug)]
pub struct Diff<'a> {
    profiles: [&'a Profile; 2],
    wholes: [Measure; 2],
    test: Test,
    functions: Vec<FunctionChange>,
}

impl<'a> Diff<'a> {
    /// Times are compared as they are, so both runs should have done the same work.
    pub fn new(old: &'a Profile, new: &'a Profile) -> Self {
        let mut names = Interner::default();
        let mut wholes = [Measure::default(); 2];
        let mut measures = HashMap::<u32, [Measure; 2]>::new();
        for (side, profile) in [old, new].into_iter().enumerate() {
            let mut ids = vec![None; profile.functions.len()];
            for total in &profile.totals {
                let Some(frame) = profile.frames(total).next() else { continue };
                let name = *ids[frame.function as usize]
                    .get_or_insert_with(|| names.intern(stable_name(profile.name(frame.function))));
                measures.entry(name).or_default()[side].add(total);
                wholes[side].add(total);
            }
        }
        let test =
            Test::new(wholes, measures.len(), old.has_estimated_counts || new.has_estimated_counts);
        let mut functions: Vec<_> = (measures.into_iter())
            .map(|(name, measures)| FunctionChange {
                name: std::mem::take(&mut names.values[name as usize]),
                old: Duration::from_nanos(measures[0].nanos),
                new: Duration::from_nanos(measures[1].nanos),
                significant: test.is_significant(measures),
            })
            .collect();
        functions.sort_by(|a, b| {
            let size = |it: &FunctionChange| Reverse((it.old.abs_diff(it.new), it.new));
            (size(a), &a.name).cmp(&(size(b), &b.name))
        });
        Self { profiles: [old, new], wholes, test, functions }
    }

    /// Every function with self time in either profile, largest change first.
    pub fn functions(&self) -> &[FunctionChange] {
        &self.functions
    }

    /// A sentence for each thing that weakens the comparison. The wording may change.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for ((profile, whole), side) in self.profiles.iter().zip(self.wholes).zip(["old", "new"]) {
            if whole.nanos > 0 && profile.has_estimated_counts {
                warnings.push(format!(
                    "the {side} profile does not count its samples, so one is taken to be {:.3} ms. pprof files count them",
                    whole.period() / 1e6
                ));
            }
            warnings.extend(profile.coverage.gaps());
        }
        warnings
    }

    /// Writes a differential flame graph in SVG: red is slower and blue is faster.
    pub fn write_flame_graph(&self, out: impl io::Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        flame_graph::write(self, &mut out)?;
        io::Write::flush(&mut out)
    }

    /// Saves that graph as [`Output::save`] does. No other format holds a difference.
    pub fn save(&self, output: &Output) -> Result<(), OutputError> {
        output.save_with(|out| match output.format() {
            Format::FlameGraph => self.write_flame_graph(out),
            _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "only .svg holds a difference")),
        })
    }
}
