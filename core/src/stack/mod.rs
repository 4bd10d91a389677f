//! Call stacks: a [`StackTable`] counts them, and gives each a small id.

mod table;

pub use table::{Added, Entry, StackTable, StackTableView};
