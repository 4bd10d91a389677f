//! A part of a profile, and a function's neighbours in it.

use std::{cmp::Reverse, time::Duration};

use hashbrown::{HashMap, HashSet};

use super::{
    Clock, Coverage, Profile, StackTotal,
    function_name::{is_called, without_clone},
};

/// What calls a function, and what it calls. A stack counts once for each name, and the function's
/// calls to itself are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Calls<'a> {
    /// The functions that were taken as one, in order of name.
    pub functions: Vec<&'a str>,
    /// Each direct caller, with the time of its calls to the function, most first.
    pub callers: Vec<(&'a str, Duration)>,
    /// Each direct callee, with the time of the function's calls to it, most first.
    pub callees: Vec<(&'a str, Duration)>,
    /// In the function's own code.
    pub self_time: Duration,
}

impl Profile {
    /// Keeps the threads that have this name or id, or failing that, whose name contains it.
    #[must_use]
    pub fn only_thread(self, thread: &str) -> Self {
        let id = thread.parse().ok().filter(|id| *id != 0);
        let mut wanted: Vec<_> =
            self.threads.iter().map(|it| it.name == thread || Some(it.tid) == id).collect();
        if !wanted.contains(&true) {
            wanted = self.threads.iter().map(|it| it.name.contains(thread)).collect();
        }
        self.only(|_, total| wanted[total.thread as usize])
    }

    /// Keeps the stacks that hold a function of this name. Failing that, its namespace and parameters
    /// may be left out, and failing that, any part of a name will do.
    #[must_use]
    pub fn only_function(self, function: &str) -> Self {
        let wanted = self.matching(function);
        self.only(|profile, total| profile.frames(total).any(|it| wanted[it.function as usize]))
    }

    /// The callers and callees of what [`only_function`](Self::only_function) would look for.
    pub fn calls(&self, function: &str) -> Calls<'_> {
        let wanted = self.matching(function);
        let mut functions = HashSet::new();
        // For callers and for callees: the time, and the last stack that added to it.
        let mut neighbours: [HashMap<&str, (Duration, usize)>; 2] = Default::default();
        let mut self_time = Duration::ZERO;
        for (stack, total) in self.totals.iter().enumerate() {
            let mut add = |side: usize, function| {
                let entry = neighbours[side]
                    .entry(self.name(function))
                    .or_insert((Duration::ZERO, usize::MAX));
                if entry.1 != stack {
                    *entry = (entry.0 + total.time(), stack);
                }
            };
            let mut inner = None;
            for function in self.frames(total).map(|frame| frame.function) {
                let is_wanted = wanted[function as usize];
                match inner.replace(function).map(|inner| (inner, wanted[inner as usize])) {
                    None if is_wanted => self_time += total.time(),
                    Some((_, true)) if !is_wanted => add(0, function),
                    Some((inner, false)) if is_wanted => add(1, inner),
                    _ => {}
                }
                functions.extend(is_wanted.then_some(function));
            }
        }
        let [callers, callees] = neighbours.map(|times| {
            let mut times: Vec<_> =
                times.into_iter().map(|(name, (time, _))| (name, time)).collect();
            times.sort_by_key(|(name, time)| (Reverse(*time), *name));
            times
        });
        let mut functions: Vec<_> = functions.into_iter().map(|id| self.name(id)).collect();
        functions.sort_unstable();
        functions.dedup();
        Calls { functions, callers, callees, self_time }
    }

    /// By function: those that the strictest test with any result finds.
    fn matching(&self, text: &str) -> Vec<bool> {
        let is_whole = |name: &str| name == text || without_clone(name) == text;
        let is_own_name = |name: &str| {
            is_called(name, text)
                || name.match_indices(text).any(|(at, _)| {
                    let (before, after) = (&name[..at], &name[at + text.len()..]);
                    (before.is_empty() || before.ends_with([':', '.', '/', ' ']))
                        && (after.is_empty() || after.starts_with(['(', '[']))
                })
        };
        let is_part = |name: &str| name.contains(text);
        let tests: [&dyn Fn(&str) -> bool; 3] = [&is_whole, &is_own_name, &is_part];
        let results =
            tests.map(|test| self.functions.iter().map(|it| test(&it.name)).collect::<Vec<_>>());
        let found = results.into_iter().find(|result| result.contains(&true));
        found.unwrap_or_else(|| vec![false; self.functions.len()])
    }

    fn only(mut self, keep: impl Fn(&Self, &StackTotal) -> bool) -> Self {
        let mut totals = std::mem::take(&mut self.totals);
        totals.retain(|total| keep(&self, total));
        if let Some(timeline) = &mut self.timeline {
            let kept: HashSet<_> = totals.iter().map(|total| (total.thread, total.call)).collect();
            timeline.samples.retain(|sample| kept.contains(&(sample.thread, sample.call)));
        }
        // The kernel's account is of the whole, so only the gaps that it showed carry over.
        let mut coverage = Coverage::new(Clock::Unknown, self.coverage.hz);
        coverage.remarks = self.coverage.gaps();
        super::builder::count(&totals, &mut coverage);
        Self { totals, coverage, ..self }
    }
}
