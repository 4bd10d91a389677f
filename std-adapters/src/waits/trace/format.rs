//! The JSON files of a rocprofv3 thread trace, as far as they are used.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, SeqAccess, Visitor},
};

use crate::waits::Error;

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        let cause = if error.is_eof() { "cut off" } else { "malformed" };
        Error::Format(format!("{cause}: {error}"))
    })
}

type ByNumber<T> = BTreeMap<String, Option<T>>;

/// `filenames.json`.
#[derive(Deserialize)]
pub(super) struct Index {
    pub gfxip: Option<u32>,
    /// By engine, SIMD, slot and wave.
    wave_filenames: Option<ByNumber<ByNumber<ByNumber<ByNumber<WaveEntry>>>>>,
}

/// `[file, begin, end]`.
#[derive(Deserialize)]
struct WaveEntry(String, #[serde(default)] IgnoredAny, #[serde(default)] IgnoredAny);

impl Index {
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

/// `code.json`.
#[derive(Deserialize)]
pub(super) struct CodeFile {
    pub code: Option<Vec<CodeRow>>,
}

/// The columns that both layouts start with.
pub(super) struct CodeRow {
    pub text: String,
    pub line: u32,
    pub source: String,
}

impl<'de> Deserialize<'de> for CodeRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(CodeRowVisitor)
    }
}

struct CodeRowVisitor;

impl<'de> Visitor<'de> for CodeRowVisitor {
    type Value = CodeRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row of 8 or 10 columns")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut columns: A) -> Result<CodeRow, A::Error> {
        let short = |length| de::Error::invalid_length(length, &self);
        let text = columns.next_element()?.ok_or_else(|| short(0))?;
        columns.next_element::<IgnoredAny>()?.ok_or_else(|| short(1))?;
        let line = columns.next_element()?.ok_or_else(|| short(2))?;
        let source: Option<String> = columns.next_element()?.ok_or_else(|| short(3))?;
        while columns.next_element::<IgnoredAny>()?.is_some() {}
        Ok(CodeRow { text, line, source: source.unwrap_or_default() })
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
pub(super) type Executed = (IgnoredAny, IgnoredAny, u32, IgnoredAny, i64);
