//! Tests of `waits`.

mod check;
mod compiled;
mod listing;
mod mutants;
mod shipped;
#[path = "../support/mod.rs"]
mod support;
mod trace;

use std::path::Path;

use serde_json::Value;

fn json_of(path: &Path) -> Value {
    let output = support::succeed(support::sigring().arg("waits").arg(path).arg("--json"));
    serde_json::from_str(&output).unwrap()
}
