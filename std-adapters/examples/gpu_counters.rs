//! From counter requests to values read back from a store.
//!
//! It requests events, splits them into passes, and registers each pass under a handle. A signal
//! stands in for the GPU's interrupt at the end of a dispatch: its handler looks the pass up, reads
//! the simulated registers and pushes a record. A drain thread stores the records, which are then
//! read back by handle and position, and checked.

use std::{
    collections::BTreeMap,
    error::Error,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use sigring::{
    event::{Block, Event, EventSet, GFX942, Slot},
    futex,
    handle::{Handle, Registry},
    ring::{record::RecordRing, wakeup::Wakeup},
    store::{CounterId, Detail, Dispatch, Drain, KernelId, Store, push_record},
};

const DISPATCHES: u64 = 500;
const MAX_EVENTS: usize = 16;

/// One pass: what to program into the registers, and the store's ids for the results.
struct Request {
    slots: Vec<Slot>,
    counters: Vec<CounterId>,
    kernel: KernelId,
}

static REQUESTS: Registry<Request, 8> = Registry::new();
/// Room for the whole run, so that the check does not depend on how threads are scheduled.
static RING: RecordRing<2, { 1 << 18 }> = RecordRing::new();
static WAKEUP: Wakeup = Wakeup::new();
/// What the GPU has just finished. `raise` runs the handler on the thread that set these.
static FINISHED_HANDLE: AtomicU64 = AtomicU64::new(0);
static FINISHED_DISPATCH: AtomicU64 = AtomicU64::new(0);

fn simulated_register(event: Event, dispatch: u64) -> f64 {
    (dispatch * 1000 + u64::from(event.block.0) * 50 + u64::from(event.id + event.flags)) as f64
}

extern "C" fn on_dispatch_finished(_signal: libc::c_int) {
    let Some(handle) = Handle::new(FINISHED_HANDLE.load(Relaxed)) else { return };
    let Ok(request) = REQUESTS.pin(handle) else { return };
    let id = FINISHED_DISPATCH.load(Relaxed);

    let results = request.slots.iter().filter_map(|slot| {
        let counter = *request.counters.get(slot.result()?)?;
        Some((counter, simulated_register(slot.event(), id)))
    });
    let mut values = [(CounterId(0), 0.0); MAX_EVENTS];
    let len = values.iter_mut().zip(results).map(|(value, result)| *value = result).count();
    let dispatch = Dispatch::new(id, request.kernel).with(Detail::Handle, handle.get());
    // The ring counts what it refuses.
    let _ = push_record(RING.view(), &dispatch, &values[..len]);
    futex::notify(&WAKEUP, 1);
}

fn finish_dispatch(handle: Handle, id: u64) {
    FINISHED_HANDLE.store(handle.get(), Relaxed);
    FINISHED_DISPATCH.store(id, Relaxed);
    // SAFETY: `main` has installed a handler for this signal.
    unsafe { libc::raise(libc::SIGUSR1) };
}

fn main() -> Result<(), Box<dyn Error>> {
    // The accumulator brings its base along, and five TCC events are one too many for a pass.
    let mut events = EventSet::<MAX_EVENTS>::new();
    events.insert(Event::new(Block::SQ, 0, 4))?;
    events.insert(Event::new(Block::SQ, 0, 5).with_flags(1))?;
    events.insert_slice(&[17, 19, 3, 21, 22].map(|id| Event::new(Block::TCC, 0, id)))?;

    let store = Arc::new(Store::temporary()?);
    let kernel = store.kernel("vector_add")?;
    let name = |event: Event| format!("block{}_event{}_{}", event.block.0, event.id, event.flags);
    let counters: Vec<_> =
        events.iter().map(|event| store.counter(&name(event))).collect::<Result<_, _>>()?;
    let mut handles = Vec::new();
    for pass in events.passes(GFX942)? {
        let request = Request { slots: pass.collect(), counters: counters.clone(), kernel };
        handles.push(REQUESTS.insert(request)?);
    }

    let (sender, stored) = mpsc::channel();
    let drain = Drain::spawn_with_wakeup(
        RING.consumer()?,
        &WAKEUP,
        store.clone(),
        move |position, record| {
            let _ = sender.send((record.dispatch.get(Detail::Handle), position));
        },
    )?;
    let handler = on_dispatch_finished as extern "C" fn(libc::c_int);
    // SAFETY: the handler calls only handler-safe operations.
    if unsafe { libc::signal(libc::SIGUSR1, handler as libc::sighandler_t) } == libc::SIG_ERR {
        return Err(io::Error::last_os_error().into());
    }
    for &handle in &handles {
        (0..DISPATCHES).for_each(|id| finish_dispatch(handle, id));
        // From here the handle is stale, and a late interrupt records nothing.
        REQUESTS.remove(handle);
        finish_dispatch(handle, DISPATCHES);
    }
    let records = drain.finish()?;
    REQUESTS.collect();

    let mut positions = BTreeMap::<_, Vec<_>>::new();
    for (handle, position) in stored {
        positions.entry(handle).or_default().push(position);
    }
    let mut values = BTreeMap::new();
    for handle in &handles {
        let positions = &positions[&Some(handle.get())];
        println!("handle {handle}: {} records", positions.len());
        for &position in positions {
            let record = store.read(position)?;
            for (counter, value) in record.values {
                values.insert((record.dispatch.id, counter), value);
            }
        }
    }

    assert_eq!((handles.len(), records, RING.dropped()), (2, 2 * DISPATCHES, 0));
    assert_eq!(values.len(), events.len() * DISPATCHES as usize);
    for event in events.iter() {
        let counter = store.counter(&name(event))?;
        for id in 0..DISPATCHES {
            assert_eq!(values[&(id, counter)], simulated_register(event, id));
        }
    }
    println!("{} values of {} events read back as recorded", values.len(), events.len());
    Ok(())
}
