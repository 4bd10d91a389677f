//! Processors, as LLVM and ELF name them.

use super::{Error, parse_target};
use crate::waitcnt::Target;

/// By the low byte of a code object's flags.
#[rustfmt::skip]
const PROCESSORS: [(u8, &str); 55] = [
    (0x20, "gfx600"), (0x21, "gfx601"), (0x3a, "gfx602"), (0x22, "gfx700"), (0x23, "gfx701"),
    (0x24, "gfx702"), (0x25, "gfx703"), (0x26, "gfx704"), (0x3b, "gfx705"), (0x28, "gfx801"),
    (0x29, "gfx802"), (0x2a, "gfx803"), (0x3c, "gfx805"), (0x2b, "gfx810"), (0x2c, "gfx900"),
    (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"), (0x30, "gfx908"), (0x31, "gfx909"),
    (0x3f, "gfx90a"), (0x32, "gfx90c"), (0x40, "gfx940"), (0x4b, "gfx941"), (0x4c, "gfx942"),
    (0x4f, "gfx950"), (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"),
    (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"),
    (0x3d, "gfx1035"), (0x45, "gfx1036"), (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"),
    (0x44, "gfx1103"), (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"),
    (0x48, "gfx1200"), (0x4e, "gfx1201"), (0x49, "gfx1250"), (0x5a, "gfx1251"),
    (0x51, "gfx9-generic"), (0x5f, "gfx9-4-generic"), (0x52, "gfx10-1-generic"),
    (0x53, "gfx10-3-generic"), (0x54, "gfx11-generic"), (0x59, "gfx12-generic"),
];

pub(super) fn by_number(number: u8) -> Option<&'static str> {
    PROCESSORS.into_iter().find(|(known, _)| *known == number).map(|(_, name)| name)
}

/// The processor in `GFX90a:xnack-`. A family's name has none.
pub(super) fn by_name(name: &str) -> Option<&'static str> {
    let name = name.split([':', '+']).next()?;
    PROCESSORS.into_iter().map(|(_, known)| known).find(|known| known.eq_ignore_ascii_case(name))
}

/// Whether `processor` is the one that `wanted` names, or in the family that it names.
pub(super) fn is_wanted(processor: &str, wanted: &str) -> bool {
    match by_name(wanted) {
        Some(wanted) => wanted == processor,
        None => Target::from_name(wanted) == Target::from_name(processor),
    }
}

/// What to ask LLVM's tools for, best first, given a processor or a family.
pub(super) fn for_llvm(name: &str) -> Result<Vec<&'static str>, Error> {
    Ok(match (by_name(name), parse_target(name)?) {
        // LLVM 21 dropped these two, which encode as gfx942 does.
        (Some(early @ ("gfx940" | "gfx941")), _) => vec!["gfx942", early],
        (Some(processor), _) => vec![processor],
        (None, Target::Gfx9) => vec!["gfx950", "gfx942", "gfx90a", "gfx908", "gfx906", "gfx900"],
        (None, Target::Gfx10) => vec!["gfx1030", "gfx1010"],
        (None, Target::Gfx11) => vec!["gfx1151", "gfx1100"],
        (None, Target::Gfx12) => vec!["gfx1201"],
        (None, _) => vec!["gfx1250"],
    })
}
