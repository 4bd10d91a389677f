//! `sigring report` and `sigring diff`, and the tables that `record` shares with them.

pub mod diff;
mod filters;
mod narrowing;
pub mod report;
mod short;
pub mod tables;
mod tree;
pub mod waiting;

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use sigring::{
    pc_samples,
    profile::{Profile, Reader, Unit, ValueType},
};

#[derive(clap::Args)]
struct Reading {
    /// The value to show, of a profile that has several, such as alloc_space or samples
    #[arg(long, value_name = "NAME")]
    value: Option<String>,
    /// What a weight of 1 stands for in a file that does not say: a time such as 10ms for samples at 100 Hz, or bytes, samples, cycles...
    #[arg(long, value_name = "UNIT", value_parser = parse_unit)]
    unit: Option<(ValueType, u64)>,
    /// Take the values of this label for the functions, such as kernel or line in GPU samples
    #[arg(long, value_name = "KEY")]
    by: Option<String>,
}

impl Reading {
    /// `has_others` if the result is compared with another file.
    fn sum(&self, files: &[PathBuf], has_others: bool) -> anyhow::Result<Profile> {
        let mut reader = Reader::new();
        if let Some((value_type, scale)) = self.unit.clone() {
            reader = reader.weights(value_type, scale);
        }
        if has_others || files.len() > 1 {
            reader = reader.except_recordings();
        }
        for file in files {
            reader = match pc_samples::recognizes(file) {
                true => (reader.add_profile(pc_samples::load(file)?))
                    .with_context(|| file.display().to_string())?,
                false => reader.read_file(file)?,
            };
        }
        let mut profile = reader.finish();
        if let Some(name) = self.value.as_ref().filter(|_| !profile.is_empty()) {
            profile.select(name)?;
        }
        if let Some(key) = self.by.as_ref().filter(|_| !profile.is_empty()) {
            let (file, has_key) =
                (files[0].display(), profile.labels().iter().any(|it| it.key == key));
            anyhow::ensure!(has_key, "{file}: no sample has the label {key}");
            profile = profile.by_label(key);
        }
        Ok(profile)
    }
}

/// A unit's name, after an optional number: its type, and how many of that type's unit it is.
fn parse_unit(text: &str) -> Result<(ValueType, u64), &'static str> {
    const EXPECTED: &str = "expected a time above zero in ns, us, ms or s, or a name such as bytes";
    let name_start = text.trim_end_matches(|c: char| c.is_alphabetic() || "_-".contains(c)).len();
    let (number, name) = text.split_at(name_start);
    let number = if number.is_empty() { Ok(1.0) } else { number.trim().parse::<f64>() };
    let (unit, scale) = Unit::parse(name);
    let value_type = match unit {
        Unit::Nanoseconds => ValueType::cpu(),
        Unit::Bytes => ValueType::new("space", unit),
        Unit::Count => ValueType::samples(),
        // After a number, another word is more likely a slip.
        Unit::Other(name) if name_start == 0 => ValueType::new(name, Unit::Count),
        _ => return Err(EXPECTED),
    };
    let scale = number.map(|number| (number * scale as f64).round() as u64);
    scale.ok().filter(|scale| *scale > 0).map(|scale| (value_type, scale)).ok_or(EXPECTED)
}

/// In JSON, times are in seconds and other values as they are.
fn json_value(value_type: &ValueType, value: u64) -> serde_json::Value {
    match value_type.is_time() {
        true => Duration::from_nanos(value).as_secs_f64().into(),
        false => value.into(),
    }
}

/// What the values of a JSON report are.
fn json_type(value_type: &ValueType) -> serde_json::Value {
    let unit = if value_type.is_time() { "seconds" } else { value_type.unit.name() };
    serde_json::json!({"name": value_type.name, "unit": unit})
}
