//! What rocprofiler-compute's joined file repeats of its passes.

use hashbrown::{HashMap, HashSet};

use super::{dispatches::mix, names};
use crate::store::{CounterId, Store};

/// One counter's values in one file, in any order.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digest {
    count: u64,
    sum_of_hashes: u64,
}

/// A file's counters.
pub(super) struct Digests {
    digests: HashMap<CounterId, Digest>,
    /// The store has the file, so it is the other files that must give way.
    stored: bool,
}

impl Digests {
    pub fn new(stored: bool) -> Self {
        Self { digests: HashMap::new(), stored }
    }

    pub fn take(&mut self, values: &mut Vec<(CounterId, f64)>) {
        for (counter, value) in values.drain(..) {
            let digest = self.digests.entry(counter).or_default();
            digest.count += 1;
            digest.sum_of_hashes = digest.sum_of_hashes.wrapping_add(mix(value.to_bits()));
        }
    }
}

/// What to leave out of a file.
#[derive(Clone, Default)]
pub(super) struct Copies {
    pub counters: HashSet<CounterId>,
    /// Why, if that is all of it.
    pub whole: Option<&'static str>,
}

/// For the joined file, which is the first, and for each pass.
///
/// A counter of a pass is in the join if that has the same values, or more of them. With as many
/// other values it was measured again, and both stay. With fewer, the join has lost dispatches, and
/// the pass's values are taken in its place.
pub(super) fn copies(store: &Store, files: &[Digests]) -> Vec<Copies> {
    let Some((joined, passes)) = files.split_first() else { return Vec::new() };
    let mut renumbered: HashMap<String, Vec<CounterId>> = HashMap::new();
    for &counter in joined.digests.keys() {
        if let Some(stem) = names::without_repeat(&names::of_counter(store, counter)) {
            renumbered.entry_ref(stem).or_default().push(counter);
        }
    }
    let in_joined = |counter: CounterId, digest: Digest| {
        let repeats = renumbered.get(&*names::of_counter(store, counter)).into_iter().flatten();
        let mut columns = [counter].into_iter().chain(repeats.copied());
        let same = columns.find(|column| joined.digests.get(column) == Some(&digest));
        same.or((joined.digests.get(&counter)?.count != digest.count).then_some(counter))
    };

    let mut replaced = HashSet::new();
    for pass in passes.iter().filter(|_| !joined.stored) {
        replaced.extend(pass.digests.iter().filter_map(|(&counter, &digest)| {
            let column = in_joined(counter, digest)?;
            (pass.stored || joined.digests[&column].count < digest.count).then_some(column)
        }));
    }
    let of_passes = passes.iter().map(|pass| {
        let counters = pass.digests.iter().filter_map(|(&counter, &digest)| {
            in_joined(counter, digest).filter(|column| !replaced.contains(column)).map(|_| counter)
        });
        Copies::new(pass, counters.collect(), "its values are in the joined pmc_perf.csv")
    });
    let of_joined =
        Copies::new(joined, replaced.clone(), "its values are in the files of its passes");
    [of_joined].into_iter().chain(of_passes).collect()
}

impl Copies {
    fn new(file: &Digests, counters: HashSet<CounterId>, reason: &'static str) -> Self {
        let is_whole = !counters.is_empty() && counters.len() == file.digests.len();
        Self { counters, whole: is_whole.then_some(reason) }
    }
}
