//! Saved profiles: writing, reading, summing, narrowing and comparing them.
//!
//! `files/released.*` are one run of a small program under sigring 0.1.0. Go 1.26's `runtime/pprof`
//! wrote `files/go-*`.

mod comparing;
mod drawing;
mod manual;
#[cfg(sampler)]
mod own;
mod reading;
mod report;
#[cfg(unix)]
mod saving;

use sigring_test_support as support;

use std::path::{Path, PathBuf};

use sigring::profile::{Format, Profile, Reader};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/profile/files").join(name)
}

fn read(bytes: impl AsRef<[u8]>) -> Profile {
    Reader::new().read(bytes.as_ref()).unwrap().finish()
}

fn written(profile: &Profile, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write(format, &mut bytes).unwrap();
    bytes
}

fn text(profile: &Profile, format: Format) -> String {
    String::from_utf8(written(profile, format)).unwrap()
}
