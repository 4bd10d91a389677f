//! Following a linked list without a system call for each node.
//!
//! A node that has to be fetched comes with those that followed it last time. Those are only copies of
//! today's memory at likely addresses, so a wrong prediction costs another fetch and nothing else.

use core::ops::Range;

use super::{Gather, Reader, Span, cache::Topic};
use crate::memory::PAGE;

const MAX_NODE_BYTES: usize = 256;
const MAX_PREDICTED: usize = 40;
const MAX_OTHERS: usize = 2;

pub(super) struct Chain<'a> {
    reader: &'a Reader<'a>,
    node_len: usize,
    /// Whether the next nodes are likely to lie just below a node, as frames do from 3.11 on.
    is_stack: bool,
    /// The first is the node that was asked for, in a stack with the part of its page below it.
    spans: [Span; 1 + MAX_PREDICTED + MAX_OTHERS],
    fetched: usize,
    /// The key under which the next node outside the first span is predicted.
    last: u64,
    bytes: [u8; 2 * PAGE as usize + 2 * MAX_NODE_BYTES],
    direct: [u8; MAX_NODE_BYTES],
}

impl<'a> Chain<'a> {
    /// For nodes of which the fields at these offsets are needed.
    #[inline]
    pub(super) fn new(reader: &'a Reader<'a>, fields: &[u32], is_stack: bool) -> Self {
        let last_word = fields.iter().max().map_or(0, |offset| *offset as usize & !7);
        Self {
            reader,
            node_len: (last_word + 8).min(MAX_NODE_BYTES),
            is_stack,
            spans: [Span::default(); _],
            fetched: 0,
            last: 0,
            bytes: [0; _],
            direct: [0; _],
        }
    }

    /// The start of the next node, which is at `address`.
    #[inline]
    pub(super) fn node(&mut self, memory: &mut impl Gather, address: u64) -> Option<&[u8]> {
        let (len, first) = (self.node_len, self.spans[0]);
        if memory.read_directly(address, &mut self.direct[..len]) {
            return Some(&self.direct[..len]);
        }
        let offset = address.wrapping_sub(first.address) as usize;
        let is_in_first = self.fetched > 0 && offset <= first.len - len;
        if is_in_first && !self.is_stack {
            self.follow_with(address);
        }
        let offset = if is_in_first { offset } else { self.elsewhere(memory, address)? };
        self.bytes.get(offset..offset + len)
    }

    /// Call at the end of the list.
    pub(super) fn end(&mut self) {
        self.follow_with(0);
    }

    fn follow_with(&mut self, address: u64) {
        if self.last != 0 {
            self.reader.hint(Topic::Successor, self.last).set(address);
        }
        self.last = address;
    }

    fn elsewhere(&mut self, memory: &mut impl Gather, address: u64) -> Option<usize> {
        self.follow_with(address);
        let (len, predicted) = (self.node_len, self.spans.get(1..self.fetched).unwrap_or(&[]));
        if let Some(index) = predicted.iter().position(|span| span.address == address) {
            return Some(self.spans[0].len + index * len);
        }
        self.fetch(memory, address, &[]);
        (self.fetched > 0).then(|| self.spans[0].len - len)
    }

    /// Fetches the nodes from `likely` on, and in the same gather `others`, whose bytes it returns.
    pub(super) fn prefetch(
        &mut self,
        memory: &mut impl Gather,
        likely: u64,
        others: &[Span; MAX_OTHERS],
    ) -> Option<&[u8]> {
        let page_end = (likely | (PAGE - 1)) - (self.node_len as u64 - 1);
        let bytes = self.fetch(memory, if self.is_stack { page_end } else { likely }, others);
        if !self.is_stack {
            // The list need not start there.
            self.last = 0;
        }
        self.bytes.get(bytes?)
    }

    /// Returns where the bytes of `others` are, if everything could be read.
    fn fetch(
        &mut self,
        memory: &mut impl Gather,
        address: u64,
        others: &[Span],
    ) -> Option<Range<usize>> {
        let (len, below) = (self.node_len, if self.is_stack { address % PAGE } else { 0 });
        self.last = address - below;
        self.spans[0] = Span { address: self.last, len: below as usize + len };
        let (mut count, mut next) = (1, self.last);
        while count <= MAX_PREDICTED && count * len < PAGE as usize {
            next = self.reader.hint(Topic::Successor, next).get();
            if next == 0 {
                break;
            }
            (self.spans[count], count) = (Span { address: next, len }, count + 1);
        }
        let (all, start) = (count + others.len(), below as usize + count * len);
        self.spans[count..all].copy_from_slice(others);
        let end = start + others.iter().map(|span| span.len).sum::<usize>();
        let copied =
            self.bytes.get_mut(..end).map_or(0, |room| memory.gather(&self.spans[..all], room));
        self.fetched = copied.min(count);
        (copied == all).then_some(start..end)
    }
}
