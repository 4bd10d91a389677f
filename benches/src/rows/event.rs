//! Building an event set from a request, in nanoseconds per set.

use std::{hint::black_box, rc::Rc};

use sigring::event::{Block, Event, EventSet, GFX942};

use crate::{Case, Lap, Row};

/// Events in a lap: enough different requests that the branch predictor cannot learn them.
const EVENTS: usize = 1 << 16;
const PEERS: &[&str] = &["Vec, stable re-sort", "Vec, unstable re-sort"];

pub fn cases() -> Vec<Case> {
    [8, 32, 512].map(|size| Case::new(format!("event/{size}"), move || row(size))).into()
}

fn row(size: usize) -> Row {
    let mut rng = fastrand::Rng::with_seed(size as u64);
    let events: Rc<[Event]> = (0..EVENTS).map(|_| random_event(&mut rng)).collect();
    let mut reference = SortedVec(Vec::new());
    let expected = events.chunks(size).map(|request| reference.build(request, <[_]>::sort)).sum();

    let mut set = Box::new(EventSet::<1024>::new());
    let [mut stable, mut unstable] = [(); 2].map(|()| SortedVec(Vec::with_capacity(1024)));
    let requests = Requests { events, size, expected };
    Row::ours(requests.lap(move |request| {
        set.clear();
        set.insert_slice(request).unwrap();
        let slots = black_box(set.slots());
        digest(slots.len(), slots[slots.len() / 2].event())
    }))
    .peer(PEERS[0], requests.lap(move |request| stable.build(request, <[_]>::sort)))
    .peer(PEERS[1], requests.lap(move |request| unstable.build(request, <[_]>::sort_unstable)))
    .goal(1.5, PEERS)
}

/// Two in five events are SQ's, and a quarter of those are accumulators.
fn random_event(rng: &mut fastrand::Rng) -> Event {
    if rng.u8(..5) < 2 {
        let flags = if rng.u8(..4) == 0 { rng.u32(1..3) } else { 0 };
        Event::new(Block::SQ, 0, rng.u32(..400)).with_flags(flags)
    } else {
        Event::new(GFX942[rng.usize(1..GFX942.len())].block, rng.u16(..16), rng.u32(..128))
    }
}

fn digest(slots: usize, middle: Event) -> u64 {
    slots as u64 * 1000 + u64::from(middle.id + middle.flags)
}

struct Requests {
    events: Rc<[Event]>,
    size: usize,
    expected: u64,
}

impl Requests {
    fn lap<B: FnMut(&[Event]) -> u64>(&self, mut build: B) -> impl FnMut() -> Lap + use<B> {
        let (events, size, expected) = (self.events.clone(), self.size, self.expected);
        move || {
            let sets = (EVENTS / size) as u64;
            Lap::checked(sets, expected, || events.chunks(size).map(&mut build).sum())
        }
    }
}

/// An event and whether it was requested. An internal one keeps its accumulator's flags, so that it
/// sorts right before it.
type Entry = (Event, bool);

struct SortedVec(Vec<Entry>);

impl SortedVec {
    fn build(&mut self, request: &[Event], sort_again: impl Fn(&mut [Entry])) -> u64 {
        let entries = &mut self.0;
        entries.clear();
        entries.extend(request.iter().map(|&event| (event, true)));
        entries.sort_unstable();
        entries.dedup();
        let requested = entries.len();
        for index in 0..requested {
            let event = entries[index].0;
            if event.flags != 0 && (index == 0 || entries[index - 1].0 != event.with_flags(0)) {
                entries.push((event, false));
            }
        }
        if entries.len() > requested {
            sort_again(entries);
        }
        let (middle, requested) = black_box(&entries)[entries.len() / 2];
        digest(entries.len(), if requested { middle } else { middle.with_flags(0) })
    }
}
