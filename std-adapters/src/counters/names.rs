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
