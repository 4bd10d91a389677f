//! Rows of `registry`.

pub fn cases() -> Vec<crate::Case> {
    Vec::new()
}
