//! Labels: keys and values that a program attaches to its samples, such as an endpoint or a trace id.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::{
    Profile,
    model::{Thread, add_to},
};

/// The part of a profile that has one label.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LabelTotal<'a> {
    /// The label's key.
    pub key: &'a str,
    /// The label's value.
    pub value: &'a str,
    /// Whether pprof holds that value as a number, as it does the size of an allocation.
    pub is_number: bool,
    /// The sum of the profile's selected value.
    pub total: u64,
}

impl Profile {
    /// Every label, by key and then largest first.
    pub fn labels(&self) -> Vec<LabelTotal<'_>> {
        let mut totals = HashMap::new();
        for (thread, value) in self.thread_totals() {
            thread.labels.iter().for_each(|label| add_to(totals.entry(label).or_default(), value));
        }
        let mut labels: Vec<_> = (totals.into_iter())
            .map(|(label, total)| LabelTotal {
                key: self.string(label.key),
                value: self.string(label.value),
                is_number: label.unit.is_some(),
                total,
            })
            .collect();
        labels.sort_by_key(|it| (it.key, Reverse(it.total), it.value));
        labels
    }

    /// Keeps the samples that have the label `key`, with a value that `is_wanted` accepts.
    #[must_use]
    pub fn only_label(self, key: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let has_label = |thread| self.labels_of(thread).any(|it| it.0 == key && is_wanted(it.1));
        let wanted: Vec<_> = self.threads.iter().map(has_label).collect();
        self.only(|_, row| wanted[row.thread as usize])
    }

    pub(crate) fn labels_of(&self, thread: &Thread) -> impl Iterator<Item = (&str, &str)> {
        thread.labels.iter().map(|label| (self.string(label.key), self.string(label.value)))
    }
}
