//! The limits on a store's names and notes.

/// The longest name or note, in bytes.
pub const MAX_NAME_BYTES: usize = 1 << 19;
/// The most names and notes that a store takes. They are all kept in memory.
pub const MAX_NAMES: usize = 1 << 19;
/// The most bytes that a store's names and notes add up to.
pub const MAX_TEXT_BYTES: usize = 1 << 27;
