//! A flight recorder in RAM that a reset does not clear. The first boot fills that RAM with garbage.
//! In each later one the main loop and SysTick both record, until SysTick resets the CPU at whatever
//! instruction it has interrupted. It exits with a failure unless the next boot finds it all.
#![no_std]
#![no_main]

#[path = "../exit.rs"]
mod exit;

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cortex_m::peripheral::{Peripherals, SCB, syst::SystClkSource};
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::{debug, hprintln};
use sigring_core::ring::flight::FlightRecorder;

const RESETS: u32 = 40;
const TICKS_PER_BOOT: u32 = 7;
const LANE_BYTES: usize = 256;
const LONGEST: usize = 30;
const MAIN: usize = 0;
const HANDLER: usize = 1;

#[repr(C)]
struct Kept {
    recorder: FlightRecorder<2, LANE_BYTES>,
    /// The rest is the test's own account. It relies on QEMU's RAM starting as zero.
    boots: AtomicU32,
    resets_in_a_push: AtomicU32,
    /// For each writer, how many of its pushes have returned.
    pushed: [AtomicU32; 2],
}

const _: () = assert!(size_of::<Kept>() <= 1024, "memory.x keeps no more");

// SAFETY: `memory.x` sets this RAM aside, and a `Kept` is atomics, valid at any value.
unsafe extern "C" {
    #[link_name = "kept_ram"]
    safe static KEPT: Kept;
}

/// A record starts with its writer and its number, from which its length and the rest follow.
fn record(writer: usize, number: u32) -> ([u8; LONGEST], usize) {
    let mut bytes = [number as u8 ^ 0x5a; LONGEST];
    bytes[..4].copy_from_slice(&number.to_le_bytes());
    bytes[4] = writer as u8;
    (bytes, 5 + number as usize % (LONGEST - 4))
}

fn push(writer: usize) -> u32 {
    let number = KEPT.pushed[writer].load(SeqCst);
    let (bytes, len) = record(writer, number);
    assert!(KEPT.recorder.push(&bytes[..len]).is_ok(), "a push was refused");
    KEPT.pushed[writer].store(number + 1, SeqCst);
    number + 1
}

#[exception]
fn SysTick() {
    if push(HANDLER).is_multiple_of(TICKS_PER_BOOT) {
        SCB::sys_reset();
    }
}

/// Checks what the last boot left, and returns how many records are there and were overwritten.
fn read() -> (usize, u64) {
    let mut next = [0; 2];
    let summary = KEPT.recorder.snapshot(&mut [0; LANE_BYTES], |found| {
        let number = u32::from_le_bytes(*found.bytes().first_chunk().unwrap());
        let writer = usize::from(found.bytes()[4]);
        let (bytes, len) = record(writer, number);
        assert!(found.bytes() == &bytes[..len], "a record is torn");
        next[writer] = next[writer].max(number + 1);
    });
    let summary = summary.unwrap();
    let [main, handler] = KEPT.pushed.each_ref().map(|pushed| pushed.load(SeqCst));
    // The push that the reset cut short is there whole, or not at all.
    assert!((main..=main + 1).contains(&next[MAIN]), "the main loop's last record is missing");
    assert!(next[HANDLER] == handler, "the handler's last record is missing");
    let pushed = summary.records as u64 + summary.overwritten;
    assert!(pushed == u64::from(next[MAIN] + handler), "the count is wrong");
    KEPT.pushed[MAIN].store(next[MAIN], SeqCst);
    (summary.records, summary.overwritten)
}

fn fill_with_garbage() {
    let words = (&raw const KEPT.recorder).cast::<u32>().cast_mut();
    let mut random = 0x9e37_79b9_u32;
    for word in 0..size_of_val(&KEPT.recorder) / 4 {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        // SAFETY: inside the recorder's RAM, which nothing else is using.
        unsafe { words.add(word).write_volatile(random) };
    }
}

#[entry]
fn main() -> ! {
    let boot = KEPT.boots.load(SeqCst);
    KEPT.boots.store(boot + 1, SeqCst);
    if boot == 0 {
        fill_with_garbage();
        SCB::sys_reset();
    }

    let (recorder, found) = (KEPT.recorder.view(), read());
    if boot > 1 {
        // SAFETY: every writer ended with the reset.
        let held = unsafe { recorder.reclaim(|_| boot.is_multiple_of(2)) };
        KEPT.resets_in_a_push.store(KEPT.resets_in_a_push.load(SeqCst) + held as u32, SeqCst);
    }
    // SAFETY: as above, and SysTick has not started.
    let was_used = unsafe { recorder.recover() };
    assert!(was_used == (boot > 1) && read() == found && recorder.dropped() == 0);
    if boot == 1 {
        assert!(found == (0, 0), "garbage was read as records");
        hprintln!("garbage reads as empty");
    } else if boot > RESETS {
        let in_a_push = KEPT.resets_in_a_push.load(SeqCst);
        hprintln!("{} resets, at least {} of them in a push", RESETS, in_a_push);
        hprintln!("  {} records kept, {} overwritten", found.0, found.1);
        assert!(in_a_push > 0 && found.1 > 0, "the run was too calm to show anything");
        exit::exit(debug::EXIT_SUCCESS);
    }

    let mut timer = Peripherals::take().unwrap().SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(1000 + 13 * boot);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
    loop {
        push(MAIN);
    }
}
