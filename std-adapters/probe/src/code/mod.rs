//! From an address to its module and its unwind rule, inside the handler.

mod elf;
mod lazy_binding;
mod lookup;
mod map;
mod slot;
mod stub;

pub use lookup::Lookup;
pub use map::{CodeMap, ModuleObserver};
