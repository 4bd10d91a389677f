//! Rows of `range`.

pub fn cases() -> Vec<crate::Case> {
    Vec::new()
}
