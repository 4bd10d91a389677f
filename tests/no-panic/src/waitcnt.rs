use sigring_core::waitcnt::{
    Counter, DecodeError, Instruction, Lane, LateWrite, Operands, Registers, Target, Tracker,
    TrackerView, VgprBanks,
};

use crate::keep;

pub fn link() {
    link! {
        |name: &str, target: Target| (Target::from_name(name), target.name());
        |counter: Counter, lane: Lane| (counter.name(), lane.counter());
        |line: &str, target: Target| Instruction::decode(line, target);
        |error: DecodeError| error.text();
        |it: &Instruction| (it.is_operation(), it.is_wait(), it.has_unknown_count());
        |it: &Instruction, counter: Counter| (it.lanes().for_each(keep), it.count(counter));
        |it: &Instruction, lane: Lane, younger: u8| it.fate(lane, younger);
        |target: Target, counter: Counter, lane: Lane| (target.largest_count(counter), lane.is_ordered());
        |line: &str, target: Target| Operands::decode(line, target);
        |line: &str, target: Target, bits: u8| Operands::decode_with_banks(line, target, VgprBanks::new(bits));
        |it: &Operands| (it.late_write(), it.is_indexed(), it.uses().for_each(keep));
        |it: &Operands| it.overwrites().for_each(keep);
        |it: LateWrite, earlier: LateWrite, lane: Lane| (it.registers(), it.arrives_after(earlier, lane));
        |it: Registers, other: Registers| (it.units(), it.overlap(other));
        | | Tracker::<4>::new();
        |tracker: &mut Tracker<64>, it: &Instruction, id: u32| tracker.step(it, id, keep);
        |capacity: usize| TrackerView::layout(capacity);
        |tracker: &mut TrackerView, it: &Instruction, id: u32| tracker.step(it, id, keep);
        |tracker: &mut TrackerView| tracker.clear();
        |tracker: &TrackerView| (tracker.capacity(), tracker.len(), tracker.is_empty(), tracker.dropped());
    }
}
