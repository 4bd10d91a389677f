//! A trace's code, decoded once for all its waves.

use std::sync::Arc;

use hashbrown::HashMap;

use super::format::CodeRow;
use crate::{
    waitcnt::{Instruction, Target},
    waits::{Error, Line},
};

pub(super) struct Code {
    pub target: Target,
    /// Apart from the text, so that replaying a wave touches eight bytes per row.
    pub instructions: Vec<Instruction>,
    rows: Vec<CodeRow>,
    /// The rows whose line number is not their position. No capture seen has any.
    displaced: HashMap<u32, u32>,
    /// The rows that name a kernel.
    kernels: Vec<(u32, Arc<str>)>,
}

impl Code {
    /// Decodes the rows for `target`, or else for `alternative`.
    pub fn new(
        rows: Vec<CodeRow>,
        target: Target,
        alternative: Option<Target>,
    ) -> Result<Self, Error> {
        let decode = |target| {
            let decoded = rows.iter().map(|row| {
                Instruction::decode(&row.text, target)
                    .map_err(|error| Error::undecodable(row.line, error, target))
            });
            Ok::<_, Error>((target, decoded.collect::<Result<_, _>>()?))
        };
        let (target, instructions) = decode(target)
            .or_else(|error| alternative.and_then(|other| decode(other).ok()).ok_or(error))?;

        let (mut displaced, mut kernels) = (HashMap::new(), Vec::new());
        for (position, row) in (0..).zip(&rows) {
            let owner_is_in_place = rows.get(row.line as usize).is_some_and(|r| r.line == row.line);
            if row.line != position
                && (owner_is_in_place || displaced.insert(row.line, position).is_some())
            {
                return Err(Error::Line {
                    line: row.line,
                    reason: "two rows have this number".into(),
                });
            }
            if let Some(symbol) = row.text.strip_prefix("; ") {
                let demangled = Some(row.source.as_str()).filter(|name| !name.is_empty());
                kernels.push((position, demangled.unwrap_or(symbol).into()));
            }
        }
        Ok(Self { target, instructions, rows, displaced, kernels })
    }

    /// The position of the row that a wave calls `line`.
    pub fn row(&self, line: i64) -> Option<u32> {
        let line = u32::try_from(line).ok()?;
        let in_place = (self.displaced.is_empty() && (line as usize) < self.rows.len())
            || self.rows.get(line as usize).is_some_and(|row| row.line == line);
        if in_place { Some(line) } else { self.displaced.get(&line).copied() }
    }

    pub fn line(&self, row: u32) -> u32 {
        self.rows[row as usize].line
    }

    pub fn describe(&self, row: u32) -> Line {
        let CodeRow { text, line, source } = &self.rows[row as usize];
        let source = (!source.is_empty()).then(|| source.clone());
        Line { number: *line, instruction: text.trim().into(), source }
    }

    pub fn kernel(&self, row: u32) -> Arc<str> {
        let before = &self.kernels[..self.kernels.partition_point(|(start, _)| *start <= row)];
        before.last().map(|(_, name)| name.clone()).unwrap_or_default()
    }
}
