//! The range table's readers. Its edits move the whole draft.

use sigring_core::range::{Cursor, Range, RangeTableView};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

pub struct Ranges(&'static RangeTableView);

impl Ranges {
    /// Hits at both ends and in the middle, a gap, and an address above every range.
    fn addresses(&self) -> [u64; 5] {
        let top = 2 * self.0.capacity() as u64;
        [0, top / 2, top - 2, top / 2 + 1, u64::MAX]
    }
}

impl Scalable for Ranges {
    const NAME: &str = "Range table";
    const OPERATIONS: &[Operation<Self>] = &[
        ("pin, find, drop", |ranges| {
            for address in ranges.addresses() {
                stepped(|| ranges.0.pin().find(address));
            }
        }),
        ("pin, find_with, drop", |ranges| {
            for address in ranges.addresses() {
                stepped(|| ranges.0.pin().find_with(&mut Cursor::new(), address));
            }
        }),
        ("pin, find_batch of 5, drop", |ranges| {
            let (addresses, mut found) = (ranges.addresses(), [None; 5]);
            stepped(|| ranges.0.pin().find_batch(&addresses, &mut found));
        }),
        ("publisher, drop", |ranges| stepped(|| drop(ranges.0.publisher()))),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let memory = memory(RangeTableView::layout(capacity).unwrap());
        let table = &*RangeTableView::init(memory, capacity).unwrap();
        let range = |id| Range { start: 2 * id, size: 1, id };
        let mut publisher = table.publisher().unwrap();
        publisher.build(&mut Vec::from_iter((0..fill.of(capacity) as u64).map(range))).unwrap();
        publisher.publish().unwrap();
        Self(table)
    }
}
