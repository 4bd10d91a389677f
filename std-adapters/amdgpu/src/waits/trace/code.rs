//! A trace's code, decoded once for all its waves.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::{
    viewer::CodeRow,
    waitcnt::{Instruction, Target},
    waits::{Error, Line, error::undecodable},
};

/// What an instruction does with the cycles that it stalls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stall {
    Wait,
    Barrier,
    /// `s_endpgm`, which takes as long as the wave's last stores do.
    End,
    Other,
}

pub(super) struct Code {
    pub target: Target,
    /// Whether it has the layout from before rocprofv3, where waves record no stalls.
    pub is_old: bool,
    /// Apart from the text, so that replaying a wave touches eight bytes per row.
    pub instructions: Vec<Instruction>,
    pub stalls: Vec<Stall>,
    pub rows: Vec<CodeRow>,
    lines: Vec<u32>,
    /// The rows whose line number is not their position. No capture seen has any.
    displaced: HashMap<u32, u32>,
    /// The rows that name a kernel.
    kernels: Vec<(u32, Arc<str>)>,
}

impl Code {
    /// Decodes the rows for `target`, or else for the first of `alternatives` that fits.
    pub fn new(
        mut rows: Vec<CodeRow>,
        is_old: bool,
        target: Target,
        alternatives: &[Target],
    ) -> Result<Self, Error> {
        let number = |(position, row): (u32, &mut CodeRow)| {
            if is_old {
                (row.line, row.address) = (Some(position), None);
            }
            row.line.ok_or_else(|| {
                Error::Format(format!("malformed: row {position} has no line number"))
            })
        };
        let lines: Vec<_> = (0..).zip(&mut rows).map(number).collect::<Result<_, _>>()?;
        let decode = |target| {
            let decoded = rows.iter().zip(&lines).map(|(row, &line)| {
                Instruction::decode(&row.text, target)
                    .map_err(|error| Error::Line { line, reason: undecodable(error, target) })
            });
            Ok::<(_, Vec<_>), Error>((target, decoded.collect::<Result<_, _>>()?))
        };
        let (target, instructions) = decode(target).or_else(|error| {
            alternatives.iter().find_map(|other| decode(*other).ok()).ok_or(error)
        })?;
        let stall = |(row, instruction): (&CodeRow, &Instruction)| match row.text.trim_start() {
            _ if instruction.is_wait() => Stall::Wait,
            text if text.starts_with("s_barrier") => Stall::Barrier,
            text if text.starts_with("s_endpgm") => Stall::End,
            _ => Stall::Other,
        };
        let stalls = rows.iter().zip(&instructions).map(stall).collect();

        let (mut displaced, mut kernels) = (HashMap::new(), Vec::new());
        for ((position, row), &line) in (0..).zip(&rows).zip(&lines) {
            let owner_is_in_place = lines.get(line as usize) == Some(&line);
            if line != position && (owner_is_in_place || displaced.insert(line, position).is_some())
            {
                return Err(Error::Line { line, reason: "two rows have this number".into() });
            }
            kernels.extend(row.kernel().map(|name| (position, name.into())));
        }
        Ok(Self { target, is_old, instructions, stalls, rows, lines, displaced, kernels })
    }

    /// The position of the row that a wave calls `line`.
    pub fn row(&self, line: i64) -> Option<u32> {
        let line = u32::try_from(line).ok()?;
        let in_place = self.lines.get(line as usize) == Some(&line);
        if in_place { Some(line) } else { self.displaced.get(&line).copied() }
    }

    pub fn line(&self, row: u32) -> u32 {
        self.lines[row as usize]
    }

    pub fn describe(&self, row: u32) -> Line {
        let CodeRow { text, source, .. } = &self.rows[row as usize];
        Line::new(self.line(row), text.trim(), (!source.is_empty()).then(|| source.clone()))
    }

    pub fn names_a_kernel(&self, row: u32) -> bool {
        self.kernels.binary_search_by_key(&row, |(start, _)| *start).is_ok()
    }

    pub fn kernel(&self, row: u32) -> Arc<str> {
        let before = &self.kernels[..self.kernels.partition_point(|(start, _)| *start <= row)];
        before.last().map(|(_, name)| name.clone()).unwrap_or_default()
    }
}
