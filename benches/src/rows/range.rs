//! Rows of the range table. An operation finds the start, size and id of the range at an address.
//! Ranges have uneven sizes and gaps, and one address in 64 lies in a gap.

use std::{collections::BTreeMap, rc::Rc};

use rangemap::RangeMap;
use sigring::range::{Cursor, Range, RangeTableView};

use super::harness;
use crate::{Case, Lap, Row};

const SIZES: [(&str, usize); 4] = [("64", 64), ("1k", 1 << 10), ("64k", 1 << 16), ("1M", 1 << 20)];
const LARGE: usize = 1 << 16;
const LOOK_UPS: usize = 1 << 18;
const INPUT_SLICES: usize = 4;
const BATCH: usize = 256;
const TREES: &[&str] = &["BTreeMap", "rangemap"];
const SORTED: &[&str] = &["partition_point"];
const CACHED: &str = "BTreeMap, last hit";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, len) in SIZES {
        cases.push(Case::new(format!("range/random, {size}"), move || single(len)));
    }
    for (size, len) in SIZES.into_iter().filter(|&(_, len)| len >= LARGE) {
        cases.push(Case::new(format!("range/batched, {size}"), move || batched(len)));
    }
    cases.push(Case::new("range/90% repeats, 1k", || repeats(1 << 10)));
    cases.push(Case::new("range/pin, find and unpin, 1k", || pin_each(1 << 10)));
    cases
}

struct Input {
    ranges: Vec<Range>,
    /// Addresses, and the sum of the [`digest`]s of their ranges.
    stretches: Vec<(Vec<u64>, u64)>,
}

#[inline(always)]
fn digest(found: Option<Range>) -> u64 {
    found.map_or(0, |range| (range.start ^ range.size ^ range.id) & 0xffff_ffff)
}

#[inline(always)]
fn each(addresses: &[u64], mut find: impl FnMut(u64) -> Option<Range>) -> u64 {
    addresses.iter().map(|&address| digest(find(address))).sum()
}

impl Input {
    /// `repeats` of 100 addresses stay with the range of the one before.
    fn new(len: usize, repeats: u32) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(11);
        let mut end = 0x7f00_0000_0000;
        let mut next_range = |id| {
            let range = Range { start: end + random.u64(1..4096), size: random.u64(16..65536), id };
            end = range.start + range.size;
            range
        };
        let ranges: Vec<Range> = (0..len as u64).map(&mut next_range).collect();
        let mut range = ranges[0];
        let mut draw = || {
            if random.u32(..100) >= repeats {
                range = ranges[random.usize(..len)];
                if random.u32(..64) == 0 {
                    return (range.start - 1, 0);
                }
            }
            (range.start + random.u64(..range.size), digest(Some(range)))
        };
        let mut stretch = |_| {
            let (addresses, digests): (Vec<u64>, Vec<u64>) = (0..LOOK_UPS).map(|_| draw()).unzip();
            (addresses, digests.iter().sum())
        };
        let stretches = (0..INPUT_SLICES).map(&mut stretch).collect();
        Rc::new(Self { ranges, stretches })
    }

    fn laps<Work: FnMut(&[u64]) -> u64>(
        self: &Rc<Self>,
        mut work: Work,
    ) -> impl FnMut() -> Lap + use<Work> {
        let (input, mut turn) = (Rc::clone(self), harness::in_turn(INPUT_SLICES));
        move || {
            let (addresses, expected) = &input.stretches[turn()];
            Lap::checked(LOOK_UPS as u64, *expected, || work(addresses))
        }
    }

    fn ours(self: &Rc<Self>, work: impl Fn(&RangeTableView, &[u64]) -> u64 + 'static) -> Row {
        let table = harness::boxed(RangeTableView::layout, RangeTableView::init, self.ranges.len());
        let mut publisher = table.publisher().unwrap();
        publisher.build(&mut self.ranges.clone()).unwrap();
        publisher.publish().unwrap();
        drop(publisher);
        Row::ours(self.laps(move |addresses| work(&table, addresses)))
    }

    /// Built in bulk, which packs its nodes full.
    fn btree(&self) -> BTreeMap<u64, (u64, u64)> {
        self.ranges.iter().map(|range| (range.start, (range.size, range.id))).collect()
    }

    fn with_peers(self: &Rc<Self>, row: Row) -> Row {
        let map = self.btree();
        let btree = self.laps(move |addresses| each(addresses, |address| find_in(&map, address)));

        let span = |range: &Range| (range.start..range.start + range.size, range.id);
        let map: RangeMap<u64, u64> = self.ranges.iter().map(span).collect();
        let rangemap = self.laps(move |addresses| {
            each(addresses, |address| {
                let (span, &id) = map.get_key_value(&address)?;
                Some(Range { start: span.start, size: span.end - span.start, id })
            })
        });

        // The starts have an array of their own, so that the search reads nothing else.
        let (starts, rest): (Vec<u64>, Vec<(u64, u64)>) = self.btree().into_iter().unzip();
        let sorted = self.laps(move |addresses| {
            each(addresses, |address| {
                let place = starts.partition_point(|&start| start <= address).checked_sub(1)?;
                let (start, (size, id)) = (starts[place], rest[place]);
                (address - start < size).then_some(Range { start, size, id })
            })
        });
        row.peer(TREES[0], btree).peer(TREES[1], rangemap).peer(SORTED[0], sorted)
    }
}

#[inline(always)]
fn find_in(map: &BTreeMap<u64, (u64, u64)>, address: u64) -> Option<Range> {
    let (&start, &(size, id)) = map.range(..=address).next_back()?;
    (address - start < size).then_some(Range { start, size, id })
}

fn single(len: usize) -> Row {
    let input = Input::new(len, 0);
    let ours = input.ours(|table, addresses| {
        let snapshot = table.pin();
        each(addresses, |address| snapshot.find(address))
    });
    input.with_peers(ours).goal(3.0, TREES).goal(if len >= LARGE { 2.0 } else { 1.0 }, SORTED)
}

fn batched(len: usize) -> Row {
    let input = Input::new(len, 0);
    let row = input.with_peers(input.ours(|table, addresses| {
        let (snapshot, mut found) = (table.pin(), [None; BATCH]);
        let batch = |addresses| {
            let len = snapshot.find_batch(addresses, &mut found);
            found[..len].iter().copied().map(digest).sum::<u64>()
        };
        addresses.chunks(BATCH).map(batch).sum()
    }));
    row.goal(12.0, TREES).show(SORTED)
}

fn repeats(len: usize) -> Row {
    let input = Input::new(len, 90);
    let btree = input.btree();
    let cached = input.laps(move |addresses| {
        let mut last = Range::default();
        each(addresses, |address| {
            if address.wrapping_sub(last.start) >= last.size {
                last = find_in(&btree, address)?;
            }
            Some(last)
        })
    });
    let ours = input.ours(|table, addresses| {
        let (snapshot, mut cursor) = (table.pin(), Cursor::new());
        each(addresses, |address| snapshot.find_with(&mut cursor, address))
    });
    ours.peer(CACHED, cached).goal(1.5, &[CACHED])
}

fn pin_each(len: usize) -> Row {
    let input = Input::new(len, 0);
    let ours = input.ours(|table, addresses| each(addresses, |address| table.pin().find(address)));
    input.with_peers(ours).show(TREES).goal(1.2, SORTED)
}
