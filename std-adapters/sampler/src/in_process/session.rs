//! The collector thread of the in-process sampler, which owns all that the handlers use.

use std::{
    io, process,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{Receiver, Sender, SyncSender, TryRecvError},
    },
    time::Instant,
};

use sigring_probe::{handler::Probe, sys};

use super::{
    activity::{Activity, Reading},
    watcher::ThreadWatcher,
};
use crate::{
    Error, Options,
    aggregator::{Account, Aggregator, Delivery, Part},
    clock_choice::ClockChoice,
    collector::Collector,
    memory::ChannelMemory,
    procfs, signal,
    usage::CpuTime,
    wall::WallSampler,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Interval,
    Stop,
}

/// `started` gets the memory through which to wake this thread after each request.
pub fn run(
    options: Options,
    started: &Sender<Arc<ChannelMemory>>,
    requests: &Receiver<Request>,
    outbox: SyncSender<Delivery>,
) -> Result<(), Error> {
    signal::block_all();
    let clock = ClockChoice::new(options)?;
    let memory = Arc::new(ChannelMemory::private().map_err(Error::during("map the ring"))?);
    let probe = Probe::new(memory.channel(), clock.settings).map_err(io::Error::from_raw_os_error);
    let probe = probe.map_err(Error::during("map the thread table"))?;
    let mut cursors = Vec::new();
    let mut collector = Collector::new(probe.channel, &mut cursors, &Vec::new);
    collector.read_python(options.keeps_native_frames);
    let mut aggregator = Aggregator::start(clock.coverage(), options.has_timeline, outbox)
        .map_err(Error::during("start the naming thread"))?;
    probe.code.scan(&probe.channel, &());
    probe.threads.image().store(process::id(), Relaxed);
    probe.start_process(procfs::padded_name("/proc/self/comm").unwrap_or_default());

    let mut own_threads = vec![sys::thread_id(), aggregator.symbolizer_tid];
    let wall =
        || WallSampler::start(Arc::clone(&memory), clock.settings.period, Some(&own_threads));
    collector.wall =
        options.has_wall.then(wall).transpose().map_err(Error::during("start a thread"))?;
    let poller = collector.wall.as_ref().map(|wall| wall.tid);
    own_threads.extend(poller);
    aggregator.has_wall = options.has_wall;
    let clock_signal = signal::choose();
    let mut watcher = ThreadWatcher::new(&probe, clock_signal, &own_threads);
    let account = |collector: &Collector<'_>| {
        let own = own_threads.iter().copied().map(CpuTime::of_thread).sum();
        Account {
            used: CpuTime::of_this_process().since(own),
            losses: collector.losses(),
            thread_states: None,
        }
    };
    aggregator.begin(Part::Whole, account(&collector));
    let wants_profile = signal::while_handling(&probe, clock_signal, || {
        watcher.watch(true).map_err(Error::during("list the threads in /proc/self/task"))?;
        let mut activity = Activity::new(Reading::now(poller));
        collector.drain(&[], &mut aggregator);
        let _ = started.send(Arc::clone(&memory));
        loop {
            let was_woken = match activity.is_busy() {
                true => collector.sleep(Instant::now() + activity.pause()),
                false => collector.sleep_lightly(activity.pause()),
            };
            let request = requests.try_recv();
            if let Ok(Request::Stop) | Err(TryRecvError::Disconnected) = request {
                watcher.look_for_blockers();
                return Ok(request.is_ok());
            }
            let lists = activity.update(Reading::now(poller));
            if !(lists || was_woken || request.is_ok() || watcher.is_behind() || options.has_wall) {
                watcher.check_handler();
                continue;
            }
            // With descriptors short for a moment, the next round finds the new threads.
            let _ = watcher.watch(lists);
            collector.drain(&[], &mut aggregator);
            if request.is_ok() {
                collector.flush_waits(&mut aggregator);
                let now = account(&collector);
                aggregator.explain(Vec::new(), watcher.take_obstacles());
                aggregator.finish(Part::Whole, now, Vec::new());
                aggregator.begin(Part::Whole, now);
            }
            aggregator.flush();
        }
    })?;
    aggregator.explain(Vec::new(), watcher.take_obstacles());
    drop(watcher);
    if wants_profile {
        collector.drain(&[], &mut aggregator);
        collector.flush_waits(&mut aggregator);
        aggregator.finish(Part::Whole, account(&collector), Vec::new());
    } else {
        aggregator.abandon();
    }
    Ok(())
}
