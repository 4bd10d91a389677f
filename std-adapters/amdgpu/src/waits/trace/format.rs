//! The JSON files of a rocprofv3 thread trace, as far as they are used.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, SeqAccess, Visitor},
};

use serde_json::Value;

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

/// `code.json`.
#[derive(Deserialize)]
pub(super) struct CodeFile {
    pub code: Option<Vec<CodeRow>>,
}

/// The columns that every layout starts with.
pub(super) struct CodeRow {
    pub text: String,
    /// The old layout has a branch's destination here, or nothing.
    pub line: Option<u32>,
    pub source: String,
    pub address: Option<u64>,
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
        let line: Value = columns.next_element()?.ok_or_else(|| short(2))?;
        let source: Option<String> = columns.next_element()?.ok_or_else(|| short(3))?;
        columns.next_element::<IgnoredAny>()?;
        let address = columns.next_element::<Value>()?.and_then(|address| address.as_u64());
        while columns.next_element::<IgnoredAny>()?.is_some() {}
        let line = line.as_u64().and_then(|line| line.try_into().ok());
        Ok(CodeRow { text, line, source: source.unwrap_or_default(), address })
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
