//! Following a linked list without a system call for each node.
//!
//! A node that has to be fetched comes with those that followed it last time. Those are only copies of
//! today's memory at likely addresses, so a wrong prediction costs another fetch and nothing else.

use super::{Gather, Reader, Span, cache::Topic};
use crate::memory::PAGE;

const MAX_NODE_BYTES: usize = 256;
const MAX_SPANS: usize = 33;

pub(super) struct Chain<'a> {
    reader: &'a Reader<'a>,
    node_len: usize,
    /// Whether the next nodes are likely to lie just below a node, as frames do from 3.11 on.
    is_stack: bool,
    /// The first is the node that was asked for, in a stack with the part of its page below it.
    spans: [Span; MAX_SPANS],
    fetched: usize,
    /// The key under which the next node outside the first span is predicted.
    last: u64,
    bytes: [u8; 2 * PAGE as usize],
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
        let offset = match self.fetched > 0 && offset <= first.len - len {
            true => offset,
            false => self.elsewhere(memory, address)?,
        };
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
        let below = if self.is_stack { address % PAGE } else { 0 };
        self.last = address - below;
        self.spans[0] = Span { address: self.last, len: below as usize + len };
        let (mut count, mut next) = (1, self.last);
        for span in self.spans[1..].iter_mut().take((self.bytes.len() - below as usize) / len - 1) {
            next = self.reader.hint(Topic::Successor, next).get();
            if next == 0 {
                break;
            }
            (*span, count) = (Span { address: next, len }, count + 1);
        }
        let room = &mut self.bytes[..below as usize + count * len];
        self.fetched = memory.gather(&self.spans[..count], room);
        (self.fetched > 0).then_some(below as usize)
    }
}
