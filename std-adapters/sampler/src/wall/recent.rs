//! The stacks at which a thread was last seen waiting, for the waits that are too short to be seen whole.
//!
//! A look that catches the last microseconds of a wait cannot trust its copy of the stack, unless that
//! equals a stack which it has seen hold still. Every wait has one end, so such looks also show where the
//! thread waits most *often*, which is where the CPU time of going to sleep and waking belongs.

use std::sync::Arc;

use super::Stack;

const CAPACITY: usize = 16;

/// The newest is last. Each has the number of looks that met its end.
#[derive(Default)]
pub struct RecentWaits(Vec<(Arc<Stack>, u64)>);

impl RecentWaits {
    /// For a stack that held still.
    pub fn add(&mut self, stack: Stack) -> Arc<Stack> {
        let entry = self.remove(&stack).unwrap_or_else(|| (Arc::new(stack), 0));
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        self.push(entry)
    }

    /// For one that was copied as its wait ended.
    pub fn recognize(&mut self, stack: &Stack) -> Option<Arc<Stack>> {
        let (stack, ends) = self.remove(stack)?;
        Some(self.push((stack, ends + 1)))
    }

    /// Divides `nanos` by how often each wait has ended, and starts counting afresh.
    pub fn divide(&mut self, nanos: u64) -> Vec<(Arc<Stack>, u64)> {
        let all = self.0.iter().map(|(_, ends)| ends).sum::<u64>().max(1);
        let part =
            |(stack, ends): &mut (_, u64)| (Arc::clone(stack), nanos / all * std::mem::take(ends));
        self.0.iter_mut().map(part).collect()
    }

    fn remove(&mut self, stack: &Stack) -> Option<(Arc<Stack>, u64)> {
        let index = self.0.iter().rposition(|(it, _)| **it == *stack)?;
        Some(self.0.remove(index))
    }

    fn push(&mut self, entry: (Arc<Stack>, u64)) -> Arc<Stack> {
        let stack = Arc::clone(&entry.0);
        self.0.push(entry);
        stack
    }
}
