//! Sets of waits that share their parts.
//!
//! A set is a binary trie with 64 members to a leaf, and equal subtrees are one node. So a union
//! looks only at where its parts differ, and listing a set takes time in proportion to its size.

use hashbrown::HashMap;

pub(super) type SetId = u32;

const LEAF_BITS: u32 = u64::BITS.ilog2();

pub(super) struct Sets {
    /// How many levels there are above the leaves.
    height: u32,
    /// A leaf's members, or the lower and the upper half of a branch. Its level says which.
    nodes: Vec<u64>,
    ids: HashMap<u64, SetId>,
    unions: HashMap<(u32, SetId, SetId), SetId>,
}

impl Sets {
    pub const EMPTY: SetId = 0;

    /// For members below `bound`.
    pub fn new(bound: usize) -> Self {
        let height = bound.next_power_of_two().ilog2().saturating_sub(LEAF_BITS);
        let ids = HashMap::from([(0, Self::EMPTY)]);
        Self { height, nodes: vec![0], ids, unions: HashMap::new() }
    }

    pub fn single(&mut self, member: u32) -> SetId {
        let leaf = self.node(1 << (member % u64::BITS));
        (0..self.height).fold(leaf, |set, level| {
            let is_upper = member >> (LEAF_BITS + level) & 1;
            self.node(u64::from(set) << (32 * is_upper))
        })
    }

    pub fn union(&mut self, a: SetId, b: SetId) -> SetId {
        self.union_at(self.height, a, b)
    }

    /// Replaces `members` with those of a set, in order.
    pub fn list(&self, set: SetId, members: &mut Vec<u32>) {
        members.clear();
        self.list_at(self.height, set, 0, members);
    }

    fn union_at(&mut self, level: u32, a: SetId, b: SetId) -> SetId {
        let (a, b) = (a.min(b), a.max(b));
        if a == b || a == Self::EMPTY {
            return b;
        }
        let (left, right) = (self.nodes[a as usize], self.nodes[b as usize]);
        if level == 0 {
            return if left | right == right { b } else { self.node(left | right) };
        }
        if let Some(&known) = self.unions.get(&(level, a, b)) {
            return known;
        }
        let lower = self.union_at(level - 1, left as SetId, right as SetId);
        let upper = self.union_at(level - 1, (left >> 32) as SetId, (right >> 32) as SetId);
        let union = self.node(u64::from(upper) << 32 | u64::from(lower));
        self.unions.insert((level, a, b), union);
        union
    }

    fn list_at(&self, level: u32, set: SetId, base: u32, members: &mut Vec<u32>) {
        let mut node = self.nodes[set as usize];
        if level == 0 {
            while node != 0 {
                members.push(base + node.trailing_zeros());
                node &= node - 1;
            }
        } else if set != Self::EMPTY {
            let upper_base = base + (u64::BITS << (level - 1));
            self.list_at(level - 1, node as SetId, base, members);
            self.list_at(level - 1, (node >> 32) as SetId, upper_base, members);
        }
    }

    fn node(&mut self, content: u64) -> SetId {
        *self.ids.entry(content).or_insert_with(|| {
            self.nodes.push(content);
            (self.nodes.len() - 1) as SetId
        })
    }
}
