//! The registry. Its `len` visits each slot.

use sigring_core::handle::{Handle, RegistryView};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

pub struct Objects {
    registry: &'static RegistryView<u64>,
    /// Of the first slot, one in the middle and the last. They are stale unless the slot is live.
    handles: [Handle; 3],
}

impl Objects {
    fn insert_three(&self) {
        (0..3).for_each(|object| _ = stepped(|| self.registry.insert(object)));
    }

    fn remove_three(&self) {
        self.handles.iter().for_each(|&handle| _ = self.registry.remove(handle));
    }
}

impl Scalable for Objects {
    const NAME: &str = "Registry";
    const OPERATIONS: &[Operation<Self>] = &[
        ("insert", Self::insert_three),
        ("insert into slots that lie far apart", |objects| {
            objects.remove_three();
            objects.registry.collect();
            objects.insert_three();
        }),
        ("pin, read, drop", |&Self { registry, handles }| {
            for handle in handles {
                _ = stepped(|| registry.pin(handle).map(|object| *object));
            }
        }),
        ("remove", |&Self { registry, handles }| {
            handles.into_iter().for_each(|handle| _ = stepped(|| registry.remove(handle)));
        }),
        ("collect of up to 3", |objects| {
            objects.remove_three();
            stepped(|| objects.registry.collect());
        }),
    ];

    /// Every slot has been used, so that an insert has to find a freed one.
    fn build(capacity: usize, fill: Fill) -> Self {
        let memory = memory(RegistryView::<u64>::layout(capacity).unwrap());
        let registry = &*RegistryView::init(memory, capacity).unwrap();
        let all: Vec<_> =
            (0..capacity as u64).map(|object| registry.insert(object).unwrap()).collect();
        all[fill.of(capacity)..].iter().for_each(|&handle| assert!(registry.remove(handle)));
        registry.collect();
        Self { registry, handles: [0, capacity / 2, capacity - 1].map(|number| all[number]) }
    }
}
