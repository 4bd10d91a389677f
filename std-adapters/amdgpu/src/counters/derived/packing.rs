//! Spreading registers over a given number of passes, with groups of them kept together.

use crate::counters::dispatches::mix;

/// How many times, over all attempts, a group may be tried against a pass.
const MAX_PLACEMENTS: usize = 1_000_000;
const MAX_ATTEMPTS: usize = 2_000;
const ATTEMPTS_PER_SHUFFLE: usize = 5;

/// Registers are numbered from 0. One may go into several passes.
pub(super) struct Problem {
    /// The block of each register.
    pub blocks: Vec<usize>,
    /// How many registers of each block a pass has.
    pub limits: Vec<usize>,
    /// Groups that must each be in one pass, and fit into one.
    pub required: Vec<Vec<usize>>,
    /// Groups that should be.
    pub preferred: Vec<Vec<usize>>,
}

/// For each pass, whether it has each register.
pub(super) type Packing = Vec<Vec<bool>>;

impl Problem {
    pub fn fits_one_pass(&self, group: &[usize]) -> bool {
        let of = |block| group.iter().filter(|&&register| self.blocks[register] == block).count();
        self.limits.iter().enumerate().all(|(block, &limit)| of(block) <= limit)
    }

    /// The packing that splits the fewest preferred groups, of those tried. It is the same every time.
    ///
    /// Each attempt places the groups in some order. The first starts with the largest; the next
    /// ones start with those that were split before, and now and then shuffle.
    pub fn solve(&self, passes: usize) -> Option<Packing> {
        let mut required: Vec<_> = self.required.iter().map(Vec::as_slice).collect();
        let mut preferred: Vec<_> = self.preferred.iter().map(Vec::as_slice).collect();
        preferred.retain(|group| self.fits_one_pass(group));
        for groups in [&mut required, &mut preferred] {
            groups.retain(|group| group.len() > 1);
            groups.sort_by_key(|&group| (usize::MAX - group.len(), group));
            groups.dedup();
        }
        let attempts = MAX_PLACEMENTS / (1 + passes * (required.len() + preferred.len()));
        let (mut best, mut random): (Option<(usize, Packing)>, _) = (None, 0);
        for attempt in 1..=attempts.clamp(1, MAX_ATTEMPTS) {
            let mut state = State::new(self, passes);
            // A preferred group may hold required ones, which fit wherever it does.
            let eager = if attempt % 2 == 0 { preferred.len() } else { 0 };
            let (first, later) = preferred.split_at(eager);
            first.iter().for_each(|group| _ = state.place(group));
            if required.iter().all(|group| state.place(group)) {
                later.iter().for_each(|group| _ = state.place(group));
                let packing = state.finish();
                let is_whole = |group: &&[usize]| pass_with(&packing, group).is_some();
                preferred.sort_by_cached_key(is_whole);
                let split = preferred.partition_point(|group| !is_whole(group));
                if best.as_ref().is_none_or(|best| split < best.0) {
                    best = Some((split, packing));
                }
                if split == 0 {
                    break;
                }
            }
            if attempt % ATTEMPTS_PER_SHUFFLE == 0 {
                for groups in [&mut required, &mut preferred] {
                    groups.sort_by_cached_key(|_| {
                        random += 1;
                        mix(random)
                    });
                }
            }
        }
        best.map(|(_, packing)| packing)
    }
}

pub(super) fn pass_with(packing: &Packing, group: &[usize]) -> Option<usize> {
    packing.iter().position(|pass| group.iter().all(|&register| pass[register]))
}

struct State<'a> {
    problem: &'a Problem,
    packing: Packing,
    placed: Vec<bool>,
    /// For each pass and block.
    free: Vec<Vec<usize>>,
    /// For each block, how many second copies of registers leave room for those not yet placed.
    spare: Vec<usize>,
}

impl<'a> State<'a> {
    /// `passes` is enough for each register once.
    fn new(problem: &'a Problem, passes: usize) -> Self {
        let mut spare: Vec<_> = problem.limits.iter().map(|limit| limit * passes).collect();
        problem.blocks.iter().for_each(|&block| spare[block] -= 1);
        let placed = vec![false; problem.blocks.len()];
        let free = vec![problem.limits.clone(); passes];
        Self { problem, packing: vec![placed.clone(); passes], placed, free, spare }
    }

    /// Puts a group into the pass where it adds the fewest registers, if any has room.
    fn place(&mut self, group: &[usize]) -> bool {
        let blocks = &self.problem.blocks;
        let cost = |pass: usize| {
            let held = &self.packing[pass];
            let new = group.iter().copied().filter(|&register| !held[register]);
            let fits = new.clone().all(|register| {
                let block = blocks[register];
                let alike = new.clone().filter(|&other| blocks[other] == block);
                alike.clone().count() <= self.free[pass][block]
                    && alike.filter(|&other| self.placed[other]).count() <= self.spare[block]
            });
            fits.then(|| new.count())
        };
        let passes = (0..self.packing.len()).filter_map(|pass| Some((cost(pass)?, pass)));
        let Some((_, pass)) = passes.min() else { return false };
        for &register in group {
            if !self.packing[pass][register] {
                self.packing[pass][register] = true;
                self.free[pass][blocks[register]] -= 1;
                self.spare[blocks[register]] -= usize::from(self.placed[register]);
                self.placed[register] = true;
            }
        }
        true
    }

    fn finish(mut self) -> Packing {
        for register in 0..self.placed.len() {
            assert!(self.placed[register] || self.place(&[register]), "`spare` has kept room");
        }
        self.packing
    }
}
