//! Operations on a range table, with snapshots held across publications, against plain lists.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::range::{Cursor, InsertError, Range, RangeTableView, Snapshot};
use sigring_fuzz::{Memory, Number, take_one};

#[derive(Arbitrary, Debug)]
enum Step {
    Insert(Number, Number),
    Build(Vec<(Number, Number)>),
    BuildRun { start: Number, len: u16, size: u8, gap: u8 },
    Remove(Number),
    RemoveOverlapping(Number, Number),
    Publish,
    Pin,
    Unpin(u8),
    Find(Vec<Number>),
}

fn end(range: &Range) -> u128 {
    u128::from(range.start) + u128::from(range.size)
}

fn is_valid(range: &Range) -> bool {
    range.size != 0 && end(range) <= 1 << 64
}

fn overlap(a: &Range, b: &Range) -> bool {
    u128::from(a.start.max(b.start)) < end(a).min(end(b))
}

fn check(snapshot: &Snapshot<'_>, model: &[Range], cursor: &mut Cursor, addresses: &[u64]) {
    let holder = |&start: &u64| {
        let before = model[..model.partition_point(|range| range.start <= start)].last();
        before.copied().filter(|range| u128::from(start) < end(range))
    };
    let mut batch = vec![Some(Range::default()); addresses.len()];
    assert_eq!(snapshot.find_batch(addresses, &mut batch), addresses.len());
    for (&address, found) in addresses.iter().zip(batch) {
        let finds = [found, snapshot.find(address), snapshot.find_with(cursor, address)];
        assert_eq!(finds, [holder(&address); 3], "at {address:#x}");
    }
}

fuzz_target!(|input: (u16, u8, Vec<Step>)| {
    let (capacity, before_wrap, steps) = (1 + usize::from(input.0 % 5000), input.1, input.2);
    let mut memory = Memory::new(RangeTableView::layout(capacity).unwrap());
    let table = RangeTableView::init(memory.bytes(), capacity).unwrap();
    table.skip_pins(usize::from(before_wrap).wrapping_neg());
    let (mut publisher, mut cursor) = (table.publisher().unwrap(), Cursor::new());
    let (mut draft, mut publications, mut pins) = (Vec::<Range>::new(), vec![vec![]], Vec::new());

    for (id, step) in (0..64).zip(steps) {
        let range =
            |start: Number, size: Number| Range { start: start.get(), size: size.get(), id };
        let mut build = |mut ranges: Vec<Range>| {
            let result = publisher.build(&mut ranges.clone());
            ranges.sort_by_key(|range| range.start);
            let disjoint = ranges.windows(2).all(|pair| !overlap(&pair[0], &pair[1]));
            let fine = ranges.iter().all(is_valid) && disjoint && ranges.len() <= capacity;
            assert_eq!(result.is_ok(), fine);
            if fine {
                draft = ranges;
            }
        };
        let latest = publications.len() - 1;
        match step {
            Step::Build(pairs) => {
                build(pairs.into_iter().map(|(at, size)| range(at, size)).collect())
            }
            Step::BuildRun { start, len, size, gap } => {
                let (size, stride) = (u64::from(size), u64::from(size) + u64::from(gap));
                let starts =
                    (0..u64::from(len % 5001)).map(|n| start.get().wrapping_add(n * stride));
                build(starts.map(|start| Range { start, size, id: start ^ id }).collect());
            }
            Step::Insert(start, size) => {
                let range = range(start, size);
                let expected = match draft.iter().find(|other| overlap(other, &range)) {
                    _ if range.size == 0 => Err(InsertError::Empty(range)),
                    _ if !is_valid(&range) => Err(InsertError::Wraps(range)),
                    Some(&other) => Err(InsertError::Overlaps { range, other }),
                    None if draft.len() == capacity => Err(InsertError::Full),
                    None => Ok(()),
                };
                assert_eq!(publisher.insert(range), expected);
                if expected.is_ok() {
                    draft.insert(draft.partition_point(|other| other.start < range.start), range);
                }
            }
            Step::Remove(address) => {
                let point = range(address, Number::Small(1));
                let expected = draft.extract_if(.., |other| overlap(other, &point)).next();
                assert_eq!(publisher.remove(point.start), expected);
            }
            Step::RemoveOverlapping(start, size) => {
                let span = range(start, size);
                let expected = draft.extract_if(.., |other| overlap(other, &span)).count();
                assert_eq!(publisher.remove_overlapping(span.start, span.size), expected);
            }
            Step::Publish => {
                let is_held = |old: &usize| pins.iter().any(|(_, pinned)| pinned == old);
                let has_spare = (0..latest).filter(is_held).count() + 1 < RangeTableView::SNAPSHOTS;
                assert_eq!(publisher.publish().is_ok(), has_spare);
                publications.extend(has_spare.then(|| draft.clone()));
            }
            Step::Pin => pins.push((table.pin(), latest)),
            Step::Unpin(choice) => {
                let Some((snapshot, number)) = take_one(&mut pins, choice) else { continue };
                assert!(snapshot.iter().eq(publications[number].iter().copied()));
            }
            Step::Find(numbers) => {
                let model = &publications[latest];
                let mut addresses: Vec<_> = numbers.into_iter().map(Number::get).collect();
                for range in model.iter().rev().step_by(1 + model.len() / 16) {
                    let last = range.start + (range.size - 1);
                    addresses.extend([
                        range.start.wrapping_sub(1),
                        range.start,
                        last,
                        last.wrapping_add(1),
                    ]);
                }
                check(&table.pin(), model, &mut cursor, &addresses);
                if let Some((snapshot, number)) = pins.first() {
                    check(snapshot, &publications[*number], &mut cursor, &addresses);
                }
            }
        }
        assert_eq!(publisher.ranges(), draft);
    }
});
