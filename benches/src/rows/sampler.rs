//! Rows of `sampler`.

pub fn cases() -> Vec<crate::Case> {
    Vec::new()
}
