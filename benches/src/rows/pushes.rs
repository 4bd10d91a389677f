//! Rows that hold one kind of push against another. Only the pushes are timed: each ring is filled,
//! and then drained with the clock stopped.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use sigring::{
    futex,
    ring::{
        flight::FlightRecorder,
        record::{RecordRing, RecordRingView},
        wakeup::Wakeup,
    },
};

use crate::{Case, Lap, Row};

/// At most 1.5 times the peer's cost.
const WITHIN_HALF_OF_PEER: f64 = 1.0 / 1.5;
const TWO_LANES: &str = "sigring, 2 lanes";
const RING: &str = "the record ring";
const BYTES: usize = 1 << 19;
const FILLS: usize = 16;

static SOURCE: [u8; 512] = [1; 512];

/// The shortest and the longest record.
type Sizes = (u16, u16);

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, sizes) in [("24 B", (24, 24)), ("16 to 512 B", (16, 512))] {
        cases.push(Case::new(format!("record/128 lanes fill, {name}"), move || many_lanes(sizes)));
        cases.push(Case::new(format!("flight/push, {name}"), move || flight(sizes)));
    }
    cases.push(Case::new("record/refusal by 128 full lanes", refusal));
    cases.push(Case::new("wakeup/push of 24 B and notify, no sleeper", || no_sleeper((24, 24))));
    cases
}

/// Each fill's lengths. They leave room for what 128 lanes can waste at their ends.
fn fills((shortest, longest): Sizes) -> Vec<Vec<u16>> {
    let mut random = fastrand::Rng::with_seed(1);
    let room = BYTES - 128 * 2 * (usize::from(longest) + 8);
    let mut fill = || {
        let mut used = 0;
        let lengths = std::iter::repeat_with(|| random.u16(shortest..=longest));
        let fits = |len: &u16| {
            used += 8 + usize::from(*len).next_multiple_of(8);
            used <= room
        };
        lengths.take_while(fits).collect()
    };
    (0..FILLS).map(|_| fill()).collect()
}

/// `count` says how many records have arrived since it was last asked.
fn laps(
    sizes: Sizes,
    mut push: impl FnMut(&[u8]) -> bool,
    mut count: impl FnMut() -> u64,
) -> impl FnMut() -> Lap {
    let fills = fills(sizes);
    move || {
        let mut total = Lap::new(Duration::ZERO, 0);
        for lengths in &fills {
            // Hidden, or the compiler turns each copy into a fill.
            let (source, start) = (black_box(&SOURCE), Instant::now());
            let accepted = lengths.iter().filter(|len| push(&source[..usize::from(**len)])).count();
            total.elapsed += start.elapsed();
            total.operations += accepted as u64;
            assert_eq!((accepted, count()), (lengths.len(), lengths.len() as u64));
        }
        total
    }
}

/// A view whose geometry the compiler does not know, as in shared memory.
fn ring<const LANES: usize, const LANE_BYTES: usize>() -> RecordRingView<'static> {
    black_box(Box::leak(Box::new(RecordRing::<LANES, LANE_BYTES>::new())).view())
}

fn drain(ring: RecordRingView<'_>) -> u64 {
    ring.consumer().unwrap().drain(|_| ()) as u64
}

fn pushes(ring: RecordRingView<'static>, sizes: Sizes) -> impl FnMut() -> Lap {
    laps(sizes, move |record| ring.push(record).is_ok(), move || drain(ring))
}

/// The peer's first lane takes a whole fill, so it never searches.
fn many_lanes(sizes: Sizes) -> Row {
    Row::ours(pushes(ring::<128, { BYTES / 128 }>(), sizes))
        .peer(TWO_LANES, pushes(ring::<2, BYTES>(), sizes))
        .goal(WITHIN_HALF_OF_PEER, &[TWO_LANES])
}

fn refusal() -> Row {
    const REFUSALS: u64 = 10_000;
    let refusals = |ring: RecordRingView<'static>| {
        while ring.push(&[1; 24]).is_ok() {}
        let work = move || (0..REFUSALS).filter(|_| ring.push(&[1; 24]).is_err()).count() as u64;
        move || Lap::checked(REFUSALS, REFUSALS, work)
    };
    Row::ours(refusals(ring::<128, 4096>()))
        .peer(TWO_LANES, refusals(ring::<2, 4096>()))
        .show(&[TWO_LANES])
}

fn flight(sizes: Sizes) -> Row {
    let recorder = black_box(Box::leak(Box::new(FlightRecorder::<2, BYTES>::new())).view());
    let (mut buffer, mut before) = (vec![0; BYTES], 0);
    let count = move || {
        let summary = recorder.snapshot(&mut buffer, |_| ()).unwrap();
        let pushed = summary.overwritten + summary.records as u64;
        pushed - std::mem::replace(&mut before, pushed)
    };
    Row::ours(laps(sizes, move |record| recorder.push(record).is_ok(), count))
        .peer(RING, pushes(ring::<2, BYTES>(), sizes))
        .goal(WITHIN_HALF_OF_PEER, &[RING])
}

fn no_sleeper(sizes: Sizes) -> Row {
    static WAKEUP: Wakeup = Wakeup::new();
    let ours = ring::<2, BYTES>();
    let push = move |record: &[u8]| {
        ours.push(record).map(|()| futex::notify(&WAKEUP, record.len())).is_ok()
    };
    Row::ours(laps(sizes, push, move || drain(ours)))
        .peer("a push alone", pushes(ring::<2, BYTES>(), sizes))
        .show(&["a push alone"])
}
