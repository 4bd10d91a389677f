//! Saved profiles: writing, reading, summing, narrowing and comparing them.
//!
//! `files/released.*` are one run of a small program under sigring 0.1.0. Go 1.26's `runtime/pprof`
//! wrote `files/go-*`.

mod comparing;
mod drawing;
mod filtering;
mod foreign;
mod manual;
#[cfg(sampler)]
mod own;
mod reading;
mod report;
#[cfg(unix)]
mod saving;
mod values;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sigring::profile::{Format, Profile, Reader};
use sigring_test_support as support;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/profile/files").join(name)
}

/// The line with which folded stacks say that they start with threads and weigh microseconds.
const DECLARED: &str = "# sigring type=cpu unit=microseconds 0\n";

fn read(bytes: impl AsRef<[u8]>) -> Profile {
    Reader::new().read(bytes.as_ref()).unwrap().finish()
}

/// Folded stacks of threads and microseconds.
fn ours(stacks: impl AsRef<str>) -> Profile {
    read(format!("{DECLARED}{}", stacks.as_ref()))
}

fn read_with_unit(bytes: impl AsRef<[u8]>, unit: Duration) -> Profile {
    Reader::new().unit(unit).read(bytes.as_ref()).unwrap().finish()
}

fn refusal(input: impl std::io::Read) -> String {
    Reader::new().read(input).unwrap_err().to_string()
}

/// A protocol buffer's field with a length.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encode_length_delimiter(content.len(), &mut field).unwrap();
    [&field, content].concat()
}

/// A pprof file with one sample type, whose strings 3 and 4 are `f` and `/bin/app`.
fn pprof(kind: &str, unit: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    let strings = ["", kind, unit, "f", "/bin/app"].map(|text| field(6, text.as_bytes()));
    [field(1, &[8, 1, 16, 2]), fields.concat(), strings.concat()].concat()
}

fn written(profile: &Profile, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write(format, &mut bytes).unwrap();
    bytes
}

fn text(profile: &Profile, format: Format) -> String {
    String::from_utf8(written(profile, format)).unwrap()
}
