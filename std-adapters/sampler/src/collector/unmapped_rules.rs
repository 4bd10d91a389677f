//! The unwind rules that a handler cannot find in memory, read from a module's file.

use std::{fs::File, ops::Range};

use sigring_core::stack::{Arch, FrameSection, Rule};
use sigring_probe::shm::module::Description;
use sigring_symbols as symbols;

use super::{files::VDSO, vdso};

/// The base of a frame that has pushed nothing, above the stack pointer.
const BARE_FRAME: i64 = if cfg!(target_arch = "x86_64") { 8 } else { 0 };

/// Sorted rows, each of which holds up to the next.
pub fn read(file: &File, module: &Description<'_>) -> Vec<(u32, Rule)> {
    let (stub, mut ranges) = (Rule::stack_pointer_plus(BARE_FRAME), Vec::new());
    if module.path == VDSO {
        ranges.extend(vdso::frameless_functions(file).into_iter().flatten().map(|it| (it, stub)));
    }
    if let Some((_, bytes)) = symbols::section(file, ".debug_frame") {
        let mut follows_bare_frame = false;
        FrameSection::debug_frame(&bytes).visit_rows(Arch::NATIVE, |addresses, rule| {
            let kept = if module.is_go {
                go_part(addresses, rule, &mut follows_bare_frame)
            } else {
                addresses
            };
            ranges.push((kept, rule));
        });
    }
    rows(ranges)
}

/// The addresses at which Go's frame pointer is still, or again, the caller's. Everywhere else it is
/// better than the rules, which know nothing of switched stacks.
fn go_part(addresses: Range<u64>, rule: Rule, follows_bare_frame: &mut bool) -> Range<u64> {
    let is_bare = rule.stack_offset() == Some(BARE_FRAME);
    // On x86-64 the instruction after the push of the frame pointer sets it.
    let has_just_pushed = *follows_bare_frame && rule.stack_offset() == Some(16) && BARE_FRAME == 8;
    *follows_bare_frame = is_bare;
    let end = if is_bare { addresses.end } else { addresses.start + u64::from(has_just_pushed) };
    addresses.start..end
}

fn rows(mut ranges: Vec<(Range<u64>, Rule)>) -> Vec<(u32, Rule)> {
    ranges.retain(|(it, _)| !it.is_empty() && it.end <= u32::MAX.into());
    ranges.sort_unstable_by_key(|(addresses, _)| addresses.start);
    let mut rows: Vec<(u32, Rule)> = Vec::new();
    for (addresses, rule) in ranges {
        rows.pop_if(|(end, _)| u64::from(*end) >= addresses.start);
        if rows.last().is_none_or(|(_, before)| *before != rule) {
            rows.push((addresses.start as u32, rule));
        }
        rows.push((addresses.end as u32, Rule::UNKNOWN));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_have_no_rule_and_equal_neighbours_are_one_row() {
        let [a, b] = [8, 16].map(Rule::stack_pointer_plus);
        let ranges = vec![(40..50, b), (10..20, a), (20..30, a), (30..35, b), (60..60, a)];
        assert_eq!(
            rows(ranges),
            [(10, a), (30, b), (35, Rule::UNKNOWN), (40, b), (50, Rule::UNKNOWN)]
        );
    }
}
