//! The delay account's and the progress points' part in a signal storm.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use sigring_core::{
    delay::{DelayAccount, Experiment},
    progress::{Kind, Point, ProgressPoints},
};

/// More than there are places.
const NAMES: usize = 80;
/// A point is made only once, so the storm moves through many tables.
const TABLES: usize = 256;
const CALLS_IN_A_ROW: usize = 256;

static ACCOUNT: DelayAccount = DelayAccount::new();
static EARNED: AtomicU64 = AtomicU64::new(0);
static POINTS: [ProgressPoints; TABLES] = [const { ProgressPoints::new() }; TABLES];
static CALLS: AtomicUsize = AtomicUsize::new(0);
static VISITS: [AtomicU64; NAMES] = [const { AtomicU64::new(0) }; NAMES];

/// A name is its length, that many times.
fn number_of(point: &Point) -> usize {
    let len = point.name().count();
    assert!(len > 0 && point.name().all(|byte| usize::from(byte) == len), "a torn name");
    len - 1
}

fn table(call: usize) -> &'static ProgressPoints {
    &POINTS[call / CALLS_IN_A_ROW % TABLES]
}

/// Earns some delay, and visits a point.
pub fn add(random: u64) {
    let (before, mut local, nanos) = (ACCOUNT.total(), ACCOUNT.join(), 1 + random % 1000);
    EARNED.fetch_add(nanos, Relaxed);
    ACCOUNT.earn(&mut local, nanos);
    assert!(ACCOUNT.total() > before, "nobody won the race to raise the total");
    ACCOUNT.forgive(&mut local, random >> 56);
    let owed = ACCOUNT.owed(&mut local);
    assert!(owed <= ACCOUNT.total().saturating_sub(before + nanos), "a debt from nowhere");
    let is_whole = |it: Experiment| it.target == u16::from_le_bytes([it.speedup; 2]);
    assert!(ACCOUNT.experiment().is_none_or(is_whole), "a torn experiment");

    let number = (random >> 16) as usize % NAMES;
    let name = &[number as u8 + 1; NAMES][..=number];
    if let Some(point) = table(CALLS.fetch_add(1, Relaxed)).point(Kind::Throughput, name) {
        assert_eq!(number_of(point), number, "another name's point");
        point.visit();
        VISITS[number].fetch_add(1, Relaxed);
    }
}

/// The collector's step.
pub fn read() {
    let calls = CALLS.load(Relaxed);
    let speedup = calls as u8;
    ACCOUNT.begin(Some(Experiment { target: u16::from_le_bytes([speedup; 2]), speedup }));
    table(calls).iter().filter(|point| point.kind().is_some()).for_each(|it| _ = number_of(it));
}

/// Once every writer has stopped.
pub fn balance(offered: u64) {
    let (total, earned) = (ACCOUNT.total(), EARNED.load(Relaxed));
    println!("  delay account: {earned} earned, {total} in total");
    assert!((1..=earned).contains(&total), "delay from nowhere");

    let mut found = [0; NAMES];
    for points in &POINTS {
        let mut is_seen = [false; NAMES];
        for point in points.iter() {
            let number = number_of(point);
            assert!(!std::mem::replace(&mut is_seen[number], true), "a name has two points");
            found[number] += point.visits();
        }
    }
    let counted: u64 = found.iter().sum();
    let dropped: u64 = POINTS.iter().map(ProgressPoints::dropped).sum();
    println!("  progress points: {offered} offered, {counted} counted, {dropped} dropped");
    assert_eq!(found, VISITS.each_ref().map(|visits| visits.load(Relaxed)), "lost or duplicated");
    assert_eq!(offered, counted + dropped, "visits are unaccounted for");
}
