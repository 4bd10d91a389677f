//! Which points of a graph lead to which.

use super::graph::Graph;

pub(super) struct Edges {
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

impl Edges {
    pub fn of(graph: &Graph) -> Self {
        let successors: Vec<Vec<_>> =
            graph.points.iter().map(|point| graph.successors(point).collect()).collect();
        let mut predecessors = vec![Vec::new(); successors.len()];
        for (at, following) in successors.iter().enumerate() {
            following.iter().for_each(|next| predecessors[*next].push(at));
        }
        Self { successors, predecessors }
    }

    pub fn predecessors(&self, at: usize) -> &[usize] {
        &self.predecessors[at]
    }

    /// For each point, whether it is a goal or leads to one through points that are open.
    pub fn reaching(
        &self,
        is_goal: impl Fn(usize) -> bool,
        is_open: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        flood(&self.predecessors, is_goal, is_open)
    }

    /// For each point, whether it is a start or one leads to it.
    pub fn reached_from(&self, is_start: impl Fn(usize) -> bool) -> Vec<bool> {
        flood(&self.successors, is_start, |_| true)
    }

    /// For each point on a cycle of two or more open points, a number for its strongly connected
    /// component. This is Kosaraju's algorithm.
    pub fn loops(&self, is_open: impl Fn(usize) -> bool) -> Vec<Option<u32>> {
        let count = self.successors.len();
        let (mut is_seen, mut finished, mut path) = (vec![false; count], Vec::new(), Vec::new());
        for root in 0..count {
            let mut entered = Some(root);
            loop {
                if let Some(at) = entered.filter(|at| is_open(*at) && !is_seen[*at]) {
                    is_seen[at] = true;
                    path.push((at, self.successors[at].iter()));
                }
                let Some((at, following)) = path.last_mut() else { break };
                entered = following.next().copied();
                if entered.is_none() {
                    finished.push(*at);
                    path.pop();
                }
            }
        }
        let mut loops = vec![None; count];
        for root in finished.into_iter().rev() {
            let mut open = Vec::from_iter(std::mem::take(&mut is_seen[root]).then_some(root));
            while let Some(at) = open.pop() {
                for &earlier in &self.predecessors[at] {
                    if std::mem::take(&mut is_seen[earlier]) {
                        (loops[root], loops[earlier]) = (Some(root as u32), Some(root as u32));
                        open.push(earlier);
                    }
                }
            }
        }
        loops
    }
}

fn flood(
    edges: &[Vec<usize>],
    is_start: impl Fn(usize) -> bool,
    is_open: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut is_reached = Vec::from_iter((0..edges.len()).map(is_start));
    let mut open = Vec::from_iter((0..edges.len()).filter(|at| is_reached[*at]));
    while let Some(at) = open.pop() {
        let is_new =
            |next: &&usize| is_open(**next) && !std::mem::replace(&mut is_reached[**next], true);
        open.extend(edges[at].iter().filter(is_new));
    }
    is_reached
}
