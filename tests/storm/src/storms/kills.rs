//! Processes write to a shared ring, and are killed at random moments.

use std::{
    hint::black_box,
    iter,
    num::NonZeroU32,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use sigring_core::ring::record::{Consumer, Geometry, Owner, RecordRingView};

use super::{record, scramble};

const WRITERS: usize = 3;
const GEOMETRY: Geometry = Geometry { lanes: 2, lane_bytes: 1 << 16 };

/// What a writer has done, in memory that outlives it. At most one call is begun and not counted.
#[repr(C)]
struct Progress {
    begun: AtomicU64,
    accepted: AtomicU64,
    refused: AtomicU64,
}

/// Zeroed memory that children share.
pub fn shared(len: usize) -> NonNull<[u8]> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping, which is never unmapped.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    NonNull::slice_from_raw_parts(NonNull::new(start.cast()).unwrap(), len)
}

/// Repeats `job` in a child, until that is killed.
pub fn spawn(job: impl Fn()) -> libc::pid_t {
    // SAFETY: this process has one thread. The child dies with it, should a check fail.
    let process = unsafe {
        let process = libc::fork();
        if process == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            loop {
                job();
            }
        }
        process
    };
    assert!(process > 0, "fork failed");
    process
}

pub fn kill(process: libc::pid_t) {
    let mut status = 0;
    // SAFETY: the process is our child, and has not been waited for.
    unsafe {
        libc::kill(process, libc::SIGKILL);
        libc::waitpid(process, &mut status, 0);
    }
    assert_eq!(libc::WTERMSIG(status), libc::SIGKILL, "a writer died of something else");
}

pub fn owner_id(writer: usize) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(writer as u32)
}

/// A record's id is its writer's number, and how many of that writer's were accepted before it.
fn write_until_killed(ring: RecordRingView<'_>, writer: usize, progress: &Progress) -> ! {
    let owner = Owner::new(owner_id(writer));
    let ring = ring.with_owner(&owner);
    let mut kept = writer.is_multiple_of(4).then(|| ring.lane()).flatten();
    loop {
        let id = (writer as u64) << 32 | progress.accepted.load(SeqCst);
        progress.begun.fetch_add(1, SeqCst);
        let reservation = match &mut kept {
            Some(lane) => lane.reserve(record::len(id)),
            None => ring.reserve(record::len(id)),
        };
        if let Ok(mut reservation) = reservation {
            // Slower than the consumer, so that a kill seldom finds the writer asleep.
            (0..16).for_each(|_| record::fill(id, black_box(&mut reservation)));
            reservation.commit();
            progress.accepted.fetch_add(1, SeqCst);
        } else {
            progress.refused.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_micros(20));
        }
    }
}

struct Writer {
    number: usize,
    process: libc::pid_t,
    progress: &'static Progress,
    /// The low halves of the ids that arrived.
    delivered: Vec<u32>,
}

impl Writer {
    fn start(ring: RecordRingView<'_>, number: usize, progress: &'static Progress) -> Self {
        let process = spawn(|| write_until_killed(ring, number, progress));
        Self { number, process, progress, delivered: Vec::new() }
    }
}

#[derive(Default)]
struct Totals {
    delivered: u64,
    refused: u64,
    killed_in_a_call: u64,
    /// Calls that never returned, and whose records did not arrive.
    absent_or_dropped: u64,
    reclaimed: usize,
}

impl Totals {
    /// Closes the account of a dead writer, whose records have all been drained.
    fn close(&mut self, mut writer: Writer) {
        let Progress { begun, accepted, refused } = writer.progress;
        let [begun, accepted, refused] = [begun, accepted, refused].map(|count| count.load(SeqCst));
        let (delivered, in_doubt) = (writer.delivered.len() as u64, begun - accepted - refused);
        writer.delivered.sort_unstable();
        assert!(writer.delivered.into_iter().eq(0..delivered as u32), "lost or duplicated");
        assert!((accepted..=accepted + in_doubt).contains(&delivered), "unaccounted for");
        self.delivered += delivered;
        self.refused += refused;
        self.killed_in_a_call += in_doubt;
        self.absent_or_dropped += accepted + in_doubt - delivered;
    }
}

fn drain(consumer: &mut Consumer<'_>, writers: &mut [Writer]) {
    consumer.drain(|each| {
        let mut copy = [0; record::MAX_LEN];
        let len = each.copy_to(&mut copy);
        let id = record::check(&copy[..len]);
        let writer = writers.iter_mut().find(|writer| writer.number as u64 == id >> 32);
        writer.expect("a record came after its writer's last").delivered.push(id as u32);
    });
    assert_eq!(consumer.damaged(), 0);
}

pub fn run(kills: u64) {
    let kills = kills as usize;
    let memory = shared(RecordRingView::layout(GEOMETRY).unwrap().size());
    let progress = shared(kills * size_of::<Progress>()).cast::<Progress>();
    // SAFETY: both mappings are zeroed, long enough and never unmapped. Nothing uses the ring yet.
    let (ring, progress) = unsafe {
        let ring = RecordRingView::attach(memory, GEOMETRY).unwrap();
        ring.start_at(u32::MAX - (1 << 20));
        (ring, NonNull::slice_from_raw_parts(progress, kills).as_ref())
    };
    let mut cursors = [0; GEOMETRY.lanes];
    let mut consumer = ring.consumer().unwrap().with_private_cursors(&mut cursors);
    let mut unborn =
        progress.iter().enumerate().map(|(number, each)| Writer::start(ring, number, each));
    let mut writers: Vec<_> = unborn.by_ref().take(WRITERS).collect();
    let mut totals = Totals::default();

    for random in (0..kills as u64).map(scramble) {
        let deadline = Instant::now() + Duration::from_micros(random % 1000);
        while Instant::now() < deadline {
            drain(&mut consumer, &mut writers);
            thread::sleep(Duration::from_micros(20));
        }
        let victim = (random >> 32) as usize % writers.len();
        kill(writers[victim].process);
        drain(&mut consumer, &mut writers);
        let dead = writers.swap_remove(victim);
        // SAFETY: the only process with that id has been waited for.
        let reclaimed = unsafe { consumer.reclaim(|id| id == owner_id(dead.number)) };
        assert!(reclaimed <= 1, "one writer cost {reclaimed} lanes");
        totals.reclaimed += reclaimed;
        totals.close(dead);
        writers.extend(unborn.next());
    }

    let Totals { delivered, refused, killed_in_a_call, absent_or_dropped, reclaimed } = totals;
    println!("{kills} writers killed, {killed_in_a_call} in a call, {reclaimed} holding a lane");
    println!("  {delivered} records delivered, {refused} refused, {} dropped", ring.dropped());
    assert!((refused..=refused + absent_or_dropped).contains(&ring.dropped()), "unaccounted for");
    let free: Vec<_> = iter::from_fn(|| ring.lane()).collect();
    assert_eq!(free.len(), GEOMETRY.lanes, "a lane is lost");
    assert!(killed_in_a_call > 0 && reclaimed > 0, "the storm was too calm to show anything");
}
