//! The line in which our folded stacks say what they measure: `# sigring type=space unit=bytes 0`.
//! Tools that know comments skip it, and the others read it as a stack of no weight.

use crate::ValueType;

const START: &str = "# sigring type=";
const BEFORE_UNIT: &str = " unit=";
const END: &str = " 0";

#[cfg(feature = "write-folded")]
pub fn line(value_type: &ValueType) -> String {
    let unit = if value_type.is_time() { "microseconds" } else { value_type.unit.name() };
    let [name, unit] =
        [&value_type.name, unit].map(|it| super::escaped(it, true).replace('=', ":"));
    format!("{START}{name}{BEFORE_UNIT}{unit}{END}")
}

/// The type, and how many of its unit a weight of 1 is.
#[cfg(feature = "read-folded")]
pub fn parse(line: &str) -> Option<(ValueType, u64)> {
    let (fields, weight) = line.strip_prefix(START)?.rsplit_once([' ', '\t'])?;
    let (name, unit) = fields.trim_end().split_once(BEFORE_UNIT)?;
    let (unit, scale) = crate::Unit::parse(unit);
    (weight == END.trim_start()).then(|| (ValueType::new(name, unit), scale))
}
