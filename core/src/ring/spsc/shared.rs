//! The memory that both ends see.
//!
//! Positions count items since the start and wrap at 2³². The slots from `head` to `tail` hold
//! items and are the consumer's; the others are the producer's. Each end writes only its own
//! position, after it is done with the slots that this hands over.

use core::{cell::UnsafeCell, mem::MaybeUninit, ptr};

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU32, Claim, Losses, Ordering, Shadow, Storage, const_fn};

pub(super) type Slot<T> = UnsafeCell<MaybeUninit<T>>;
pub(super) type Shared<T> = Storage<Header, [Slot<T>]>;

pub(super) struct Header {
    /// The next position to pop.
    pub(super) head: CachePadded<AtomicU32>,
    /// The next position to push, from `head` to `head` plus the capacity.
    pub(super) tail: CachePadded<AtomicU32>,
    /// Apart from the positions, so that neither a claim nor a loss takes a line from the other end.
    pub(super) producer: CachePadded<ProducerSide>,
    pub(super) consumer: Claim,
    /// One unit for each slot.
    shadow: Shadow,
}

pub(super) struct ProducerSide {
    pub(super) claim: Claim,
    /// Items that found no room. Only the holder of the claim adds to it.
    pub(super) full: Losses,
    /// Items that found the claim taken.
    pub(super) busy: Losses,
    pub(super) refused_claims: Losses,
}

impl Header {
    const_fn! {
        pub(super) fn new(position: u32, capacity: usize) -> Self {
            Self {
                head: CachePadded::new(AtomicU32::new(position)),
                tail: CachePadded::new(AtomicU32::new(position)),
                producer: CachePadded::new(ProducerSide {
                    claim: Claim::new(),
                    full: Losses::new(), busy: Losses::new(),
                    refused_claims: Losses::new(),
                }),
                consumer: Claim::new(),
                shadow: Shadow::new(capacity),
            }
        }
    }
}

impl<T> Shared<T> {
    /// The capacity, a power of two up to 2³¹, as a distance between positions.
    #[inline(always)]
    pub(super) fn lap(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline(always)]
    fn index(&self, position: u32) -> usize {
        position as usize & (self.slots.len() - 1)
    }

    /// The slots at `index..index + len`, which the caller is about to use.
    #[inline(always)]
    fn run(&self, index: usize, len: usize) -> *mut [T] {
        // Taking an item out counts as a write too.
        self.header.shadow.write(index..index + len);
        let first = UnsafeCell::raw_get(self.slots.as_ptr().wrapping_add(index));
        ptr::slice_from_raw_parts_mut(first.cast(), len)
    }

    /// The slot of `position`.
    #[inline(always)]
    pub(super) fn slot(&self, position: u32) -> *mut T {
        self.run(self.index(position), 1).cast()
    }

    /// The slots of up to a lap from `position`: those before the array's end, and those after.
    #[inline(always)]
    pub(super) fn runs(&self, position: u32, len: usize) -> (*mut [T], *mut [T]) {
        let index = self.index(position);
        let first = len.min(self.slots.len() - index);
        (self.run(index, first), self.run(0, len - first))
    }

    /// Drops the unread items, all of them even if one panics. Only a ring's `Drop` calls this.
    pub(super) fn drop_items(&mut self) {
        struct Run<T>(*mut [T]);
        impl<T> Drop for Run<T> {
            fn drop(&mut self) {
                // SAFETY: these slots hold items, and the ring is never used again.
                unsafe { self.0.drop_in_place() }
            }
        }
        let head = self.header.head.load(Ordering::Relaxed);
        let len = self.header.tail.load(Ordering::Relaxed).wrapping_sub(head);
        let (first, second) = self.runs(head, len as usize);
        drop((Run(first), Run(second)));
    }
}
