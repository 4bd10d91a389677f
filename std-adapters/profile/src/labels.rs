//! Labels: keys and values that a program attaches to its samples, such as an endpoint or a trace id.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::{
    Profile,
    model::{Call, Frame, Function, Location, Thread, add_to},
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

    /// Replaces each stack by one frame, named after the value of its label `key`, or `[none]`.
    /// Tables of functions, and differences, are then by that label. The timeline is dropped.
    #[must_use]
    pub fn by_label(mut self, key: &str) -> Self {
        let value = |thread| self.labels_of(thread).find(|it| it.0 == key).map(|it| it.1);
        let (mut names, mut ids) = (Vec::new(), HashMap::new());
        let id = |thread| {
            *ids.entry(value(thread).unwrap_or("[none]")).or_insert_with_key(|&name| {
                names.push(name.to_owned());
                names.len() as u32 - 1
            })
        };
        let by_thread: Vec<u32> = self.threads.iter().map(id).collect();
        drop(ids);

        // Each name has one function, one location and one call, all with its id.
        let ids = 0..names.len() as u32;
        let frames = |function| vec![Frame { function, line: None, is_inlined: false }];
        self.functions = names.into_iter().map(|name| Function { name, module: None }).collect();
        self.locations = ids
            .clone()
            .map(|id| Location { module: None, address: 0, frames: frames(id) })
            .collect();
        self.calls = ids.map(|id| Call::new(None, id)).collect();
        self.rows.iter_mut().for_each(|row| row.call = by_thread[row.thread as usize]);
        self.timeline = None;
        self.tidy_rows(|_, _| true);
        self
    }

    pub(crate) fn labels_of(&self, thread: &Thread) -> impl Iterator<Item = (&str, &str)> {
        thread.labels.iter().map(|label| (self.string(label.key), self.string(label.value)))
    }
}
