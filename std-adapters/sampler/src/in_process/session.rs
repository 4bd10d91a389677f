//! The collector thread of the in-process sampler, which owns all that the handlers use.

use std::{
    io, process,
    sync::{
        atomic::Ordering::Relaxed,
        mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    time::Duration,
};

use sigring_probe::{handler::Probe, sys};

use super::{signal, watcher::ThreadWatcher};
use crate::{
    Error, Options,
    aggregator::{Account, Aggregator, Delivery, Part},
    clock_choice::ClockChoice,
    collector::Collector,
    memory::ChannelMemory,
    usage::CpuTime,
};

/// Nothing tells of a new thread, so the collector has to look.
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Interval,
    Stop,
}

pub fn run(
    options: Options,
    started: &Sender<()>,
    requests: &Receiver<Request>,
    outbox: SyncSender<Delivery>,
) -> Result<(), Error> {
    signal::block_all();
    let clock = ClockChoice::new(options)?;
    let memory = ChannelMemory::private().map_err(Error::during("map the ring"))?;
    let probe = Probe::new(memory.channel(), clock.settings).map_err(io::Error::from_raw_os_error);
    let probe = probe.map_err(Error::during("map the thread table"))?;
    let mut cursors = Vec::new();
    let mut collector = Collector::new(probe.channel, &mut cursors, &Vec::new);
    let mut aggregator = Aggregator::start(clock.coverage(), options.has_timeline, outbox)
        .map_err(Error::during("start the naming thread"))?;
    probe.code.scan(&probe.channel, &());
    probe.threads.image().store(process::id(), Relaxed);
    probe.start_process(name_of_process());

    let own_threads = [sys::thread_id(), aggregator.symbolizer_tid];
    let clock_signal = signal::choose();
    let mut watcher = ThreadWatcher::new(&probe, clock_signal, own_threads);
    let account = |collector: &Collector<'_>| {
        let own = own_threads.map(CpuTime::of_thread).into_iter().sum();
        Account { used: CpuTime::of_this_process().since(own), losses: collector.losses() }
    };
    aggregator.begin(Part::Whole, account(&collector));
    let wants_profile = signal::while_handling(&probe, clock_signal, || {
        watcher.watch().map_err(Error::during("list the threads in /proc/self/task"))?;
        let _ = started.send(());
        loop {
            let request = requests.recv_timeout(BETWEEN_LOOKS);
            if let Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) = request {
                watcher.look_for_blockers();
                return Ok(request.is_ok());
            }
            // With descriptors short for a moment, the next round finds the new threads.
            let _ = watcher.watch();
            collector.drain(&[], &mut aggregator);
            if request.is_ok() {
                let now = account(&collector);
                aggregator.finish(Part::Whole, now, watcher.take_remarks());
                aggregator.begin(Part::Whole, now);
            }
            aggregator.flush();
        }
    })?;
    let remarks = watcher.take_remarks();
    drop(watcher);
    if wants_profile {
        collector.drain(&[], &mut aggregator);
        aggregator.finish(Part::Whole, account(&collector), remarks);
    } else {
        aggregator.abandon();
    }
    Ok(())
}

/// The main thread's name, padded with zeros.
fn name_of_process() -> [u8; 16] {
    let text = std::fs::read("/proc/self/comm").unwrap_or_default();
    let text = text.strip_suffix(b"\n").unwrap_or(&text);
    std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))
}
