//! Rows of chunks: numbers are made where they will lie in the ring, and added up there.

use std::{hint, mem::MaybeUninit};

use sigring::ring::spsc::{Consumer, Producer};

use super::{CAPACITY, harness, hold, ring};
use crate::{Lap, Row};

/// It does not divide the capacity, so some chunks go round the ring's end.
const CHUNK: usize = 48;
const ITEMS: u64 = CHUNK as u64 * 16_384;

pub fn row(two_threads: bool) -> Row {
    let ring = ring::<u64>();
    let (producer, consumer) = rtrb::RingBuffer::new(CAPACITY);
    let (mut producer, mut consumer) = (Some(producer), Some(consumer));
    Row::ours(move || lap(two_threads, &mut ring.producer().ok(), &mut ring.consumer().ok()))
        .peer("rtrb", move || lap(two_threads, &mut producer, &mut consumer))
        .goal(1.0, &["rtrb"])
}

fn lap(
    two_threads: bool,
    producer: &mut Option<impl Make>,
    consumer: &mut Option<impl Sum>,
) -> Lap {
    let (starts, sum) = ((0..ITEMS).step_by(CHUNK), ITEMS * (ITEMS - 1) / 2);
    if !two_threads {
        let both = |p: &mut _, c: &mut _| {
            starts.filter(|&n| Make::make(p, n)).flat_map(|_| Sum::sum(c)).sum()
        };
        return Lap::checked(ITEMS, sum, || hold(producer, consumer, both));
    }
    harness::on_two_threads(
        ITEMS,
        sum,
        || {
            hold(producer, &mut Some(()), |end, ()| {
                starts.clone().for_each(|start| until(|| end.make(start).then_some(())));
                0
            })
        },
        || {
            hold(consumer, &mut Some(()), |end, ()| {
                starts.clone().map(|_| until(|| end.sum())).sum()
            })
        },
    )
}

#[inline(always)]
fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(result) => return result,
            None => hint::spin_loop(),
        }
    }
}

trait Make: Send {
    /// Pushes a whole chunk of the numbers from `start`, or nothing.
    fn make(&mut self, start: u64) -> bool;
}

trait Sum: Send {
    /// Pops a whole chunk, or nothing.
    fn sum(&mut self) -> Option<u64>;
}

#[inline(always)]
fn number(start: u64, (first, second): (&mut [MaybeUninit<u64>], &mut [MaybeUninit<u64>])) {
    for (start, slots) in [(start + first.len() as u64, second), (start, first)] {
        slots.iter_mut().enumerate().for_each(|(place, slot)| _ = slot.write(start + place as u64));
    }
}

#[inline(always)]
fn add_up((first, second): (&[u64], &[u64])) -> u64 {
    first.iter().sum::<u64>() + second.iter().sum::<u64>()
}

impl Make for Producer<'_, u64> {
    #[inline(always)]
    fn make(&mut self, start: u64) -> bool {
        let mut chunk = self.write_chunk_uninit(CHUNK);
        if chunk.len() < CHUNK {
            return false;
        }
        number(start, chunk.as_mut_slices());
        // SAFETY: every slot was just set.
        unsafe { chunk.commit(CHUNK) };
        true
    }
}

impl Make for rtrb::Producer<u64> {
    #[inline(always)]
    fn make(&mut self, start: u64) -> bool {
        let Ok(mut chunk) = self.write_chunk_uninit(CHUNK) else { return false };
        number(start, chunk.as_mut_slices());
        // SAFETY: every slot was just set.
        unsafe { chunk.commit_all() };
        true
    }
}

impl Sum for Consumer<'_, u64> {
    #[inline(always)]
    fn sum(&mut self) -> Option<u64> {
        let chunk = Some(self.read_chunk(CHUNK)).filter(|chunk| chunk.len() == CHUNK)?;
        let sum = add_up(chunk.as_slices());
        chunk.commit(CHUNK);
        Some(sum)
    }
}

impl Sum for rtrb::Consumer<u64> {
    #[inline(always)]
    fn sum(&mut self) -> Option<u64> {
        let chunk = self.read_chunk(CHUNK).ok()?;
        let sum = add_up(chunk.as_slices());
        chunk.commit_all();
        Some(sum)
    }
}
