//! Rows of `event`.

pub fn cases() -> Vec<crate::Case> {
    Vec::new()
}
