//! Operations on an event set, against a `BTreeSet`, and its split into passes.
#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::event::{Block, BlockLimit, Event, EventSetView, SortedEvents};
use sigring_fuzz::Memory;

/// Two bits for each field, so that requests collide.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Request(u8);

impl Request {
    fn event(self) -> Event {
        let field =
            |shift: u8| [0, 1, 1 << 31 | 1 << 15, u32::MAX][usize::from(self.0 >> shift & 3)];
        Event::new(Block(field(0) as u16), field(2) as u16, field(4)).with_flags(field(6))
    }
}

#[derive(Arbitrary, Debug)]
enum Step {
    Insert(Request),
    InsertSlice(Vec<Request>),
    Remove(Request),
    Find(Request),
    Clear,
    Split(Vec<(Request, u8, bool)>),
}

/// Each register's event, and whether it is internal.
fn registers(requests: &BTreeSet<Event>) -> Vec<(Event, bool)> {
    let mut registers: Vec<(Event, bool)> = Vec::new();
    for &event in requests {
        let base = event.with_flags(0);
        if event != base && registers.last().is_none_or(|last| last.0 != base) {
            registers.push((base, true));
        }
        registers.push((event, false));
    }
    registers
}

fn check_split(set: &SortedEvents, limits: &[BlockLimit]) {
    let limit = |event: Event| limits.iter().find(|limit| limit.block == event.block);
    let is_countable = |event: Event| match (limit(event), event.flags) {
        (None, _) => false,
        (Some(limit), 0) => limit.registers >= 1,
        (Some(limit), _) => limit.registers >= 2 && limit.accumulates,
    };
    let passes = set.passes(limits);
    assert_eq!(passes.is_ok(), set.iter().all(is_countable));
    let Ok(passes) = passes else { return };
    let mut results = Vec::new();
    for pass in passes {
        let (mut used, mut before) = (BTreeMap::new(), None);
        for slot in pass {
            let event = slot.event();
            let used = used.entry((event.block, event.instance)).or_insert(0);
            *used += 1;
            assert!(*used <= limit(event).unwrap().registers);
            assert!(event.flags == 0 || before == Some(event.with_flags(0)));
            before = Some(event);
            results.extend(slot.result().map(|place| (place, event)));
        }
        assert!(before.is_some(), "an empty pass");
    }
    results.sort_unstable();
    assert!(results.into_iter().eq(set.iter().enumerate()));
}

fuzz_target!(|input: (u8, Vec<Step>)| {
    let capacity = 1 + usize::from(input.0);
    let mut memory = Memory::new(EventSetView::layout(capacity).unwrap());
    let set = EventSetView::init(memory.bytes(), capacity).unwrap();
    let mut model = BTreeSet::new();
    for step in input.1 {
        let mut insert = |events: &[Event], fitted: bool| {
            let grown = model.iter().chain(events).copied().collect();
            assert_eq!(fitted, registers(&grown).len() <= capacity);
            if fitted {
                model = grown;
            }
        };
        match step {
            Step::Insert(request) => {
                insert(&[request.event()], set.insert(request.event()).is_ok())
            }
            Step::InsertSlice(requests) => {
                let events: Vec<_> = requests.into_iter().map(Request::event).collect();
                insert(&events, set.insert_slice(&events).is_ok());
            }
            Step::Remove(request) => {
                assert_eq!(set.remove(request.event()), model.remove(&request.event()))
            }
            Step::Find(request) => {
                let slot =
                    registers(&model).iter().position(|one| *one == (request.event(), false));
                let result = model.iter().position(|one| *one == request.event());
                let place = set.find(request.event());
                assert_eq!(place.map(|place| (place.slot, place.result)), slot.zip(result));
            }
            Step::Clear => {
                set.clear();
                model.clear();
            }
            Step::Split(limits) => {
                let limit = |(request, registers, accumulates): (Request, u8, bool)| BlockLimit {
                    block: request.event().block,
                    registers: registers.into(),
                    accumulates,
                };
                check_split(set, &limits.into_iter().map(limit).collect::<Vec<_>>());
            }
        }
        let slots = set.slots().iter().map(|slot| (slot.event(), slot.is_internal()));
        assert!(slots.eq(registers(&model)));
    }
});
