//! Where the boxes go. The graph opens on the hot code: the root is at the top, the widest callee
//! comes first, and a long way down to the work is folded.

use std::{cmp::Reverse, iter};

use crate::call_tree::{Callees, Tree};

/// The rows that a laptop shows without scrolling.
const FIRST_SCREEN: usize = 40;
/// The rows above say whose stack it is, as far as `main`.
const FIRST_FOLD: usize = 5;
/// Below this row, frames count as their caller.
const MAX_ROWS: usize = 2000;
/// A frame is wide from one part in so many of the whole.
const WIDE: u64 = 50;
/// A frame passes its value on if it keeps less than one part in so many.
const PASSES_ON: u64 = 16;
const MIN_FOLD: usize = 3;
/// The last frames of a chain stay: the work, and its caller.
const KEPT_AFTER_FOLD: usize = 2;

/// One frame, or a fold of several.
pub struct Block {
    pub nodes: Vec<u32>,
    pub row: usize,
    /// The value to its left.
    pub start: u64,
}

pub struct Layout<'a> {
    pub tree: &'a Tree,
    /// Those that are wide enough to draw.
    pub callees: Callees,
    pub whole: u64,
}

impl Layout<'_> {
    /// Each is followed by those below it, from left to right.
    pub fn blocks(&self) -> Vec<Block> {
        let folds = self.hot_depth() > FIRST_SCREEN;
        let roots = self.callees.of(None).iter().map(|root| vec![*root]).collect();
        let (mut blocks, mut pending) = (Vec::new(), self.row(roots, 0, 0));
        while let Some(block) = pending.pop() {
            if block.row < MAX_ROWS {
                let below = self.below(&block.nodes, folds && block.row >= FIRST_FOLD);
                pending.extend(self.row(below, block.row + 1, block.start));
            }
            blocks.push(block);
        }
        blocks
    }

    /// Puts them side by side, widest on the left, and returns them from right to left.
    fn row(&self, mut groups: Vec<Vec<u32>>, row: usize, mut next: u64) -> Vec<Block> {
        groups.sort_by_key(|nodes| Reverse(self.tree.total(nodes[0])));
        let block = |nodes: Vec<u32>| {
            let start = next;
            next = next.saturating_add(self.tree.total(nodes[0]));
            Block { nodes, row, start }
        };
        let mut blocks: Vec<_> = groups.into_iter().map(block).collect();
        blocks.reverse();
        blocks
    }

    /// How many rows have wide frames that together hold a quarter of the whole.
    fn hot_depth(&self) -> usize {
        let wide = |node| {
            let callees = self.callees.of(node).iter().copied();
            callees.filter(|it| self.tree.total(*it) >= self.whole / WIDE)
        };
        let rows = iter::successors(Some(wide(None).collect::<Vec<_>>()), |row| {
            Some(row.iter().flat_map(|node| wide(Some(*node))).collect())
        });
        let total = |row: &Vec<u32>| {
            row.iter().map(|node| self.tree.total(*node)).fold(0, u64::saturating_add)
        };
        rows.take_while(|row| total(row) > self.whole / 4).count()
    }

    /// What is drawn under a frame or a fold. Each entry is a frame or a fold again.
    fn below(&self, nodes: &[u32], folds: bool) -> Vec<Vec<u32>> {
        let mut below = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let others =
                self.callees.of(Some(*node)).iter().filter(|it| Some(*it) != nodes.get(index + 1));
            below.extend(others.map(|callee| vec![*callee]));
        }
        if let ([node], Some(widest), true) = (nodes, below.first_mut(), folds) {
            let width = self.tree.total(*node);
            let chain =
                iter::successors(Some(widest[0]), |it| self.callees.of(Some(*it)).first().copied());
            let mut chain: Vec<_> =
                chain.take_while(|it| self.tree.total(*it) >= width - width / PASSES_ON).collect();
            chain.truncate(chain.len().saturating_sub(KEPT_AFTER_FOLD));
            if chain.len() >= MIN_FOLD && width >= self.whole / WIDE {
                *widest = chain;
            }
        }
        below
    }
}
