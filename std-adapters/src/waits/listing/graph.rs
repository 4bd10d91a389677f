//! A function's control-flow graph, reduced to the instructions that matter.

use std::ops::Range;

use super::{branches::Flow, scan::Scan};
use crate::{
    waitcnt::{Instruction, Target},
    waits::{Error, error::within_limit},
};

const MAX_POINTS: usize = 1_000_000;

/// A memory operation, a wait, a branch or an exit.
pub(super) struct Point {
    pub instruction: Instruction,
    pub statement: usize,
    /// The points that can come next.
    pub next: [Option<u32>; 2],
    /// Whether a path leads here from the function's entry.
    pub is_reached: bool,
}

pub(super) struct Graph {
    pub points: Vec<Point>,
}

impl Graph {
    pub fn new(
        scan: &Scan,
        flows: &[Flow],
        function: Range<usize>,
        target: Target,
    ) -> Result<Self, Error> {
        let mut points = Vec::new();
        // For each statement, the first point at or after it.
        let mut point_from = Vec::with_capacity(function.len());
        for at in function.clone() {
            let (statement, flow) = (&scan.statements[at], flows[at]);
            let instruction = Instruction::decode(statement.text, target)
                .map_err(|error| Error::undecodable(statement.line, error, target))?;
            point_from.push(points.len() as u32);
            if instruction != Instruction::default() || !flow.falls_through || flow.jump.is_some() {
                points.push(Point {
                    instruction,
                    statement: at,
                    next: [None; 2],
                    is_reached: false,
                });
            }
        }
        let what = "memory operations, waits and branches in one function";
        within_limit(points.len(), MAX_POINTS, what)?;

        let count = points.len() as u32;
        let point_at = |statement: usize| {
            let point = *point_from.get(statement.checked_sub(function.start)?)?;
            (point < count).then_some(point)
        };
        for point in &mut points {
            let flow = flows[point.statement];
            let following = flow.falls_through.then_some(point.statement + 1);
            point.next = [following, flow.jump.map(|jump| jump.to)].map(|to| point_at(to?));
        }

        let mut open = Vec::from_iter(point_at(function.start));
        while let Some(point) = open.pop() {
            let point = &mut points[point as usize];
            if !std::mem::replace(&mut point.is_reached, true) {
                open.extend(point.next.into_iter().flatten());
            }
        }
        Ok(Self { points })
    }
}
