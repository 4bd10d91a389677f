//! Tests of `waits`.

mod check;
mod compiled;
mod listing;
mod mutants;
mod shipped;
mod trace;

use sigring_test_support as support;

use std::path::Path;

use serde_json::Value;

fn json_of(path: &Path) -> Value {
    let output = support::succeed(support::sigring().arg("waits").arg(path).arg("--json"));
    serde_json::from_str(&output).unwrap()
}
