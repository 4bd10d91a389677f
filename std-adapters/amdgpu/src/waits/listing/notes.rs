//! What an analysis has to say beside its answer.

use std::{fmt::Display, ops::Range};

use hashbrown::HashSet;

#[derive(Default)]
pub(in crate::waits) struct Notes {
    /// About the whole input.
    general: Vec<String>,
    /// What is not understood, by statement. Its function's answer is incomplete.
    gaps: Vec<(usize, String)>,
    /// Whether assembling the text would close a gap or cure the error.
    pub wants_assembler: bool,
    /// Whether a disassembly has words that its disassembler did not know.
    pub wants_disassembler: bool,
    /// The name of every function, whichever were asked for.
    pub functions: Vec<String>,
}

impl Notes {
    pub fn general(&mut self, note: String) {
        self.general.push(note);
    }

    pub(super) fn gap(&mut self, statement: usize, note: impl Display) {
        self.gaps.push((statement, note.to_string()));
    }

    pub(super) fn gap_count(&self) -> usize {
        self.gaps.len()
    }

    /// Drops the gaps outside `functions`, which are in order, and says which of those have none.
    pub(super) fn keep_within(&mut self, functions: &[Range<usize>]) -> Vec<bool> {
        let mut is_complete = vec![true; functions.len()];
        self.gaps.retain(|(at, _)| {
            let index = functions.partition_point(|function| function.end <= *at);
            let is_inside = functions.get(index).is_some_and(|function| function.contains(at));
            if is_inside {
                is_complete[index] = false;
            }
            is_inside
        });
        is_complete
    }

    /// Each note once, the gaps in the order of the code and after their `location`.
    pub(super) fn take(&mut self, location: impl Fn(usize) -> String) -> Vec<String> {
        self.gaps.sort_by_key(|(at, _)| *at);
        let gaps = self.gaps.drain(..).map(|(at, note)| format!("{}: {note}", location(at)));
        let mut seen = HashSet::new();
        self.general.drain(..).chain(gaps).filter(|note| seen.insert(note.clone())).collect()
    }
}
