//! From counter requests to values read back from a store.

fn main() {}
