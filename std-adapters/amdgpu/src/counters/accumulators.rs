//! Naming `SQ_ACCUM_PREV_HIRES` after the counter that it accumulates.

use super::names;
use crate::store::{self, CounterId, Store};

/// An accumulating register, and what a name ends in once it says what was accumulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Resolution {
    High = 1,
    Low = 2,
}

impl Resolution {
    /// That of a counter which is called after its register.
    pub fn of(name: &str) -> Option<Self> {
        name.get(..8).filter(|start| start.eq_ignore_ascii_case("SQ_ACCUM"))?;
        let stem = names::without_repeat(name).unwrap_or(name);
        [Self::High, Self::Low].into_iter().find(|it| stem.eq_ignore_ascii_case(it.register()))
    }

    /// The reverse of [`Self::name_for`].
    pub fn in_name(name: &str) -> Option<(&str, Self)> {
        [Self::High, Self::Low]
            .into_iter()
            .find_map(|it| Some((name.strip_suffix(it.suffix())?, it)))
    }

    pub fn register(self) -> &'static str {
        match self {
            Self::High => "SQ_ACCUM_PREV_HIRES",
            Self::Low => "SQ_ACCUM_PREV",
        }
    }

    pub fn name_for(self, counter: &str) -> String {
        format!("{counter}{}", self.suffix())
    }

    /// The first is rocprofiler-compute's own.
    fn suffix(self) -> &'static str {
        match self {
            Self::High => "_ACCUM",
            Self::Low => "_ACCUM_LOW_RES",
        }
    }
}

/// Whether a counter tells how many of something are in flight, which is what gets accumulated.
pub(super) fn is_level(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.starts_with("SQ") && name.contains("_LEVEL") && !name.contains("_ACCUM")
}

/// The index and new name of each accumulator among the `counters` of one pass or row. The hardware
/// accumulates the counter before, but some profilers sort their columns.
pub(super) fn new_names(counters: &[&str], file_name: &str) -> Vec<(usize, String)> {
    let indexed = counters.iter().enumerate();
    let raw: Vec<_> = indexed.filter_map(|(at, name)| Some((at, Resolution::of(name)?))).collect();
    let levels: Vec<_> = counters.iter().copied().filter(|name| is_level(name)).collect();
    let in_file_name = level_in(file_name).filter(|_| raw.len() == 1);
    let named = raw.iter().enumerate().filter_map(|(nth, &(at, resolution))| {
        let before = at.checked_sub(1).map(|before| counters[before]);
        let is_plain_sq = |name: &&str| name.starts_with("SQ_") && !name.contains("_ACCUM");
        let counter = in_file_name
            .filter(|name| {
                levels.is_empty() || levels.iter().any(|it| it.eq_ignore_ascii_case(name))
            })
            .or_else(|| (levels.len() == raw.len()).then(|| levels[nth]))
            .or(before.filter(|name| is_level(name)))
            .or(before.filter(|name| levels.is_empty() && is_plain_sq(name)))?;
        Some((at, resolution.name_for(counter)))
    });
    named.collect()
}

/// `SQ_LEVEL_WAVES` in `results_SQ_LEVEL_WAVES_ACCUM.csv.gz`.
fn level_in(file_name: &str) -> Option<&str> {
    let rest = &file_name[file_name.find("SQ")?..];
    let end = rest.find(|c: char| !c.is_ascii_uppercase() && c != '_').unwrap_or(rest.len());
    let name = rest[..end].trim_end_matches('_').trim_end_matches("_ACCUM");
    is_level(name).then_some(name)
}

/// Renames accumulators record by record.
pub(super) struct Renamer<'a> {
    file_name: &'a str,
    raw: hashbrown::HashSet<CounterId>,
    /// The counters of the last record that had one, as they were and as they became.
    last: Vec<(CounterId, CounterId)>,
}

impl<'a> Renamer<'a> {
    pub fn new(file_name: &'a str) -> Self {
        Self { file_name, raw: hashbrown::HashSet::new(), last: Vec::new() }
    }

    /// Registers a counter that records may have.
    pub fn note(&mut self, name: &str, id: CounterId) {
        if Resolution::of(name).is_some() {
            self.raw.insert(id);
        }
    }

    pub fn occur_in(&self, values: &[(CounterId, f64)]) -> bool {
        !self.raw.is_empty() && values.iter().any(|(counter, _)| self.raw.contains(counter))
    }

    /// Returns whether one is left without a name.
    pub fn rename(
        &mut self,
        store: &Store,
        values: &mut [(CounterId, f64)],
        mut id_of: impl FnMut(&str) -> Result<CounterId, store::Error>,
    ) -> Result<bool, store::Error> {
        if !self.occur_in(values) {
            return Ok(false);
        }
        if !values.iter().map(|value| value.0).eq(self.last.iter().map(|ids| ids.0)) {
            self.last = values.iter().map(|value| (value.0, value.0)).collect();
            // Rows in a run under one name are the instances of one counter.
            let mut runs: Vec<_> = self.last.chunk_by_mut(|a, b| a == b).collect();
            let counters: Vec<_> =
                runs.iter().map(|run| names::of_counter(store, run[0].0)).collect();
            let counters: Vec<_> = counters.iter().map(|name| &**name).collect();
            for (index, name) in new_names(&counters, self.file_name) {
                let id = id_of(&name)?;
                runs[index].iter_mut().for_each(|ids| ids.1 = id);
            }
        }
        values.iter_mut().zip(&self.last).for_each(|(value, ids)| value.0 = ids.1);
        Ok(self.occur_in(values))
    }
}
