//! The tracking itself, written once over any storage.

use heapless::{Deque, deque::DequeView};

use super::Retired;
use crate::waitcnt::{
    Counter, Instruction, Lane,
    instruction::{Kind, Slot},
};

pub(super) const COUNTERS: usize = Counter::ALL.len();

const ALL_TO_ZERO: [Slot; COUNTERS] = {
    let (mut limits, mut index) = ([Slot { counter: Counter::Vm, value: 0 }; COUNTERS], 0);
    while index < COUNTERS {
        limits[index].counter = Counter::ALL[index];
        index += 1;
    }
    limits
};

#[derive(Clone, Copy)]
pub(super) struct Pending {
    id: u32,
    lane: Lane,
}

pub(super) type Queue<const N: usize> = Deque<Pending, N>;

/// The pending operations of each counter, oldest first.
pub(super) trait Queues: Send + Sync {
    fn of(&self, counter: Counter) -> &DequeView<Pending>;
    fn of_mut(&mut self, counter: Counter) -> &mut DequeView<Pending>;
}

impl<const N: usize> Queues for [Queue<N>; COUNTERS] {
    #[inline]
    fn of(&self, counter: Counter) -> &DequeView<Pending> {
        &self[counter as usize]
    }

    #[inline]
    fn of_mut(&mut self, counter: Counter) -> &mut DequeView<Pending> {
        &mut self[counter as usize]
    }
}

pub(super) struct State<Q: ?Sized> {
    pub dropped: u64,
    /// Per counter, a bit for each lane that may have an operation pending.
    pub lanes: [u8; COUNTERS],
    pub queues: Q,
}

impl<Q: Queues + ?Sized> State<Q> {
    #[inline]
    pub fn step(&mut self, instruction: &Instruction, id: u32, mut retire: impl FnMut(Retired)) {
        // Most instructions leave here, on a branch that is cheaper than a jump table.
        if instruction.kind == Kind::Other {
            return;
        }
        if instruction.kind == Kind::Operation {
            for slot in instruction.slots() {
                self.issue(Pending { id, lane: slot.lane() });
            }
            return;
        }
        let limits = if instruction.kind == Kind::Idle {
            self.forget(Counter::X);
            &ALL_TO_ZERO
        } else {
            instruction.slots()
        };
        for limit in limits {
            self.wait(limit.counter, limit.value, &mut retire);
        }
    }

    pub fn forget(&mut self, counter: Counter) {
        self.queues.of_mut(counter).clear();
        self.lanes[counter as usize] = 0;
    }

    #[inline]
    fn issue(&mut self, operation: Pending) {
        let (counter, bit) = (operation.lane.counter, 1 << operation.lane.position());
        if self.lanes[counter as usize] != bit {
            if counter.holds_one_lane() {
                self.forget(counter);
            }
            self.lanes[counter as usize] |= bit;
        }
        let queue = self.queues.of_mut(counter);
        if queue.is_full() {
            // Only younger operations decide a fate, so losing the oldest changes no other answer.
            queue.pop_front();
            self.dropped = self.dropped.saturating_add(1);
        }
        let _has_room = queue.push_back(operation);
    }

    #[inline]
    fn wait(&mut self, counter: Counter, count: u8, retire: &mut impl FnMut(Retired)) {
        let lanes = &mut self.lanes[counter as usize];
        let queue = self.queues.of_mut(counter);
        if count == 0 {
            let (older, newer) = queue.as_slices();
            older
                .iter()
                .chain(newer)
                .for_each(|&Pending { id, .. }| retire(Retired { id, counter }));
            queue.clear();
            *lanes = 0;
        } else if lanes.is_power_of_two() {
            for younger in (0..queue.storage_len()).rev() {
                match queue.pop_front_if(|oldest| oldest.lane.is_finished(count, younger)) {
                    Some(Pending { id, .. }) => retire(Retired { id, counter }),
                    None => break,
                }
            }
        } else {
            *lanes = wait_on_mixed_lanes(queue, count, retire);
        }
    }
}

/// Turns the queue over once, keeping what is not proved finished. Returns the lanes that remain.
// A call would make the caller keep what `retire` captures in memory, at every instruction.
#[inline(always)]
fn wait_on_mixed_lanes(
    queue: &mut DequeView<Pending>,
    count: u8,
    retire: &mut impl FnMut(Retired),
) -> u8 {
    let mut ahead = [0_usize; Lane::PER_COUNTER];
    for operation in queue.iter() {
        ahead[operation.lane.position()] += 1;
    }
    let mut lanes = 0;
    for _ in 0..queue.storage_len() {
        let Some(operation @ Pending { id, lane }) = queue.pop_front() else { break };
        ahead[lane.position()] -= 1;
        if lane.is_finished(count, ahead[lane.position()]) {
            retire(Retired { id, counter: lane.counter });
        } else {
            lanes |= 1 << lane.position();
            let _has_room = queue.push_back(operation);
        }
    }
    lanes
}
