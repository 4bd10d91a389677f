//! Answers from a counter store beside its summary, in nanoseconds per record. Each lap opens the
//! store, which verifies it, as the command does. A diff reads two stores, and counts both.

use std::{path::PathBuf, rc::Rc};

use sigring::{
    counters::{self, Definitions, Device, Filter},
    store::{Detail, Dispatch, Store},
};
use tempfile::{TempDir, tempdir};

use crate::{Case, Lap, Row};

const SUMMARY: &str = "our summary";
const KERNELS: u64 = 50;
const PASSES: u64 = 4;
const DISPATCHES: u64 = 10_000;
const RECORDS: u64 = PASSES * DISPATCHES;

/// It returns how many kernels it found.
type Answer = fn(&dyn Fn() -> Store) -> usize;

pub fn cases() -> Vec<Case> {
    let answers: [(&str, u64, Answer); 3] = [
        ("kernels", 1, |open| {
            counters::kernels(&open(), &Filter::default()).unwrap().kernels.len()
        }),
        ("metrics", 1, metrics),
        ("diff", 2, |open| {
            counters::diff(&open(), &open(), &Filter::default()).unwrap().kernels.len()
        }),
    ];
    // Narrow records are the worst case: wider ones slow the summary more than they slow these.
    let case = |(name, stores, answer)| {
        Case::new(format!("counters/{name}, 2 values"), move || row(2, stores, answer))
    };
    answers.map(case).into()
}

fn metrics(open: &dyn Fn() -> Store) -> usize {
    let requests = ["one_pass=C0_0/(C0_0+C0_1)", "two_passes=C1_0/C2_1", "rate=C3_0/duration_ns"];
    let (definitions, device) = (Definitions::default(), Device::default());
    let found = counters::metrics(&open(), &requests, &definitions, &device, &Filter::default());
    found
        .unwrap()
        .kernels
        .iter()
        .filter(|it| it.metrics.iter().all(|it| it.value.is_some()))
        .count()
}

fn row(width: usize, stores: u64, answer: Answer) -> Row {
    let file = Rc::new(profile(width));
    let lap = |stores: u64, answer: Answer| {
        let file = file.clone();
        move || {
            let open = || Store::open_read_only(&file.0).unwrap();
            Lap::checked(stores * RECORDS, KERNELS, || answer(&open) as u64)
        }
    };
    let summary: Answer =
        |open| counters::summarize(&open(), &Filter::default()).unwrap().kernels.len();
    Row::ours(lap(stores, answer)).peer(SUMMARY, lap(1, summary)).goal(0.5, &[SUMMARY])
}

fn profile(width: usize) -> (PathBuf, TempDir) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("store");
    let store = Store::create(&path).unwrap();
    for pass in 0..PASSES {
        let counter = |n| (store.counter(&format!("C{pass}_{n}")).unwrap(), 1.5);
        let values: Vec<_> = (0..width).map(counter).collect();
        for id in 0..DISPATCHES {
            let kernel = store.kernel(&format!("kernel {}", id % KERNELS)).unwrap();
            let times =
                Dispatch::new(id, kernel).with(Detail::Start, id).with(Detail::End, 2 * id + 9);
            store.append(&times.with(Detail::Process, pass), &values).unwrap();
        }
    }
    store.flush().unwrap();
    (path, folder)
}
