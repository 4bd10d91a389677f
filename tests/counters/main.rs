//! Tests of `counters`.

mod command;
mod folder;
mod formats;
mod importing;
mod kernels;
mod manual;
mod metrics;
mod pc_samples;
mod public_data;
mod reading;
mod rocpd;
mod round_trip;

use sigring_test_support as support;

use folder::Folder;
use sigring::{
    counters::{self, Counts},
    store::{Detail, Dispatch, Store},
};

const EXAMPLE: &str = include_str!("../../examples/counters.csv");

/// One value, with all that a store knows about it.
#[derive(Clone, Debug, PartialEq)]
struct Value {
    /// Its kernel id is cleared, so that stores can be compared.
    dispatch: Dispatch,
    kernel: String,
    counter: String,
    bits: u64,
}

impl Value {
    fn start(&self) -> Option<u64> {
        self.dispatch.get(Detail::Start)
    }
}

fn values(store: &Store) -> Vec<Value> {
    let mut all = Vec::new();
    for (_, mut record) in store.scan().map(Result::unwrap) {
        let kernel = store.kernel_name(std::mem::take(&mut record.dispatch.kernel)).unwrap();
        all.extend(record.values.iter().map(|&(counter, value)| Value {
            dispatch: record.dispatch,
            kernel: kernel.to_string(),
            counter: store.counter_name(counter).unwrap().to_string(),
            bits: if value.is_nan() { f64::NAN } else { value }.to_bits(),
        }));
    }
    all
}

fn read(csv: impl AsRef<[u8]>) -> Result<(Store, Counts), counters::Error> {
    let store = Store::temporary()?;
    counters::read_csv(&store, csv.as_ref(), 0).map(|counts| (store, counts))
}

#[track_caller]
fn values_in(csv: impl AsRef<[u8]>) -> Vec<Value> {
    values(&read(csv).unwrap().0)
}

fn exported(store: &Store) -> String {
    let mut csv = Vec::new();
    counters::export(store, &mut csv).unwrap();
    String::from_utf8(csv).unwrap()
}
