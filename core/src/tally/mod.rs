//! Sample counts by index and address.
