use sigring_core::{
    interval::Intervals,
    stack::{StackTable, StackTableView},
    tally::{Tally, TallyView},
};

use crate::keep;

pub fn link() {
    link! {
        | | Intervals::new([const { Tally::<8>::new() }; 2]);
        | | Intervals::new([const { StackTable::<16>::new() }; 4]);
        |keys: &Intervals<&mut TallyView>, address: u64| keys.pin().add(0, address);
        |keys: &Intervals<&mut TallyView>| (keys.take(keep), keys.dropped());
        |stacks: &Intervals<&mut StackTableView>, frames: &[u64]| stacks.pin().add(frames);
        |stacks: &Intervals<&mut StackTableView>| stacks.take(|entry| keep(entry));
    }
}
