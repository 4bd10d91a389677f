//! Finding out whether this kernel raises a CPU timer's signal inside system calls. Its version does not
//! tell, since distributions backport the change that defers it.

use std::{
    fs::File,
    io, mem,
    os::fd::AsRawFd,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use sigring_probe::{
    clock::{
        TimerSafety,
        kernel::{self, CpuClock, KernelThread},
        weights::CpuTimes,
    },
    signal::{SIGNAL, bit},
    sys,
};

use crate::signal;

/// One read fills the same buffer again and again, so that nearly every tick lands inside one.
const BUFFER_BYTES: usize = 64 << 10;
const BUFFERS_PER_READ: usize = 1024;
/// The trial goes on until the chance that each of its ticks fell between two reads is below this.
const MAX_CHANCE_OF_ERROR: f64 = 1e-5;
/// One short read may be the doing of another signal, such as a debugger's.
const SHORT_READS: u32 = 2;
/// For a thread that no tick finds, whose timer then never fires either.
const MAX_TICKS_OF_CPU_TIME: u64 = 100;

/// The first call takes two or three scheduler ticks of CPU time, and twice that on a kernel that does not defer.
pub fn timer_safety() -> TimerSafety {
    const ALL: [TimerSafety; 3] =
        [TimerSafety::Deferred, TimerSafety::UserTimeOnly, TimerSafety::Unsafe];
    // Not a `OnceLock`, which a fork in the middle would leave locked.
    static KNOWN: AtomicU8 = AtomicU8::new(u8::MAX);
    if let Some(known) = ALL.get(usize::from(KNOWN.load(Relaxed))) {
        return *known;
    }
    let trial = thread::Builder::new().spawn(|| {
        let _handler = signal::Installed::for_signal(SIGNAL);
        sys::change_mask(libc::SIG_SETMASK, !bit(SIGNAL));
        io::Result::Ok(match cuts_reads_short(CpuClock::Exact)? {
            false => TimerSafety::Deferred,
            true if !cuts_reads_short(CpuClock::User)? => TimerSafety::UserTimeOnly,
            true => TimerSafety::Unsafe,
        })
    });
    match trial.and_then(|trial| trial.join().expect("the trial does not panic")) {
        Ok(found) => {
            KNOWN.store(found as u8, Relaxed);
            found
        }
        // As in a chroot with no `/dev`. Only a kernel that has no ticks makes this timer unsafe.
        Err(_) => TimerSafety::UserTimeOnly,
    }
}

fn cuts_reads_short(clock: CpuClock) -> io::Result<bool> {
    let (zeros, mut buffer) = (File::open("/dev/zero")?, vec![0u8; BUFFER_BYTES]);
    let part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let (parts, thread, tick) =
        ([part; BUFFERS_PER_READ], KernelThread(sys::thread_id()), kernel::tick());
    let timer =
        thread.start_timer(clock, SIGNAL, 0, tick / 16).map_err(io::Error::from_raw_os_error)?;
    let is_short = |parts: &[libc::iovec]| {
        // SAFETY: each part is the writable buffer.
        let read = unsafe { libc::readv(zeros.as_raw_fd(), parts.as_ptr(), parts.len() as i32) };
        read != (BUFFER_BYTES * parts.len()) as isize
    };
    let (start, give_up) = (Instant::now(), thread.exact() + MAX_TICKS_OF_CPU_TIME * tick);
    let (mut ticked, mut ticks, mut between_reads) = (thread.user_and_system(), 0, Duration::ZERO);
    let mut short_reads = 0;
    while short_reads < SHORT_READS {
        short_reads += u32::from(is_short(&parts));
        // Under an emulator, entering and leaving the kernel is a large part of the time.
        let end_of_read = Instant::now();
        ticks += i32::from(mem::replace(&mut ticked, thread.user_and_system()) != ticked);
        let is_late = thread.exact() >= give_up;
        between_reads += end_of_read.elapsed();
        let share = (2.0 * between_reads.div_duration_f64(start.elapsed())).clamp(0.002, 0.7);
        if is_late || share.powi(ticks / (1 + 4 * short_reads as i32)) < MAX_CHANCE_OF_ERROR {
            break;
        }
    }
    kernel::stop_timer(timer);
    Ok(short_reads == SHORT_READS)
}
