//! Finding out by polling what the preload library learns by interposing: new threads, and changes
//! of modules.

use std::{
    collections::BTreeSet,
    ffi::{c_int, c_void},
    fs, io, process,
    sync::atomic::Ordering::Relaxed,
    time::Instant,
};

use crate::sampler::{
    collector::Collector,
    probe::{SIGNAL, handler::Probe, sys},
};

/// With thousands of threads, listing them still takes only one part in this many of a core.
const SCAN_SHARE: u32 = 20;

pub struct Watcher<'a> {
    probe: &'a Probe<'a>,
    /// Those with a clock, or that were refused one.
    threads: BTreeSet<u32>,
    next_scan: Option<Instant>,
    /// The loader's counts of loads and unloads.
    loads: (u64, u64),
    blockers: BTreeSet<u32>,
    last_examined: u32,
}

impl<'a> Watcher<'a> {
    pub fn new(probe: &'a Probe<'a>) -> Self {
        let (threads, blockers) = Default::default();
        Self { probe, threads, next_scan: None, loads: (0, 0), blockers, last_examined: 0 }
    }

    pub fn watch(&mut self, collector: &mut Collector<'_>) -> io::Result<()> {
        let loads = loader_counts();
        if loads != self.loads {
            if loads.1 != self.loads.1 {
                self.probe.channel.control.process(process::id()).epoch.fetch_add(1, Relaxed);
            }
            collector.reread_maps(process::id());
            self.loads = loads;
        }
        let now = Instant::now();
        if self.next_scan.is_none_or(|next| now >= next) {
            self.scan_threads()?;
        }
        // One thread a round, in turn.
        let next = self.threads.range(self.last_examined + 1..).next().or(self.threads.first());
        if let Some(&tid) = next {
            self.last_examined = tid;
            self.blockers.extend(holds_back_a_beat(tid).then_some(tid));
        }
        Ok(())
    }

    fn scan_threads(&mut self) -> io::Result<()> {
        let spent = cpu_time();
        let mut living = BTreeSet::new();
        for entry in fs::read_dir("/proc/self/task")? {
            living.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
        }
        living.remove(&sys::thread_id());
        self.next_scan = Some(Instant::now() + (cpu_time() - spent) * SCAN_SHARE);

        // The listing can skip a thread while another exits, so an absence is checked.
        for &tid in self.threads.difference(&living.clone()) {
            if fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true) {
                living.insert(tid);
            } else {
                self.probe.threads.remove(tid);
            }
        }
        for &tid in living.difference(&self.threads) {
            let started = self.probe.start_thread(tid, None, tid == std::process::id());
            // One that has ended since the listing lacks nothing.
            if started == Ok(true) || fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(true) {
                self.probe.count_shortfall(started);
            }
        }
        self.threads = living;
        Ok(())
    }

    pub fn look_for_blockers(&mut self) {
        self.blockers.extend(self.threads.iter().filter(|tid| holds_back_a_beat(**tid)));
    }

    /// Stops the clocks, and says what the report should add. No handler may use the probe.
    pub fn finish(self) -> Option<String> {
        let count = self.blockers.len();
        (count > 0)
            .then(|| format!("{count} of the threads blocked SIGURG, and went unsampled meanwhile"))
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.threads.iter().for_each(|tid| self.probe.threads.remove(*tid));
    }
}

fn cpu_time() -> std::time::Duration {
    let mut time = sys::timespec(0);
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    std::time::Duration::from_nanos(sys::nanos(time))
}

/// Whether our signal is pending on a thread because the program blocks it there.
fn holds_back_a_beat(tid: u32) -> bool {
    // Only our handler and libc itself, both briefly, block libc's cancellation signal.
    const CANCEL: c_int = 32;
    let status = fs::read(format!("/proc/self/task/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let has = |field: &str, signal: c_int| {
        let set = status.lines().find_map(|line| line.strip_prefix(field));
        set.and_then(|set| u64::from_str_radix(set.trim(), 16).ok())
            .is_some_and(|set| set >> (signal - 1) & 1 != 0)
    };
    has("SigPnd:", SIGNAL) && has("SigBlk:", SIGNAL) && !has("SigBlk:", CANCEL)
}

fn loader_counts() -> (u64, u64) {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        counts: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes `info`, and `counts` is the pair below.
        unsafe { counts.cast::<(u64, u64)>().write(((*info).dlpi_adds, (*info).dlpi_subs)) };
        1
    }
    let mut counts = (0u64, 0u64);
    // SAFETY: the callback writes only `counts`.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut counts).cast()) };
    counts
}
