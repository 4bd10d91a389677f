//! The interrupt's side: where was the CPU, and whose code is that?

use core::arch::naked_asm;

use cortex_m_rt::ExceptionFrame;
use sigring_core::{range::RangeTable, ring::spsc::SpscRing, tally::Tally};

/// The task of an address that lies in no range.
pub const ELSEWHERE: u32 = 3;

/// Which task each address belongs to.
pub static CODE: RangeTable<3> = RangeTable::new();
/// Samples by task and address.
pub static HOT_SPOTS: Tally<64> = Tally::new();
/// Each sample's task, in order.
pub static TIMELINE: SpscRing<u8, 32> = SpscRing::new();

/// On entry the CPU has pushed the interrupted registers. This firmware has only the main stack.
#[unsafe(naked)]
#[unsafe(export_name = "SysTick")]
extern "C" fn sys_tick() {
    naked_asm!("mov r0, sp", "push {{r4, lr}}", "bl {}", "pop {{r4, pc}}", sym sample);
}

extern "C" fn sample(frame: &ExceptionFrame) {
    let address = u64::from(frame.pc());
    let task = CODE.pin().find(address).map_or(ELSEWHERE, |range| range.id as u32);
    // Both count what they have no room for.
    HOT_SPOTS.add(task, if task == ELSEWHERE { 0 } else { address });
    let _ = TIMELINE.push(task as u8);
}
