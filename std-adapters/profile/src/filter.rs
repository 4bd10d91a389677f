//! Keeping stacks and frames by pattern, with the meanings that pprof gives these words, and folding
//! inlined calls and recursion. A pattern is tried on a frame's function, source file and module.

use hashbrown::HashMap;

use crate::{
    Profile,
    interner::Interner,
    model::{Frame, Location, Row},
};

impl Profile {
    /// Keeps the stacks in which some frame matches.
    #[must_use]
    pub fn focus(self, pattern: impl Fn(&str) -> bool) -> Self {
        let matches = Matches::new(&self, pattern);
        self.only(|profile, row| matches.any_in(profile, row))
    }

    /// Drops the stacks in which some frame matches.
    #[must_use]
    pub fn ignore(self, pattern: impl Fn(&str) -> bool) -> Self {
        let matches = Matches::new(&self, pattern);
        self.only(|profile, row| !matches.any_in(profile, row))
    }

    /// Removes the frames that match, so that their callers get their value. A stack with no frame
    /// left is dropped.
    #[must_use]
    pub fn hide(self, pattern: impl Fn(&str) -> bool) -> Self {
        let matches = Matches::new(&self, pattern);
        self.edit_stacks(|stack| stack.retain(|it| !matches.frame(&it.frame)))
    }

    /// Removes the frames that do not match, as [`hide`](Self::hide) does.
    #[must_use]
    pub fn show(self, pattern: impl Fn(&str) -> bool) -> Self {
        let matches = Matches::new(&self, pattern);
        self.edit_stacks(|stack| stack.retain(|it| matches.frame(&it.frame)))
    }

    /// Starts each stack at its outermost frame that matches, and drops those in which none does.
    #[must_use]
    pub fn show_from(self, pattern: impl Fn(&str) -> bool) -> Self {
        let matches = Matches::new(&self, pattern);
        self.edit_stacks(|stack| {
            let start = stack.iter().position(|it| matches.frame(&it.frame));
            stack.drain(..start.unwrap_or(stack.len()));
        })
    }

    /// Counts inlined functions as the function that they were put into.
    #[must_use]
    pub fn fold_inlined(self) -> Self {
        self.edit_stacks(|stack| stack.dedup_by_key(|it| it.depth))
    }

    /// Where a function is on a stack twice, cuts the stack from its first frame up to its last:
    /// `main;walk;visit;walk;leaf` becomes `main;walk;leaf`.
    #[must_use]
    pub fn fold_recursion(self) -> Self {
        let mut last_index = HashMap::new();
        self.edit_stacks(|stack| {
            last_index.clear();
            last_index.extend(stack.iter().enumerate().map(|(at, it)| (it.frame.function, at)));
            let (mut kept, mut next) = (0, 0);
            while let Some(first) = stack.get(next) {
                let last = last_index[&first.frame.function];
                stack[kept] = stack[last];
                (kept, next) = (kept + 1, last + 1);
            }
            stack.truncate(kept);
        })
    }

    /// `edit` gets each stack, outermost first, and may remove frames.
    fn edit_stacks(mut self, mut edit: impl FnMut(&mut Vec<StackFrame>)) -> Self {
        let (mut calls, mut locations) = (Interner::default(), Interner::default());
        // Most locations stay whole, and are looked up once.
        let mut whole = vec![None; self.locations.len()];
        let (mut new_calls, mut stack) = (HashMap::new(), Vec::new());
        for rows in self.rows.chunk_by(|a, b| a.call == b.call) {
            stack.clear();
            for (depth, location) in self.location_ids(rows[0].call).enumerate() {
                let frames = self.locations[location as usize].frames.iter().rev();
                stack.extend(frames.map(|&frame| StackFrame { depth, location, frame }));
            }
            stack.reverse();
            edit(&mut stack);

            let mut call = None;
            for kept in stack.chunk_by(|a, b| a.depth == b.depth) {
                let id = kept[0].location as usize;
                let Location { module, address, ref frames } = self.locations[id];
                let mut intern = || {
                    let frames = kept.iter().map(|it| it.frame).collect();
                    locations.intern(Location { module, address, frames })
                };
                let is_whole = kept.len() == frames.len();
                let location =
                    if is_whole { *whole[id].get_or_insert_with(intern) } else { intern() };
                call = Some(calls.call(call, location));
            }
            new_calls.extend(call.map(|call| (rows[0].call, call)));
        }

        if self.rows.iter().any(|row| !new_calls.contains_key(&row.call)) {
            self = self.only(|_, row| new_calls.contains_key(&row.call));
        }
        self.rows.iter_mut().for_each(|row| row.call = new_calls[&row.call]);
        for sample in self.timeline.iter_mut().flat_map(|timeline| &mut timeline.samples) {
            sample.call = new_calls[&sample.call];
        }
        (self.calls, self.locations) = (calls.into_values(), locations.into_values());
        self.tidy_rows(|_, _| true);
        self
    }
}

#[derive(Clone, Copy)]
struct StackFrame {
    /// Of its location in the stack. Inlined frames share one.
    depth: usize,
    location: u32,
    frame: Frame,
}

/// What a pattern matches, by id.
struct Matches {
    /// By their names or their modules.
    functions: Vec<bool>,
    strings: Vec<bool>,
}

impl Matches {
    fn new(profile: &Profile, pattern: impl Fn(&str) -> bool) -> Self {
        let modules: Vec<_> = profile.modules.iter().map(|it| pattern(&it.path)).collect();
        let in_module = |module: Option<u32>| module.is_some_and(|id| modules[id as usize]);
        Self {
            functions: profile
                .functions
                .iter()
                .map(|it| in_module(it.module) || pattern(&it.name))
                .collect(),
            strings: profile.strings.iter().map(|it| pattern(it)).collect(),
        }
    }

    fn frame(&self, frame: &Frame) -> bool {
        self.functions[frame.function as usize]
            || frame.line.is_some_and(|(file, _)| self.strings[file as usize])
    }

    fn any_in(&self, profile: &Profile, row: Row) -> bool {
        profile.frames(row.call).any(|frame| self.frame(frame))
    }
}
