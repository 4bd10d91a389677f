//! Rows of `waits`.

pub fn cases() -> Vec<crate::Case> {
    Vec::new()
}
