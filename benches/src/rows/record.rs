//! Rows of the record ring. An operation is one record of 16 to 512 bytes, pushed and read in place.

use std::{collections::VecDeque, sync::Mutex};

use bbqueue::nicknames::Churrasco;
use sigring::ring::record::RecordRing;

use super::harness;
use crate::{Case, Lap, Row};

const LANE_BYTES: usize = 1 << 16;
/// The sampler's lanes, and how many records nearly fill one.
const LARGE_LANE_BYTES: usize = 1 << 20;
const LARGE_LANE_RECORDS: usize = 3500;
/// Records between two drains. Two writers' worth fits in a lane.
const BURST: usize = 32;
const BURSTS: usize = 2048;
const RECORDS: u64 = (BURST * BURSTS) as u64;
const MUTEX: &str = "Mutex<VecDeque>";

static SOURCE: [u8; 512] = [1; 512];

type Ring = RecordRing<2, LANE_BYTES>;
type Queue = Churrasco<LANE_BYTES>;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("record/one writer, kept lane", kept_lane),
        Case::new("record/one writer, claim per record", claim_per_record),
        Case::new("record/two writers, pushes alone", || {
            two_writers::<LARGE_LANE_BYTES, { 2 * LARGE_LANE_BYTES }>(Reading::Afterwards)
        }),
        Case::new("record/two writers, one also reading", || {
            two_writers::<LANE_BYTES, { 2 * LANE_BYTES }>(Reading::Meanwhile)
        }),
    ]
}

/// The lengths of one writer's records.
fn lengths() -> Vec<u16> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..RECORDS).map(|_| random.u16(16..=512)).collect()
}

/// What the reader makes of a record: it touches both ends.
fn check(first: u8, last: u8, len: usize) -> u64 {
    u64::from(first) + u64::from(last) + len as u64
}

fn check_bytes(bytes: &[u8]) -> u64 {
    check(bytes[0], bytes[bytes.len() - 1], bytes.len())
}

fn expected(lengths: &[u16]) -> u64 {
    lengths.iter().map(|len| check(1, 1, usize::from(*len))).sum()
}

/// Pushes in bursts and drains after each. A refused record is offered again.
fn work(
    lengths: &[u16],
    mut push: impl FnMut(&[u8]) -> bool,
    mut drain: impl FnMut() -> u64,
) -> u64 {
    // Hidden, or the compiler turns each copy into a fill.
    let (source, mut sum) = (std::hint::black_box(&SOURCE), 0);
    for burst in lengths.chunks(BURST) {
        for len in burst {
            while !push(&source[..usize::from(*len)]) {
                sum += drain();
            }
        }
        sum += drain();
    }
    sum
}

fn drain_ring(consumer: &mut sigring::ring::record::Consumer<'_>) -> u64 {
    let mut sum = 0;
    consumer.drain(|record| sum += check_bytes(record.bytes()));
    sum
}

fn push_queue<const BYTES: usize>(queue: &Churrasco<BYTES>, record: &[u8]) -> bool {
    let len = record.len() as u16;
    let grant = queue.framed_producer().grant(len);
    grant
        .map(|mut grant| {
            grant.copy_from_slice(record);
            grant.commit(len);
        })
        .is_ok()
}

fn drain_queue<const BYTES: usize>(queue: &Churrasco<BYTES>) -> u64 {
    let (consumer, mut sum) = (queue.framed_consumer(), 0);
    while let Ok(grant) = consumer.read() {
        sum += check_bytes(&grant);
        grant.release();
    }
    sum
}

/// Bytes with a length before each record, presized.
struct Locked(Mutex<VecDeque<u8>>);

impl Locked {
    fn new(bytes: usize) -> Self {
        Self(Mutex::new(VecDeque::with_capacity(bytes)))
    }

    fn push(&self, record: &[u8]) -> bool {
        let mut bytes = self.0.lock().unwrap();
        bytes.extend(&(record.len() as u16).to_ne_bytes());
        bytes.extend(record);
        true
    }

    /// Takes the lock once for all the records.
    fn drain(&self) -> u64 {
        let mut bytes = self.0.lock().unwrap();
        let (mut at, mut sum) = (0, 0);
        while at < bytes.len() {
            let len = usize::from(u16::from_ne_bytes([bytes[at], bytes[at + 1]]));
            sum += check(bytes[at + 2], bytes[at + 1 + len], len);
            at += 2 + len;
        }
        bytes.clear();
        sum
    }
}

fn alone(mut lap: impl FnMut(&[u16]) -> u64) -> impl FnMut() -> Lap {
    let lengths = lengths();
    let expected = expected(&lengths);
    move || Lap::checked(RECORDS, expected, || lap(&lengths))
}

fn kept_lane() -> Row {
    let (ring, queue) = (Box::new(Ring::new()), Box::new(Queue::new()));
    Row::ours(alone(move |lengths| {
        let (mut lane, mut consumer) = (ring.lane().unwrap(), ring.consumer().unwrap());
        work(lengths, |record| lane.push(record).is_ok(), || drain_ring(&mut consumer))
    }))
    .peer(
        "bbqueue",
        alone(move |lengths| work(lengths, |it| push_queue(&queue, it), || drain_queue(&queue))),
    )
    .goal(1.0, &["bbqueue"])
}

fn claim_per_record() -> Row {
    let (ring, locked) = (Box::new(Ring::new()), Locked::new(LANE_BYTES));
    Row::ours(alone(move |lengths| {
        let mut consumer = ring.consumer().unwrap();
        work(lengths, |record| ring.push(record).is_ok(), || drain_ring(&mut consumer))
    }))
    .peer(MUTEX, alone(move |lengths| work(lengths, |it| locked.push(it), || locked.drain())))
    .goal(1.0, &[MUTEX])
}

/// When the records of two writers are read.
#[derive(Clone, Copy)]
enum Reading {
    /// By the first writer, between its bursts.
    Meanwhile,
    /// Once both are done, and untimed: the cost to the writers, with a collector that sleeps.
    Afterwards,
}

impl Reading {
    fn lap<Push: FnMut(&[u8]) -> bool + Send>(
        self,
        lengths: &[u16],
        mut pushes: [Push; 2],
        mut drain: impl FnMut() -> u64 + Send,
    ) -> Lap {
        let [first, second] = &mut pushes;
        let lengths = match self {
            Self::Meanwhile => lengths,
            Self::Afterwards => &lengths[..LARGE_LANE_RECORDS],
        };
        let (records, both) = (2 * lengths.len() as u64, 2 * expected(lengths));
        let write = |push: &mut Push| work(lengths, push, || 0);
        match self {
            Self::Meanwhile => {
                let write_and_read = || {
                    let mut sum = work(lengths, &mut *first, &mut drain);
                    while sum < both {
                        sum += drain();
                    }
                    sum
                };
                harness::on_two_threads(records, both, write_and_read, || write(second))
            }
            Self::Afterwards => harness::on_two_threads_then(
                records,
                both,
                || write(first),
                || write(second),
                drain,
            ),
        }
    }
}

fn laps(lap: impl Fn(&[u16]) -> Lap) -> impl FnMut() -> Lap {
    let lengths = lengths();
    move || lap(&lengths)
}

/// Each contender has `BOTH` bytes, or `LANE` for each writer.
fn two_writers<const LANE: usize, const BOTH: usize>(reading: Reading) -> Row {
    let (ring, queue) =
        (Box::new(RecordRing::<2, LANE>::new()), Box::new(Churrasco::<BOTH>::new()));
    let queues = [(); 2].map(|()| Box::new(Churrasco::<LANE>::new()));
    let locked = Locked::new(BOTH);
    let ours = laps(move |lengths| {
        let mut consumer = ring.consumer().unwrap();
        let pushes = [(); 2].map(|()| {
            let mut lane = ring.lane().unwrap();
            move |record: &[u8]| lane.push(record).is_ok()
        });
        reading.lap(lengths, pushes, || drain_ring(&mut consumer))
    });
    // bbqueue takes one grant at a time and refuses a second, so writers share it by trying again.
    let one_queue = laps(move |lengths| {
        reading.lap(lengths, [|it: &[u8]| push_queue(&queue, it); 2], || drain_queue(&queue))
    });
    let mutex = laps(move |lengths| {
        reading.lap(lengths, [|it: &[u8]| locked.push(it); 2], || locked.drain())
    });
    let queue_each = laps(move |lengths| {
        let pushes = queues.each_ref().map(|queue| move |record: &[u8]| push_queue(queue, record));
        reading.lap(lengths, pushes, || queues.iter().map(|queue| drain_queue(queue)).sum())
    });
    let far = if matches!(reading, Reading::Meanwhile) { 2.0 } else { 3.0 };
    Row::ours(ours)
        .peer("bbqueue", one_queue)
        .peer(MUTEX, mutex)
        .peer("a bbqueue each", queue_each)
        .goal_near_and_far(3.0, far, &["bbqueue", MUTEX])
        .show(&["a bbqueue each"])
}
