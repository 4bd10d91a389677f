//! Adds to a stack table, against a `HashMap`. Once its memory has been scribbled on, only the
//! bounds have to hold.
#![no_main]

use std::{collections::HashMap, mem::MaybeUninit};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::stack::StackTableView;
use sigring_fuzz::{Memory, Number};

#[derive(Arbitrary, Debug)]
enum Step {
    /// `shared` zeros come before the other frames, so that stacks are often alike.
    Add {
        shared: u8,
        others: Vec<Number>,
        weight: Number,
    },
    Get(Number),
    Scribble {
        word: u16,
        value: Number,
    },
}

fuzz_target!(|input: (u8, Vec<Step>)| {
    let capacity = 16 << (input.0 % 8);
    let mut memory = Memory::new(StackTableView::layout(capacity).unwrap());
    memory.bytes().fill(MaybeUninit::new(0));
    let mut model = HashMap::<Vec<u64>, (u32, u64)>::new();
    let (mut dropped, mut words, mut is_intact) = (0u64, capacity - capacity / 8, true);

    for step in input.1 {
        // SAFETY: the memory is initialized, and a step that writes to it does not use the table.
        let Ok(table) = (unsafe { StackTableView::attach(memory.raw(), capacity) }) else {
            return assert!(!is_intact, "only a scribble changes the stamp");
        };
        match step {
            Step::Add { shared, others, weight } => {
                let (mut frames, weight) = (vec![0; usize::from(shared % 20)], weight.get());
                frames.extend(others.into_iter().map(Number::get));
                let (added, known) = (table.add_weighted(&frames, weight), model.get(&frames));
                if !is_intact {
                    continue;
                }
                let count = known.map_or(0, |known| known.1).saturating_add(weight);
                if let Some(added) = added {
                    let id = known.map_or(added.id, |known| known.0);
                    assert_eq!((added.id, added.count, added.is_new), (id, count, known.is_none()));
                    words -= usize::from(added.is_new) * (frames.len() + 2);
                    model.insert(frames, (id, count));
                } else {
                    let is_full = frames.len() + 2 > words || model.len() >= 64.min(capacity / 8);
                    assert!(count > StackTableView::MAX_COUNT || known.is_none() && is_full);
                    dropped = dropped.saturating_add(weight);
                }
                assert_eq!(table.dropped(), dropped);
            }
            Step::Get(id) => {
                let id = id.get() as u32;
                let frames = table.get(id).map(|entry| Vec::from_iter(entry.frames()));
                let expected = model.iter().find(|(_, known)| known.0 == id);
                assert!(!is_intact || frames.as_ref() == expected.map(|(frames, _)| frames));
                let all = table.iter().map(|e| (Vec::from_iter(e.frames()), (e.id, e.count)));
                assert!(HashMap::from_iter(all) == model || !is_intact);
            }
            Step::Scribble { word, value } => {
                let words = memory.bytes().as_chunks_mut::<8>().0;
                let place = usize::from(word) % words.len();
                words[place] = value.get().to_ne_bytes().map(MaybeUninit::new);
                is_intact = false;
            }
        }
    }
});
