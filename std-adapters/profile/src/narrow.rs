//! A part of a profile, and a function's neighbours in it.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};

use crate::{
    Clock, Coverage, Profile,
    function_name::{is_called, without_clone},
    model::{Row, StackTotal, add_to},
};

/// What calls a function, and what it calls. A stack counts once for each name, and the function's
/// calls to itself are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Calls<'a> {
    /// The functions that were taken as one, in order of name.
    pub functions: Vec<&'a str>,
    /// Each direct caller, with the value of its calls to the function, most first.
    pub callers: Vec<(&'a str, u64)>,
    /// Each direct callee, with the value of the function's calls to it, most first.
    pub callees: Vec<(&'a str, u64)>,
    /// In the function's own code.
    pub self_value: u64,
}

impl Profile {
    /// Keeps the threads that have this name or id, or failing that, whose name contains it. Where no
    /// thread has a name, each stack's root stands for one, as it may in another tool's folded stacks.
    #[must_use]
    pub fn only_thread(self, thread: &str) -> Self {
        let id = thread.parse().ok().filter(|id| *id != 0);
        let by_root = self.threads.iter().all(|it| it.name.is_empty() && it.tid == 0);
        let candidates: Vec<_> = match by_root {
            true => self.functions.iter().map(|it| (&*it.name, 0)).collect(),
            false => self.threads.iter().map(|it| (&*it.name, it.tid)).collect(),
        };
        let candidate = |profile: &Self, row: Row| {
            let root = by_root.then(|| profile.frames(row.call).last()).flatten();
            root.map_or(row.thread, |root| root.function) as usize
        };
        let mut wanted: Vec<_> =
            candidates.iter().map(|&(name, tid)| name == thread || Some(tid) == id).collect();
        if !self.rows.iter().any(|row| wanted[candidate(&self, *row)]) {
            wanted = candidates.iter().map(|(name, _)| name.contains(thread)).collect();
        }
        self.only(|profile, row| wanted[candidate(profile, row)])
    }

    /// Keeps the stacks that hold a function of this name. Failing that, its namespace and parameters
    /// may be left out, and failing that, any part of a name will do.
    #[must_use]
    pub fn only_function(self, function: &str) -> Self {
        let wanted = self.matching(function);
        self.only(|profile, row| profile.frames(row.call).any(|it| wanted[it.function as usize]))
    }

    /// The callers and callees of what [`only_function`](Self::only_function) would look for.
    pub fn calls(&self, function: &str) -> Calls<'_> {
        let wanted = self.matching(function);
        let mut functions = HashSet::new();
        let (mut callers, mut callees) = (Neighbours::default(), Neighbours::default());
        let mut self_value = 0;
        for total in self.totals() {
            let mut inner = None;
            for function in self.frames(total.call).map(|frame| frame.function) {
                let is_wanted = wanted[function as usize];
                match inner.replace(function).map(|inner| (inner, wanted[inner as usize])) {
                    None if is_wanted => add_to(&mut self_value, total.value),
                    Some((_, true)) if !is_wanted => callers.add(self.name(function), total),
                    Some((inner, false)) if is_wanted => callees.add(self.name(inner), total),
                    _ => {}
                }
                functions.extend(is_wanted.then_some(function));
            }
        }
        let mut functions: Vec<_> = functions.into_iter().map(|id| self.name(id)).collect();
        functions.sort_unstable();
        functions.dedup();
        Calls { functions, callers: callers.sorted(), callees: callees.sorted(), self_value }
    }

    /// By function: those that the strictest test with any result finds.
    fn matching(&self, text: &str) -> Vec<bool> {
        let is_whole = |name: &str| name == text || without_clone(name) == text;
        let is_own_name = |name: &str| {
            is_called(name, text)
                || name.match_indices(text).any(|(at, _)| {
                    let (before, after) = (&name[..at], &name[at + text.len()..]);
                    (before.is_empty() || before.ends_with([':', '.', '/', ' ']))
                        && (after.is_empty()
                            || after.starts_with(['(', '['])
                            || after.starts_with(" ("))
                })
        };
        let is_part = |name: &str| name.contains(text);
        let tests: [&dyn Fn(&str) -> bool; 3] = [&is_whole, &is_own_name, &is_part];
        let mut is_used = vec![false; self.functions.len()];
        for frame in self.totals().flat_map(|total| self.frames(total.call)) {
            is_used[frame.function as usize] = true;
        }
        let functions = || self.functions.iter().zip(&is_used);
        let results = tests.map(|test| {
            functions().map(|(it, is_used)| *is_used && test(&it.name)).collect::<Vec<_>>()
        });
        let found = results.into_iter().find(|result| result.contains(&true));
        found.unwrap_or_else(|| vec![false; self.functions.len()])
    }

    pub(crate) fn only(mut self, keep: impl Fn(&Self, Row) -> bool) -> Self {
        // The kernel's account is of the whole, so only the gaps that it showed carry over.
        let gaps = self.coverage.gaps();
        self.coverage = Coverage::new(Clock::Unknown, self.coverage.hz);
        self.coverage.remarks = gaps;
        self.tidy_rows(keep);
        if let Some(timeline) = &mut self.timeline {
            let kept: HashSet<_> = self.rows.iter().copied().collect();
            timeline.samples.retain(|it| kept.contains(&Row { thread: it.thread, call: it.call }));
        }
        self
    }
}

/// Callers or callees by name: their value, and the last row that added to it.
#[derive(Default)]
struct Neighbours<'a>(HashMap<&'a str, (u64, Option<usize>)>);

impl<'a> Neighbours<'a> {
    fn add(&mut self, name: &'a str, total: StackTotal) {
        let (value, last_row) = self.0.entry(name).or_default();
        if last_row.replace(total.row) != Some(total.row) {
            add_to(value, total.value);
        }
    }

    fn sorted(self) -> Vec<(&'a str, u64)> {
        let mut values: Vec<_> = self.0.into_iter().map(|(name, it)| (name, it.0)).collect();
        values.sort_by_key(|(name, value)| (Reverse(*value), *name));
        values
    }
}
