use sigring_core::event::{
    Block, BlockLimit, Event, EventSet, EventSetView, Pass, Passes, Slot, SortedEvents,
};

use crate::keep;

pub fn link() {
    link! {
        |block: Block, instance: u16, id: u32| Event::new(block, instance, id).with_flags(id);
        |slot: Slot| (slot.event(), slot.result(), slot.is_internal());
        | | EventSet::<4>::new();
        |set: &EventSet<4>| (set.capacity(), set.slots());
        |capacity: usize| EventSetView::layout(capacity);
        |set: &EventSetView| (set.capacity(), set.slots());
        |set: &SortedEvents| (set.len(), set.is_empty(), set.iter().for_each(keep));
        |set: &SortedEvents, event: Event| set.find(event);
        |set: &SortedEvents, limits: &[BlockLimit]| set.passes(limits);
        |passes: &mut Passes| (passes.len(), passes.next());
        |pass: &mut Pass| pass.next();
    }
}
