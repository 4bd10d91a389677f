//! Operations on an SPSC ring, against a `VecDeque`.
#![no_main]

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::spsc::{PushError, SpscRing, SpscRingView};
use sigring_fuzz::Memory;

#[derive(Arbitrary, Debug)]
enum Storage {
    Inline { before_wrap: u8 },
    Provided { capacity_log: u8 },
}

#[derive(Arbitrary, Debug)]
enum Step {
    ToggleProducer,
    ToggleConsumer,
    Push { held: bool },
    PushSlice { held: bool, len: u8 },
    PushAll(u8),
    Pop,
    PopSlice(u8),
    WriteChunk { max_len: u8, len: u8 },
    ReadChunk { max_len: u8, len: u8 },
    TakeOver,
    Clear,
}

fn run(ring: &SpscRingView<u32>, steps: Vec<Step>) {
    let (mut model, mut dropped) = (VecDeque::new(), 0);
    let (mut producer, mut consumer) = (ring.producer().ok(), ring.consumer().ok());
    let mut items = 0..;
    for step in steps {
        let room = ring.capacity() - model.len();
        match (step, &mut producer, &mut consumer) {
            (Step::ToggleProducer, ..) => producer = ring.producer().ok(),
            (Step::ToggleConsumer, ..) => consumer = ring.consumer().ok(),
            (Step::Push { held }, producer, _) => {
                let item = items.next().unwrap();
                let expected = match room {
                    _ if !held && producer.is_some() => Err(PushError::Busy(item)),
                    0 => Err(PushError::Full(item)),
                    _ => Ok(()),
                };
                let result = match producer {
                    Some(producer) if held => producer.push(item),
                    _ => ring.push(item),
                };
                assert_eq!(result, expected);
                model.extend(result.is_ok().then_some(item));
                dropped += usize::from(result.is_err());
            }
            (Step::PushSlice { held, len }, producer, _) => {
                let batch: Vec<_> = items.by_ref().take(usize::from(len % 40)).collect();
                let expected = if !held && producer.is_some() { 0 } else { room.min(batch.len()) };
                let pushed = match producer {
                    Some(producer) if held => producer.push_slice(&batch),
                    _ => ring.push_slice(&batch),
                };
                assert_eq!(pushed, expected);
                model.extend(&batch[..pushed]);
                dropped += batch.len() - pushed;
            }
            (Step::PushAll(len), producer, _) => {
                let batch: Vec<_> = items.by_ref().take(usize::from(len % 40)).collect();
                let result = match producer {
                    Some(producer) => producer.push_all(&batch),
                    None => ring.push_all(&batch),
                };
                assert_eq!(result.is_ok(), batch.len() <= room);
                match result {
                    Ok(()) => model.extend(batch),
                    Err(_) => dropped += batch.len(),
                }
            }
            (Step::Pop, _, Some(consumer)) => assert_eq!(consumer.pop(), model.pop_front()),
            (Step::PopSlice(len), _, Some(consumer)) => {
                let mut buffer = vec![0; usize::from(len % 40)];
                let expected: Vec<_> = model.drain(..buffer.len().min(model.len())).collect();
                let popped = consumer.pop_slice(&mut buffer);
                assert_eq!(buffer[..popped], expected);
            }
            (Step::Clear, _, Some(consumer)) => assert_eq!(consumer.clear(), model.drain(..).len()),
            (Step::WriteChunk { max_len, len }, Some(producer), _) => {
                let batch: Vec<_> = items.by_ref().take(len.into()).collect();
                let pushed = producer.write_chunk_uninit(max_len.into()).commit_from(batch.clone());
                assert_eq!(pushed, room.min(max_len.min(len).into()));
                model.extend(&batch[..pushed]);
            }
            (Step::ReadChunk { max_len, len }, _, Some(consumer)) => {
                let chunk = consumer.read_chunk(max_len.into());
                let (first, second) = chunk.as_slices();
                assert!(first.iter().chain(second).eq(model.iter().take(max_len.into())));
                model.drain(..chunk.len().min(len.into()));
                chunk.commit(len.into());
                assert_eq!(consumer.peek(), model.front());
            }
            (Step::TakeOver, producer, consumer) => {
                std::mem::forget((producer.take(), consumer.take()));
                // SAFETY: both ends were forgotten.
                let ends = unsafe { (ring.take_over_producer(), ring.take_over_consumer()) };
                (*producer, *consumer) = (Some(ends.0), Some(ends.1));
            }
            (Step::Pop | Step::PopSlice(_) | Step::ReadChunk { .. } | Step::Clear, _, None) => {}
            (Step::WriteChunk { .. }, None, _) => {}
        }
        assert_eq!((ring.len(), ring.dropped()), (model.len(), dropped as u64));
    }
}

fuzz_target!(|input: (Storage, Vec<Step>)| match input {
    (Storage::Inline { before_wrap }, steps) => {
        run(&SpscRing::<_, 8>::starting_at(u32::from(before_wrap).wrapping_neg()), steps);
    }
    (Storage::Provided { capacity_log }, steps) => {
        let capacity = 1 << (capacity_log % 7);
        let mut memory = Memory::new(SpscRingView::<u32>::layout(capacity).unwrap());
        run(SpscRingView::init(memory.bytes(), capacity).unwrap(), steps);
    }
});
