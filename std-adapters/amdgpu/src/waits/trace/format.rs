//! The JSON files of a rocprofv3 thread trace, as far as they are used.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{viewer, waits::Error};

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::Format(viewer::describe(&error)))
}

type ByNumber<T> = BTreeMap<String, Option<T>>;

/// `filenames.json`.
#[derive(Deserialize)]
pub(super) struct Index {
    pub gfxip: Option<u32>,
    #[serde(default)]
    pub pc_sampling: bool,
    gfxv: Option<String>,
    version: Option<IgnoredAny>,
    /// By engine, SIMD, slot and wave.
    wave_filenames: Option<ByNumber<ByNumber<ByNumber<ByNumber<WaveEntry>>>>>,
}

/// `[file, begin, end]`.
#[derive(Deserialize)]
struct WaveEntry(String, #[serde(default)] IgnoredAny, #[serde(default)] IgnoredAny);

impl Index {
    /// `vega` or `navi`, if the trace has the layout from before rocprofv3.
    pub fn old_family(&self) -> Option<&str> {
        self.gfxv.as_deref().filter(|_| self.gfxip.is_none() && self.version.is_none())
    }

    /// The wave files, sorted and each once.
    pub fn into_wave_files(self) -> Vec<String> {
        fn values<T>(map: ByNumber<T>) -> impl Iterator<Item = T> {
            map.into_values().flatten()
        }
        let engines = values(self.wave_filenames.unwrap_or_default());
        let waves = engines.flat_map(values).flat_map(values).flat_map(values);
        let mut files: Vec<_> = waves.map(|wave| wave.0).collect();
        files.sort_unstable();
        files.dedup();
        files
    }
}

/// A wave's file. AMD's own answer, the `waitcnt` field, is not read.
#[derive(Deserialize)]
pub(super) struct WaveFile {
    pub num_insts: Option<u64>,
    pub num_stitched: Option<u64>,
    pub wave: Wave,
}

#[derive(Deserialize)]
pub(super) struct Wave {
    pub begin: i64,
    pub end: i64,
    /// It may be `null`, but not absent.
    #[serde(deserialize_with = "Option::deserialize")]
    pub instructions: Option<Vec<Executed>>,
}

/// `[time, category, stall, duration, line]`.
pub(super) type Executed = (i64, IgnoredAny, u32, i64, i64);
