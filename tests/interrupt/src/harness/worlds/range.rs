//! The range table. An abandoned pin costs one snapshot. An abandoned edit costs the publisher until
//! it is taken over, and readers keep a whole publication.

use std::{
    cell::{Cell, RefCell},
    iter, mem,
    ops::RangeInclusive,
};

use sigring_core::range::{Cursor, Publisher, Range, RangeTableView, Snapshot};

use super::memory;
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

/// In the last range of every publication that has any.
const ADDRESS: u64 = u64::MAX - 0x80;

pub struct Ranges {
    table: &'static RangeTableView,
    /// How many ranges each publication after the first has.
    len: u64,
    /// The latest publication that has surely taken effect, and the latest that may have.
    finished: Cell<u64>,
    begun: Cell<u64>,
    held: RefCell<Vec<(Snapshot<'static>, u64)>>,
    main_edits: Cell<bool>,
}

impl Ranges {
    fn new(capacity: usize, len: u64, pins_before_wrap: usize) -> Self {
        let memory = memory(RangeTableView::layout(capacity).unwrap());
        let table = RangeTableView::init(memory, capacity).unwrap();
        table.skip_pins(pins_before_wrap.wrapping_neg());
        let (finished, begun, held, main_edits) = Default::default();
        Self { table, len, finished, begun, held, main_edits }
    }

    /// Publishes, with `pinned` earlier publications held.
    fn published(self, pinned: usize) -> Self {
        self.publish(Caller::Setup);
        (0..pinned).fold(self, |world, _| world.pinned().published(0))
    }

    fn pinned(self) -> Self {
        self.held.borrow_mut().push((self.table.pin(), self.finished.get()));
        self
    }

    /// Each publication has its own starts, sizes and ids, so that a mixture of two shows.
    fn range(&self, publication: u64, place: u64) -> Range {
        let (top, shift) = (ADDRESS - (self.len - 1 - place) * 0x100, publication % 0x40);
        Range { start: top - shift, size: 2 * shift + 1, id: publication }
    }

    fn ranges(&self, publication: u64) -> impl Iterator<Item = Range> {
        (0..if publication == 0 { 0 } else { self.len })
            .map(move |place| self.range(publication, place))
    }

    /// Runs a look-up of [`ADDRESS`], which has to see a publication that was the latest meanwhile.
    fn look_up(&self, call: impl FnOnce(&'static RangeTableView) -> Option<Range>) {
        let (table, earliest) = (self.table, self.finished.get());
        let found = stepped(move || call(table));
        self.check_found(found, earliest..=self.begun.get());
    }

    fn check_found(&self, found: Option<Range>, possible: RangeInclusive<u64>) {
        let publication = found.map_or(0, |range| range.id);
        assert!(possible.contains(&publication), "saw {publication}, and not {possible:?}");
        assert!(
            found.is_none_or(|found| found == self.range(publication, self.len - 1)),
            "a mixture"
        );
    }

    fn find_batch(&self, _: Caller) {
        let (addresses, found) = (&[ADDRESS, 0][..], &mut [None; 2][..]);
        self.look_up(move |table| {
            table.pin().find_batch(addresses, found);
            found[1].or(found[0])
        });
    }

    fn publisher(&self, caller: Caller) -> Option<Publisher<'static>> {
        self.main_edits.set(self.main_edits.get() || caller == Caller::Main);
        self.table.publisher().ok()
    }

    fn try_publish(&self, caller: Caller) -> Option<()> {
        let mut publisher = self.publisher(caller)?;
        let next = self.finished.get() + 1;
        publisher.build(&mut self.ranges(next).collect::<Vec<_>>()).unwrap();
        self.begun.set(next);
        let result = stepped(|| publisher.publish());
        self.finished.set(next - u64::from(result.is_err()));
        self.begun.set(self.finished.get());
        result.ok()
    }

    fn publish(&self, caller: Caller) {
        self.try_publish(caller);
    }

    /// Enough to overwrite a snapshot that ought to be pinned. Only the claim is stepped.
    fn publish_often(&self, caller: Caller) {
        let table = self.table;
        drop(self.publisher(caller));
        stepped(move || drop(table.publisher()));
        (0..RangeTableView::SNAPSHOTS).for_each(|_| self.publish(caller));
    }

    /// A handler has no proof that the main caller is dead, so only that one takes over.
    fn take_over(&self, caller: Caller) {
        let table = self.table;
        if caller == Caller::Main {
            mem::forget(self.publisher(caller));
            // SAFETY: the only publisher was forgotten.
            let publisher = stepped(move || unsafe { table.take_over_publisher() });
            assert!(publisher.ranges().iter().copied().eq(table.pin().iter()));
        }
    }

    /// A handler's pins in the middle of it must leave the counts even.
    fn recover(&self, caller: Caller) {
        let table = self.table;
        if caller == Caller::Main {
            self.held.take();
            self.main_edits.set(true);
            // SAFETY: no guard exists, and a handler drops what it takes.
            assert!(!stepped(move || unsafe { table.recover() }));
        }
    }

    /// Edits a draft of two ranges, which readers must never see.
    fn edit(&self, caller: Caller, left: &[u64], call: impl FnOnce(&mut Publisher<'_>)) {
        let Some(mut publisher) = self.publisher(caller) else { return };
        publisher.build(&mut [unpublished(1), unpublished(ADDRESS)]).unwrap();
        stepped(|| call(&mut publisher));
        assert!(publisher.ranges().iter().copied().eq(left.iter().copied().map(unpublished)));
    }
}

const fn unpublished(start: u64) -> Range {
    Range { start, size: 1, id: u64::MAX }
}

impl World for Ranges {
    const NAME: &str = "Range table, 3 ranges and 40";
    const MAX_STACK: u32 = 2048;
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(3, 1, 0)),
        State::new("partly full, one spare snapshot", || Self::new(3, 2, 0).published(2)),
        State::new("full, no spare snapshot", || Self::new(3, 3, 0).published(3)),
        State::new("the latest pinned", || Self::new(3, 1, 0).published(0).pinned()),
        State::new("the latest pinned by a count", || Self::new(3, 1, 1).published(0).pinned()),
        State::new("pin counts about to wrap", || Self::new(3, 1, 1).published(0)),
        State::large("40 ranges", || Self::new(40, 40, 0).published(0)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("pin, find, drop", |world, _| {
            let address = ADDRESS;
            world.look_up(move |table| table.pin().find(address));
        }),
        Operation::handler_safe("pin, find_with, drop", |world, _| {
            let (cursor, address) = (&mut Cursor::new(), ADDRESS);
            world.look_up(move |table| table.pin().find_with(cursor, address));
        }),
        Operation::handler_safe("pin, find_batch of 2, drop", Self::find_batch),
        Operation::not_for_handlers("publisher, drop, then publish 4 times", Self::publish_often),
        Operation::handler_safe("Publisher::publish", Self::publish),
        Operation::handler_safe("take_over", Self::take_over),
        Operation::not_for_handlers("recover", Self::recover),
        Operation::handler_safe("Publisher::insert", |world, caller| {
            world.edit(caller, &[1, 2, ADDRESS], |draft| draft.insert(unpublished(2)).unwrap());
        }),
        Operation::handler_safe("Publisher::remove", |world, caller| {
            world.edit(caller, &[ADDRESS], |draft| _ = draft.remove(1));
        }),
        Operation::handler_safe("Publisher::remove_overlapping", |world, caller| {
            world.edit(caller, &[], |draft| _ = draft.remove_overlapping(0, u64::MAX));
        }),
        Operation::not_for_handlers("Publisher::build", |world, caller| {
            let ranges = &mut [unpublished(ADDRESS), unpublished(3)][..];
            world.edit(caller, &[3, ADDRESS], |draft| draft.build(ranges).unwrap());
        }),
    ];

    fn check(&'static self, abandoned: bool) {
        let is_whole =
            |snapshot: &Snapshot<'_>, publication| snapshot.iter().eq(self.ranges(publication));
        let possible = [self.finished.get(), self.begun.get()];
        let latest = possible.into_iter().find(|&one| is_whole(&self.table.pin(), one));
        // Only a publisher that died once its publication had taken effect may cost a snapshot.
        let may_lose = abandoned && (!self.main_edits.get() || latest != Some(possible[0]));
        self.finished.set(latest.expect("a mixture"));
        if self.table.publisher().is_err() {
            assert!(abandoned && self.main_edits.get(), "the publisher is lost");
            // SAFETY: the main caller never resumes.
            let publisher = unsafe { self.table.take_over_publisher() };
            let draft = publisher.ranges().iter().copied();
            assert!(draft.eq(self.ranges(self.finished.get())), "the draft is not the publication");
        }
        (0..RangeTableView::SNAPSHOTS).for_each(|_| self.publish(Caller::Check));
        for (snapshot, publication) in self.held.take() {
            assert!(is_whole(&snapshot, publication), "a pinned snapshot changed");
        }

        // The first publication moves on from a snapshot that an abandoned pin may hold.
        self.try_publish(Caller::Check).expect("no snapshot is left");
        let mut pins = vec![(self.table.pin(), self.finished.get())];
        pins.extend(
            iter::from_fn(|| {
                self.try_publish(Caller::Check).map(|()| (self.table.pin(), self.finished.get()))
            })
            .take(RangeTableView::SNAPSHOTS),
        );
        let lost = RangeTableView::SNAPSHOTS - pins.len();
        assert!(lost <= usize::from(may_lose), "{lost} snapshots are lost");
        assert!(pins.iter().all(|(snapshot, publication)| is_whole(snapshot, *publication)));
        self.look_up(|table| table.pin().find(ADDRESS));
    }
}
