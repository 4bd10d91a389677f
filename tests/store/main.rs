//! Tests of `store`.

mod basics;
mod crashes;
mod damage;
mod drain;
mod forks;
mod format;

use sigring_test_support as support;

use std::{fs, path::PathBuf};

use sigring::store::{CounterId, Detail, Dispatch, Error, Position, Record, Store};
use tempfile::TempDir;

/// A path in a folder that lasts as long as the second value.
fn scratch() -> (PathBuf, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (folder.path().join("store"), folder)
}

/// The record numbered `id`. Each differs from its neighbours in length, names and values.
fn sample(store: &Store, id: u64) -> Result<(Dispatch, Vec<(CounterId, f64)>), Error> {
    let kernel = store.kernel(&format!("kernel {}", id % 3))?;
    let value = |n| Ok((store.counter(&format!("C{n}"))?, id as f64 + n as f64 / 8.0));
    let values = (0..=id % 5).map(value).collect::<Result<_, Error>>()?;
    Ok((Dispatch::new(id, kernel).with(Detail::Start, u64::MAX - id), values))
}

fn append_sample(store: &Store, id: u64) -> Result<Position, Error> {
    let (dispatch, values) = sample(store, id)?;
    store.append(&dispatch, &values)
}

#[track_caller]
fn assert_is_sample(store: &Store, record: Record, id: u64) {
    assert_eq!((record.dispatch, record.values), sample(store, id).unwrap());
}

fn records(store: &Store) -> Vec<(Position, Record)> {
    store.scan().collect::<Result<_, _>>().unwrap()
}

/// The bytes of a kept store that was flushed, and each record in it with the offset of its end.
fn sample_file(count: u64) -> (Vec<u8>, Vec<(Position, Record, u64)>) {
    let (path, _folder) = scratch();
    let store = Store::create(&path).unwrap();
    let written = (0..count).map(|id| {
        let position = append_sample(&store, id).unwrap();
        store.flush().unwrap();
        (position, store.read(position).unwrap(), fs::metadata(&path).unwrap().len())
    });
    let written = written.collect();
    (fs::read(&path).unwrap(), written)
}
