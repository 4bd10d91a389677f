use sigring_core::range::{Cursor, Publisher, Range, RangeTable, RangeTableView, Snapshot};

use crate::{Memory, keep};

pub fn link() {
    link! {
        | | (RangeTable::<4>::new(), Cursor::new());
        |range: Range, address: u64| range.contains(address);
        |capacity: usize| RangeTableView::layout(capacity);
        |memory: &mut Memory, capacity: usize| RangeTableView::init(memory, capacity);
        |table: &RangeTableView| (table.capacity(), table.publisher(), table.pin());
        |publisher: &Publisher| publisher.ranges();
        // SAFETY: it is never run.
        |table: &RangeTableView| unsafe { table.take_over_publisher() };
        |publisher: &mut Publisher, range: Range| publisher.insert(range);
        |publisher: &mut Publisher, address: u64| publisher.remove(address);
        |publisher: &mut Publisher, start: u64, size: u64| publisher.remove_overlapping(start, size);
        |publisher: &mut Publisher| publisher.publish();
        |snapshot: &Snapshot| (snapshot.len(), snapshot.is_empty(), snapshot.iter().for_each(keep));
        |snapshot: &Snapshot, address: u64| snapshot.find(address);
        |snapshot: &Snapshot, cursor: &mut Cursor, address: u64| snapshot.find_with(cursor, address);
        |snapshot: &Snapshot, all: &[u64], found: &mut [Option<Range>]| snapshot.find_batch(all, found);
    }
}
