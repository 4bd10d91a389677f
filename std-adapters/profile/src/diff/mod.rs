//! What changed between two profiles.

#[cfg(feature = "flame-graph")]
mod flame_graph;
mod noise;
mod stable;

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use crate::{Profile, Unit, ValueType, interner::Interner};
use noise::{Counts, Measure, Test};
use stable::stable_name;

/// A function's self value in two profiles.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionChange {
    /// Its name, without what differs between builds and runs: hashes and load addresses.
    pub name: String,
    /// In the old profile.
    pub old_value: u64,
    /// In the new one.
    pub new_value: u64,
    /// `old_value` as a duration, or zero if it is no time.
    pub old: Duration,
    /// `new_value` as a duration, or zero if it is no time.
    pub new: Duration,
    /// Whether the change is larger than sampling noise, also if the whole of one run was up to a
    /// quarter slower. Other noise between runs cannot be seen in two profiles.
    pub significant: bool,
}

/// Two profiles, compared by function name.
#[derive(Debug)]
pub struct Diff<'a> {
    profiles: [&'a Profile; 2],
    value_type: &'a ValueType,
    wholes: [Measure; 2],
    test: Test,
    functions: Vec<FunctionChange>,
}

impl<'a> Diff<'a> {
    /// Compares the selected values as they are, so both runs should have done the same work.
    /// Profiles that select different types have no functions to compare, and a
    /// [`mismatch`](Self::mismatch).
    pub fn new(old: &'a Profile, new: &'a Profile) -> Self {
        let profiles = [old, new];
        let mut names = Interner::default();
        let mut wholes = [Measure::default(); 2];
        let mut measures = HashMap::<u32, [Measure; 2]>::new();
        let shared_type = shared_type(profiles);
        for (side, profile) in profiles.into_iter().enumerate().filter(|_| shared_type.is_some()) {
            let (mut ids, counts) = (vec![None; profile.functions.len()], Counts::of(profile));
            for total in profile.totals() {
                let Some(frame) = profile.frames(total.call).next() else { continue };
                let name = *ids[frame.function as usize]
                    .get_or_insert_with(|| names.intern(stable_name(profile.name(frame.function))));
                measures.entry(name).or_default()[side].add(total.value, counts.get(&total));
                wholes[side].add(total.value, counts.get(&total));
            }
        }
        let value_type = shared_type.unwrap_or(new.value_type());
        let has_estimated_counts = old.has_estimated_counts || new.has_estimated_counts;
        let test = Test::new(wholes, measures.len(), value_type, has_estimated_counts);
        let mut functions: Vec<_> = (measures.into_iter())
            .map(|(name, measures @ [old, new])| FunctionChange {
                name: std::mem::take(&mut names.values[name as usize]),
                old_value: old.value,
                new_value: new.value,
                old: value_type.time(old.value),
                new: value_type.time(new.value),
                significant: test.is_significant(measures),
            })
            .collect();
        let size =
            |it: &FunctionChange| Reverse((it.old_value.abs_diff(it.new_value), it.new_value));
        functions.sort_by(|a, b| (size(a), &a.name).cmp(&(size(b), &b.name)));
        Self { profiles, value_type, wholes, test, functions }
    }

    /// What is compared.
    pub fn value_type(&self) -> &'a ValueType {
        self.value_type
    }

    /// Why the profiles cannot be compared, if they cannot.
    pub fn mismatch(&self) -> Option<String> {
        let [old, new] = self.profiles.map(Profile::value_type);
        let is_unknown = old.unit == Unit::Unknown || new.unit == Unit::Unknown;
        let advice = if is_unknown { "; give the unit with `--unit`" } else { "" };
        let reason = || format!("the old profile holds {old}, and the new one {new}{advice}");
        shared_type(self.profiles).is_none().then(reason)
    }

    /// Every function with a self value in either profile, largest change first.
    pub fn functions(&self) -> &[FunctionChange] {
        &self.functions
    }

    /// A sentence for each thing that weakens the comparison. The wording may change.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.mismatch());
        for ((profile, whole), side) in self.profiles.iter().zip(self.wholes).zip(["old", "new"]) {
            let is_estimate = profile.has_estimated_counts
                || matches!(Counts::of(profile), Counts::PerEstimate(_));
            if whole.value > 0 && is_estimate {
                let sample = match &self.value_type.unit {
                    Unit::Nanoseconds => format!("{:.3} ms", whole.period() / 1e6),
                    unit => unit.display(whole.period().round() as u64),
                };
                warnings.push(format!(
                    "the {side} profile does not count its samples, so one is taken to be {sample}"
                ));
            }
            warnings.extend(profile.coverage.gaps());
        }
        warnings
    }
}

/// An empty profile can be compared with any.
fn shared_type([old, new]: [&Profile; 2]) -> Option<&ValueType> {
    if new.is_empty() {
        return Some(old.value_type());
    }
    (old.is_empty() || old.value_type() == new.value_type()).then(|| new.value_type())
}
