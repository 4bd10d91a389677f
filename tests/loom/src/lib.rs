//! Runs a loom model, and checks that it had something to explore.
#![cfg(loom)]

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// Explores `model` with up to three preemptions, and fails if that took fewer than `at_least`
/// executions: a model that loom runs only once proves nothing.
pub fn explore(at_least: usize, model: impl Fn() + Send + Sync + 'static) {
    explore_within(3, at_least, model);
}

/// Like [`explore`], for a model whose many relaxed loads leave time for fewer `preemptions`.
pub fn explore_within(
    preemptions: usize,
    at_least: usize,
    model: impl Fn() + Send + Sync + 'static,
) {
    let executions = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&executions);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        model();
    });
    let executions = executions.load(Ordering::Relaxed);
    println!("{executions} executions");
    assert!(executions >= at_least, "only {executions} executions");
}
