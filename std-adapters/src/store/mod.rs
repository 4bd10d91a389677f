//! A crash-safe file of counter records.
