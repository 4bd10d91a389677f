//! Tests of `waits`.

mod baseline;
mod check;
mod compiled;
mod conditions;
mod listing;
mod mutants;
mod shipped;
mod trace;

use sigring_test_support as support;

use std::path::Path;

use serde_json::Value;
use sigring::{
    waitcnt::Target,
    waits::{self, Error, ListingReport, Options},
};

fn analyze(text: &str, target: Option<Target>) -> Result<ListingReport, Error> {
    let mut options = Options::default();
    options.target = target.map(|target| target.name().into());
    waits::analyze_text(text, &options)
}

fn json_of(path: &Path) -> Value {
    let output = support::succeed(support::sigring().arg("waits").arg(path).arg("--json"));
    serde_json::from_str(&output).unwrap()
}
