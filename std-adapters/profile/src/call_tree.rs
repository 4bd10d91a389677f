//! Stacks merged by function name, from the root down.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::{
    Inlined, Profile,
    interner::Interner,
    model::{Call, add_to},
};

/// A function, as reached by one path of calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallNode<'a> {
    /// The function's name.
    pub name: &'a str,
    /// How many callers are above it.
    pub depth: usize,
    /// Whether the compiler put it into its caller.
    pub inlined: Inlined,
    /// The selected value in its own code.
    pub self_value: u64,
    /// With its callees.
    pub total_value: u64,
}

impl Profile {
    /// The tree of calls, of all threads together, without the nodes whose total is under `min_total`.
    /// Each node is followed by its callees, largest first.
    pub fn call_tree(&self, min_total: u64) -> Vec<CallNode<'_>> {
        let mut names = Interner::default();
        let functions: Vec<_> = self.functions.iter().map(|it| names.intern(&*it.name)).collect();
        let mut tree = Tree::default();
        tree.add(self, 0, &functions, None);

        let mut self_values: Vec<_> = tree.ids().map(|node| tree.total(node)).collect();
        for node in tree.ids() {
            if let Some(caller) = tree.caller(node) {
                let own = &mut self_values[caller as usize];
                *own = own.saturating_sub(tree.total(node));
            }
        }
        let callees = tree.callees(min_total, |name| names.values[name as usize]);
        let below = |node, depth| callees.of(node).iter().rev().map(move |it| (*it, depth));
        let (mut nodes, mut pending) = (Vec::new(), Vec::from_iter(below(None, 0)));
        while let Some((node, depth)) = pending.pop() {
            nodes.push(CallNode {
                name: names.values[tree.name(node) as usize],
                depth,
                inlined: tree.inlined[node as usize],
                self_value: self_values[node as usize],
                total_value: tree.total(node),
            });
            pending.extend(below(Some(node), depth + 1));
        }
        nodes
    }
}

/// The stacks of one profile or two. Names are numbers that the caller picks.
#[derive(Default)]
pub struct Tree {
    /// A node's `location` is its name.
    nodes: Interner<Call>,
    /// By profile and node, with the callees'.
    totals: [Vec<u64>; 2],
    pub inlined: Vec<Inlined>,
}

impl Tree {
    /// `functions` and `threads` give the name of each. Without `threads`, the roots are functions.
    pub fn add(
        &mut self,
        profile: &Profile,
        side: usize,
        functions: &[u32],
        threads: Option<&[u32]>,
    ) {
        let (totals, mut path) = (&mut self.totals[side], Vec::new());
        for total in profile.totals() {
            let frames = profile.frames(total.call);
            path.extend(frames.map(|it| (functions[it.function as usize], Inlined::of(it))));
            path.extend(threads.map(|names| (names[total.thread as usize], Inlined::Never)));
            let mut caller = None;
            for (name, inlined) in path.drain(..).rev() {
                let node = *caller.insert(self.nodes.call(caller, name)) as usize;
                totals.resize(self.nodes.values.len(), 0);
                self.inlined.resize(self.nodes.values.len(), inlined);
                add_to(&mut totals[node], total.value);
                self.inlined[node] = self.inlined[node].and(inlined);
            }
        }
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        0..self.nodes.values.len() as u32
    }

    pub fn name(&self, node: u32) -> u32 {
        self.nodes.values[node as usize].location
    }

    pub fn caller(&self, node: u32) -> Option<u32> {
        self.nodes.values[node as usize].caller()
    }

    /// In each profile.
    pub fn totals(&self, node: u32) -> [u64; 2] {
        self.totals.each_ref().map(|totals| totals.get(node as usize).copied().unwrap_or(0))
    }

    /// In both together.
    pub fn total(&self, node: u32) -> u64 {
        let [first, second] = self.totals(node);
        first.saturating_add(second)
    }

    /// Of the nodes whose total is at least `min_total`. `text` orders those of one size.
    pub fn callees<'a>(&self, min_total: u64, text: impl Fn(u32) -> &'a str) -> Callees {
        let mut callees = HashMap::<_, Vec<_>>::new();
        for node in self.ids().filter(|node| self.total(*node) >= min_total) {
            callees.entry(self.caller(node)).or_default().push(node);
        }
        for nodes in callees.values_mut() {
            nodes.sort_by_key(|node| (Reverse(self.total(*node)), text(self.name(*node))));
        }
        Callees(callees)
    }
}

pub struct Callees(HashMap<Option<u32>, Vec<u32>>);

impl Callees {
    /// Largest first. `None` has the roots.
    pub fn of(&self, node: Option<u32>) -> &[u32] {
        self.0.get(&node).map_or(&[], Vec::as_slice)
    }
}
