//! Any bytes as a counter CSV file. What is accepted is all in the store, and survives an export.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring::{
    counters::{Filter, export, read_csv, summarize},
    store::Store,
};

fn exported(store: &Store) -> String {
    let mut csv = Vec::new();
    export(store, &mut csv).unwrap();
    String::from_utf8(csv).unwrap()
}

fuzz_target!(|csv: &[u8]| {
    let store = Store::temporary().unwrap();
    let counts = match read_csv(&store, csv, 0) {
        Ok(counts) => counts,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let lengths: Vec<_> = store.scan().map(|item| item.unwrap().1.values.len() as u64).collect();
    assert_eq!((lengths.len() as u64, lengths.iter().sum()), (counts.records, counts.values));
    summarize(&store, &Filter::default()).unwrap();

    if counts.values != 0 {
        let (first, again) = (exported(&store), Store::temporary().unwrap());
        read_csv(&again, first.as_bytes(), 0).unwrap_or_else(|error| panic!("{error}\n{first}"));
        assert_eq!(exported(&again), first);
    }
});
