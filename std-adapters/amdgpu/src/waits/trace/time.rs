//! Wave time by kind.

use super::{
    code::{Code, Stall},
    format::Executed,
};
use crate::waits::WaveTime;

/// All of one wave's time but its waits, which `Totals` splits by counter.
///
/// Instructions can overlap, and can outlast their wave by a few cycles. So issuing is the time in
/// which any instruction was under way, less the stalls, and idle is what is left.
pub(super) fn split(steps: &[(Executed, u32)], begin: i64, end: i64, code: &Code) -> WaveTime {
    let (mut busy, mut busy_until) = (0_u64, begin);
    let [mut waits, mut barriers, mut ending, mut other] = [0_u64; 4];
    for &((start, _, stall, duration, _), row) in steps {
        let (from, to) = (start.max(busy_until), start.saturating_add(duration).min(end));
        let covered = if to > from { to.abs_diff(from) } else { 0 };
        busy += covered;
        busy_until = busy_until.max(to);
        match code.stalls[row as usize] {
            Stall::Wait => waits += u64::from(stall),
            Stall::Barrier => barriers += u64::from(stall),
            Stall::End => ending += covered,
            Stall::Other => other += u64::from(stall),
        }
    }
    let mut left = end.abs_diff(begin).saturating_sub(waits);
    let issuing = busy.saturating_sub(waits + barriers + other).saturating_sub(ending);
    let [barriers, other_stalls, ending, issuing] =
        [barriers, other, ending, issuing].map(|cycles| {
            let cycles = cycles.min(left);
            left -= cycles;
            cycles
        });
    WaveTime { issuing, barriers, other_stalls, ending, idle: left, ..WaveTime::default() }
}

pub(super) fn add(sum: &mut WaveTime, part: &WaveTime) {
    sum.issuing = sum.issuing.saturating_add(part.issuing);
    sum.barriers = sum.barriers.saturating_add(part.barriers);
    sum.other_stalls = sum.other_stalls.saturating_add(part.other_stalls);
    sum.ending = sum.ending.saturating_add(part.ending);
    sum.idle = sum.idle.saturating_add(part.idle);
}
