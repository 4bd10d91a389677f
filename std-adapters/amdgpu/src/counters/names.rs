//! Names on their way out of a store and into it.

use std::sync::Arc;

use crate::store::{CounterId, KernelId, Store};

/// A counter's name, or a stand-in where damage took it.
pub(super) fn of_counter(store: &Store, id: CounterId) -> Arc<str> {
    store.counter_name(id).unwrap_or_else(|| format!("(counter {}, name lost)", id.0).into())
}

/// A kernel's name, or a stand-in where damage took it.
pub(super) fn of_kernel(store: &Store, id: KernelId) -> Arc<str> {
    store.kernel_name(id).unwrap_or_else(|| format!("(kernel {}, name lost)", id.0).into())
}

/// Without the mark of a kernel descriptor, which each profiler spells in its own way.
pub(crate) fn without_descriptor(kernel: &str) -> &str {
    let stem = ["[clone .kd]", "(.kd)", ".kd"].iter().find_map(|mark| kernel.strip_suffix(mark));
    stem.map(str::trim_end).filter(|stem| !stem.is_empty()).unwrap_or(kernel)
}

/// Without the number that joining passes gives to a repeated column, as in `obj_1` or `obj.1`.
pub(super) fn without_repeat(column: &str) -> Option<&str> {
    let stem = column.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.strip_suffix(['_', '.', ' ']).filter(|_| stem.len() < column.len())
}

/// The counter and the number in `TCC_HIT[3]`.
pub(super) fn instance(name: &str) -> Option<(&str, u32)> {
    let (counter, number) = name.strip_suffix(']')?.split_once('[')?;
    Some((counter, number.parse().ok()?))
}

/// Sorts `X[2]` before `X[10]`.
pub(super) fn channel_order(name: &str) -> (&str, usize, &str) {
    (name.split_once('[').map_or(name, |(stem, _)| stem), name.len(), name)
}

/// A quoted CSV cell that a spreadsheet shows as text, and that [`from_cell`] turns back.
pub(super) fn to_cell(name: &str) -> String {
    let guard = if needs_guard(name) { "'" } else { "" };
    format!("\"{guard}{}\"", name.replace('"', "\"\""))
}

pub(super) fn from_cell(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| needs_guard(name)).unwrap_or_else(|| cell.trim())
}

/// Whether `name` would be run as a formula, be trimmed, or pass for a guarded name.
fn needs_guard(name: &str) -> bool {
    let name = name.trim_start_matches('\'');
    name.starts_with(['=', '+', '-', '@']) || name.trim() != name
}
