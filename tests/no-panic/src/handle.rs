use sigring_core::handle::{Handle, HandleCounter, Pinned, Registry, RegistryView};

/// Dropping one panics, so the link also shows that none of these operations drops an object.
struct Object(u64);

impl Drop for Object {
    fn drop(&mut self) {
        panic!();
    }
}

type Objects = RegistryView<Object>;

pub fn link() {
    link! {
        |number: u64| Handle::new(number).map(|handle| handle.get());
        | | HandleCounter::new();
        |counter: &HandleCounter| (counter.next(), counter.dropped());
        | | Registry::<u64, 4>::new();
        |capacity: usize| Objects::layout(capacity);
        |objects: &Objects| (objects.capacity(), objects.len(), objects.is_empty(), objects.dropped());
        |objects: &Objects, object: Object| objects.insert(object).map_err(core::mem::forget);
        |objects: &Objects, handle: Handle| objects.pin(handle);
        |objects: &Objects, handle: Handle| objects.remove(handle);
        |pinned: Pinned<Object>| pinned.0;
    }
}
