//! GPU counter CSV files, into and out of a store.
