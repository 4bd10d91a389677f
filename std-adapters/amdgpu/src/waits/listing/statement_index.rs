//! Finds statements by label and by address. Both repeat in a file that holds several objects.

use std::ops::Range;

use hashbrown::HashMap;

use super::scan::{Scan, Statement};

pub(super) struct StatementIndex<'s, 'a> {
    statements: &'s [Statement<'a>],
    /// The statements that each name labels, in order.
    labels: HashMap<&'a str, Vec<usize>>,
    /// The statements that follow a label which is not local.
    symbols: Vec<usize>,
    /// Where each run of rising addresses starts.
    sections: Vec<usize>,
}

impl<'s, 'a> StatementIndex<'s, 'a> {
    pub fn new(scan: &'s Scan<'a>) -> Self {
        let statements = &scan.statements[..];
        let mut labels = HashMap::<_, Vec<_>>::new();
        for label in &scan.labels {
            labels.entry(label.name).or_default().push(label.statement);
        }
        let symbols = scan.labels.iter().filter(|l| !l.is_local()).map(|l| l.statement).collect();
        let restarts = |&at: &usize| statements[at].extent < statements[at - 1].extent;
        let sections = (1..statements.len()).filter(restarts).collect();
        Self { statements, labels, symbols, sections }
    }

    /// The statements between the two of `starts` that surround `at`.
    fn around(&self, starts: &[usize], at: usize) -> Range<usize> {
        let (before, after) = starts.split_at(starts.partition_point(|start| *start <= at));
        before.last().copied().unwrap_or(0)..after.first().copied().unwrap_or(self.statements.len())
    }

    /// The nearest definitions of a label at or before `at`, and after it.
    fn definitions(&self, at: usize, name: &str) -> (Option<usize>, Option<usize>) {
        let all = self.labels.get(name).map_or(&[][..], Vec::as_slice);
        let (before, after) = all.split_at(all.partition_point(|statement| *statement <= at));
        (before.last().copied(), after.first().copied())
    }

    pub fn by_label(&self, at: usize, name: &str) -> Option<usize> {
        let numbered = |end| name.strip_suffix(end).filter(|n| n.parse::<u32>().is_ok());
        if let Some(number) = numbered('b') {
            return self.definitions(at, number).0;
        } else if let Some(number) = numbered('f') {
            return self.definitions(at, number).1;
        }
        let (before, after) = self.definitions(at, name);
        let own = self.around(&self.symbols, at);
        let remoteness = |to: &usize| (!own.contains(to), to.abs_diff(at));
        before.into_iter().chain(after).min_by_key(remoteness)
    }

    /// The statement `offset` bytes after the end of statement `at`.
    pub fn by_offset(&self, at: usize, offset: i64) -> Option<usize> {
        let address = self.statements[at].extent?.1.checked_add_signed(offset)?;
        let section = self.around(&self.sections, at);
        let statements = &self.statements[section.clone()];
        let found = statements.binary_search_by_key(&Some(address), |s| s.extent.map(|e| e.0));
        match found {
            Ok(index) => Some(section.start + index),
            Err(_) => (statements.last()?.extent?.1 == address).then_some(section.end),
        }
    }
}
