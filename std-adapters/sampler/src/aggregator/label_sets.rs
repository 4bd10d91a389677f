//! The labels of one profile's samples. Values such as trace ids never repeat, so past a limit new
//! ones are merged, while the other keys keep theirs.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use sigring_probe::labels::MAX_WORDS;
use sigring_profile::builder::Builder;

use crate::labels::encoding;

const OTHER: &str = "[other]";
/// A set is a thread with its labels. There may be this many for each value that a key may have.
const SETS_PER_VALUE: usize = 4;

#[derive(Default)]
pub struct LabelSets {
    /// For each key.
    max_values: usize,
    values: HashMap<String, HashSet<String>>,
    /// The builder's id of each thread with each set, which is encoded.
    sets: HashMap<(u32, Vec<u64>), u32>,
    /// Samples with a merged value, by its key.
    merged: BTreeMap<String, u64>,
    past_sets: u64,
    unreadable: u64,
}

impl LabelSets {
    pub fn new(max_values: usize) -> Self {
        Self { max_values, ..Self::default() }
    }

    /// The id under which `count` samples of `thread` with these labels go into the builder.
    pub fn thread(&mut self, builder: &mut Builder, thread: u32, words: &[u64], count: u64) -> u32 {
        if words.is_empty() {
            return thread;
        }
        let Some(mut labels) = encoding::decode(words.iter().copied()) else {
            self.unreadable += count;
            return thread;
        };
        let has_room = self.sets.len() < SETS_PER_VALUE * self.max_values;
        let mut set = (thread, Vec::new());
        for (key, value) in &mut labels {
            self.admit(key, value, has_room, count);
            encoding::encode(&mut set.1, key, value);
        }
        if let Some(labelled) = self.sets.get(&set) {
            return *labelled;
        }
        if !has_room {
            self.past_sets += count;
            return builder.labelled(thread, [(OTHER, OTHER)]);
        }
        let labelled = builder.labelled(thread, labels.iter().map(|(k, v)| (&**k, &**v)));
        self.sets.insert(set, labelled);
        labelled
    }

    /// Notes a value, or replaces one for which there is no room.
    fn admit(&mut self, key: &str, value: &mut String, has_room: bool, count: u64) {
        match self.values.get(key) {
            Some(values) if values.contains(value) => {}
            Some(values) if values.len() >= self.max_values => {
                *self.merged.entry(key.into()).or_default() += count;
                *value = OTHER.into();
            }
            _ if has_room => drop(self.values.entry_ref(key).or_default().insert(value.clone())),
            _ => {}
        }
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let (values, sets, bytes) =
            (self.max_values, SETS_PER_VALUE * self.max_values, 8 * MAX_WORDS);
        let merged = self.merged.iter().map(move |(key, count)| {
            (*count, format!("came after the first {values} values of the label {key}, and got the value {OTHER}"))
        });
        let rest = [
            (
                self.past_sets,
                format!(
                    "came after the first {sets} sets of labels, and got only the label {OTHER}"
                ),
            ),
            (self.unreadable, format!("got no labels, because theirs took over {bytes} bytes")),
        ];
        let all = merged.chain(rest).filter(|(count, _)| *count > 0);
        all.map(|(count, what)| format!("{} {what}", sigring_profile::counted(count, "sample")))
    }
}

#[cfg(test)]
mod tests {
    use sigring_profile::{Clock, Coverage};

    use super::*;

    #[test]
    fn the_sum_of_intervals_keeps_the_kinds_of_wait_of_each_thread() {
        let limits = super::super::limits(true, true);
        let (mut sets, mut builder) = (LabelSets::new(limits.label_values), Builder::default());
        for (tid, kind) in (0..10_000).flat_map(|tid| ["lock", "sleep", "io"].map(|it| (tid, it))) {
            let (thread, mut words) = (builder.thread("", 1, tid, ""), Vec::new());
            encoding::encode(&mut words, "wait", kind);
            sets.thread(&mut builder, thread, &words, 1);
        }
        assert_eq!(Vec::from_iter(sets.remarks()), [""; 0]);
    }

    /// The samples of each label, and the remarks, with room for ten values of a key.
    fn count(labels_of: impl Fn(u32) -> [(String, String); 2]) -> (BTreeMap<String, u64>, String) {
        let (mut sets, mut builder) = (LabelSets::new(10), Builder::default());
        let (thread, call) = (builder.thread("", 1, 1, ""), builder.stack([]));
        for number in 0..1000 {
            let mut words = Vec::new();
            labels_of(number).iter().for_each(|(k, v)| encoding::encode(&mut words, k, v));
            let labelled = sets.thread(&mut builder, thread, &words, 1);
            builder.add(labelled, call, 1, 1);
        }
        let profile = builder.finish(Coverage::new(Clock::Unknown, 0));
        let labels = profile.labels().into_iter();
        let totals = labels.map(|it| (format!("{}={}", it.key, it.value), it.total)).collect();
        (totals, sets.remarks().collect())
    }

    #[test]
    fn unique_values_are_merged_and_the_other_keys_stay_exact() {
        let (totals, remarks) =
            count(|n| [("path".into(), (n % 2).to_string()), ("trace".into(), n.to_string())]);
        assert_eq!((totals.len(), totals["path=1"], totals["trace=[other]"]), (13, 500, 990));
        assert!(
            remarks.starts_with("990 samples came after the first 10 values of the label trace")
        );
    }

    #[test]
    fn unique_keys_are_merged_too() {
        let (totals, remarks) =
            count(|n| [("path".into(), "/".into()), (n.to_string(), String::new())]);
        assert_eq!((totals.len(), totals["[other]=[other]"]), (42, 960));
        assert!(remarks.starts_with("960 samples came after the first 40 sets"));
    }
}
