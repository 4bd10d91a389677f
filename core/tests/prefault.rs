//! After `prefault`, filling a static structure takes no page fault.
#![cfg(all(not(loom), target_os = "linux"))]
#![cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]

use std::{
    fs::File,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
};

use sigring_core::{
    handle::Registry,
    interval::Intervals,
    ring::{flight::FlightRecorder, mpsc::MpscRing, record::RecordRing, spsc::SpscRing},
    stack::StackTable,
    tally::Tally,
};

const MB: usize = 1 << 20;

/// The minor faults that this thread takes in `work`.
fn faults(work: impl FnOnce()) -> u64 {
    let stat = File::open("/proc/thread-self/stat").unwrap();
    let so_far = || {
        let mut text = [0; 1024];
        let len = stat.read_at(&mut text, 0).unwrap();
        let (_, fields) = str::from_utf8(&text[..len]).unwrap().rsplit_once(") ").unwrap();
        fields.split(' ').nth(7).unwrap().parse::<u64>().unwrap()
    };
    let before = so_far();
    work();
    so_far() - before
}

/// Fills two statics, of which one was prefaulted. It compares them, since a sanitizer takes faults
/// of its own, and with huge pages there are few to save.
macro_rules! check {
    ($($type:ty = $new:expr, |$it:ident| $prefault:expr, |$n:ident| $fill:expr;)*) => {$({
        static BOTH: [$type; 2] = [const { $new }; 2];
        let fill = |$it: &$type| faults(|| (0..1u64 << 16).for_each(|$n| _ = $fill));
        let (cold, $it) = (fill(&BOTH[0]), &BOTH[1]);
        $prefault;
        let warm = fill($it);
        let saved = cold.saturating_sub(warm);
        assert!(warm < 16 || saved > 100, "{}: {cold} faults, then {warm}", stringify!($type));
        println!("{}: {cold} faults, then {warm}", stringify!($type));
    })*};
}

#[test]
fn filling_takes_no_faults() {
    check! {
        SpscRing<[u64; 2], { MB / 16 }> = SpscRing::new(), |it| it.prefault(), |n| it.push([n; 2]);
        RecordRing<4, { MB / 4 }> = RecordRing::new(), |it| it.prefault(), |n| it.push(&n.to_ne_bytes());
        RecordRing<4, { MB / 4 }> = RecordRing::new(), |it| it.view().prefault(), |n| it.push(&n.to_ne_bytes());
        FlightRecorder<1, MB> = FlightRecorder::new(), |it| it.view().prefault(), |n| it.push(&n.to_ne_bytes());
        MpscRing<u64, 4, { MB / 4 }> = MpscRing::new(), |it| it.view().prefault(), |n| it.push(n);
        Registry<[u64; 6], { MB / 64 }> = Registry::new(), |it| it.prefault(), |n| it.insert([n; 6]);
        Tally<{ MB / 16 }> = Tally::new(), |it| it.prefault(), |n| it.add(0, n / 4);
        StackTable<{ MB / 8 }> = StackTable::new(), |it| it.prefault(), |n| it.add(&[n / 8; 12]);
        Intervals<Tally<{ MB / 16 }>, 2> = Intervals::new([const { Tally::new() }; 2]), |it| it.prefault(), |n| it.pin().add(0, n / 4);
    }
}

#[test]
fn it_changes_nothing_under_a_writer() {
    let (ring, is_done) = (Box::new(SpscRing::<u8, 8192>::new()), AtomicBool::new(false));
    let passes = AtomicU32::new(0);
    let spoiled = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                ring.prefault();
                passes.fetch_add(1, Relaxed);
            }
        });
        let (mut consumer, mut buffer) = (ring.consumer().unwrap(), [0; 8192]);
        let is_spoiled = |round: &u32| {
            ring.push_slice(&[*round as u8; 8192]);
            consumer.pop_slice(&mut buffer) != 8192 || buffer != [*round as u8; 8192]
        };
        let rounds = (0..).take_while(|round| *round < 2000 || passes.load(Relaxed) < 100);
        let spoiled = rounds.filter(is_spoiled).count();
        is_done.store(true, Relaxed);
        spoiled
    });
    assert_eq!(spoiled, 0);
}
