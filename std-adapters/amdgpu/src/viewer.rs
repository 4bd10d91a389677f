//! The `ui_output_*` folder of ROCprof Compute Viewer, which holds a thread trace or PC samples.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, SeqAccess, Visitor},
};
use serde_json::Value;

pub(crate) const INDEX: &str = "filenames.json";
pub(crate) const CODE: &str = "code.json";

/// Why a sampled wave did not issue, in the order of rocprofiler-sdk's numbers.
pub(crate) const STALL_REASONS: [&str; 10] = [
    "NONE",
    "NO_INSTRUCTION_AVAILABLE",
    "ALU_DEPENDENCY",
    "WAITCNT",
    "INTERNAL_INSTRUCTION",
    "BARRIER_WAIT",
    "ARBITER_NOT_WIN",
    "ARBITER_WIN_EX_STALL",
    "OTHER_WAIT",
    "SLEEP_WAIT",
];

/// A reason's name, or its number if it is newer than this release.
pub(crate) fn stall_reason(number: usize) -> String {
    STALL_REASONS.get(number).map_or_else(|| format!("reason {number}"), |&name| name.into())
}

/// What is wrong with one of the folder's files.
pub(crate) fn describe(error: &serde_json::Error) -> String {
    format!("{}: {error}", if error.is_eof() { "cut off" } else { "malformed" })
}

/// `code.json`.
#[derive(Deserialize)]
pub(crate) struct CodeFile {
    pub code: Option<Vec<CodeRow>>,
}

pub(crate) struct CodeRow {
    pub text: String,
    /// The old layout has a branch's destination here, or nothing.
    #[cfg_attr(not(feature = "waits"), expect(dead_code))]
    pub line: Option<u32>,
    pub source: String,
    #[cfg_attr(not(feature = "pc-samples"), expect(dead_code))]
    pub code_object: Option<u64>,
    pub address: Option<u64>,
    /// `None` if those columns are absent or are not counts.
    pub samples: Option<RowSamples>,
}

/// The PC samples at one instruction. All of them together fit into 64 bits.
#[derive(Default)]
pub(crate) struct RowSamples {
    pub issued: u64,
    /// By the reason's number. Empty if all are zero.
    pub by_reason: Vec<u64>,
    /// Those that stalled and have no reason.
    pub unexplained: u64,
}

impl RowSamples {
    /// From `PC_Issued`, `PC_Stalled` and `Stall_Reasons`.
    fn new([issued, stalled, reasons]: [Option<Value>; 3]) -> Option<Self> {
        let (issued, stalled) = (issued?.as_u64()?, stalled?.as_u64()?);
        let reasons = reasons.as_ref().map_or(Some(&[][..]), |it| Some(it.as_array()?))?;
        let by_reason: Vec<_> = reasons.iter().map(Value::as_u64).collect::<Option<_>>()?;
        let unexplained = by_reason.iter().try_fold(stalled, |left, &it| left.checked_sub(it))?;
        issued.checked_add(stalled)?;
        let by_reason = if unexplained == stalled { Vec::new() } else { by_reason };
        Some(Self { issued, by_reason, unexplained })
    }

    pub fn total(&self) -> u64 {
        self.issued + self.unexplained + self.by_reason.iter().sum::<u64>()
    }
}

impl CodeRow {
    /// The name of the kernel that starts after this row, if one does.
    pub fn kernel(&self) -> Option<&str> {
        let is_remark =
            |text: &&str| ["Begin ATT ASM", "Addr #"].iter().any(|start| text.starts_with(start));
        let symbol = self.text.strip_prefix("; ").filter(|text| !is_remark(text))?;
        Some(if self.source.is_empty() { symbol } else { &self.source })
    }
}

/// Each row's samples, and whether they are stochastic: a host trap cannot tell why a wave stalls.
/// The index's `is_pcs_stochastic` is false in real captures of either kind.
pub(crate) fn samples(rows: &[CodeRow]) -> Result<(Vec<&RowSamples>, bool), String> {
    let mut total = 0u64;
    let samples = rows.iter().enumerate().map(|(position, row)| {
        let samples = row.samples.as_ref().ok_or_else(|| {
            format!("malformed: row {position} has no counts of samples that add up")
        })?;
        total = total.checked_add(samples.total()).ok_or("it has over 2^64 samples")?;
        Ok(samples)
    });
    let samples: Vec<_> = samples.collect::<Result<_, String>>()?;
    let is_stochastic = samples.iter().any(|row| !row.by_reason.is_empty());
    Ok((samples, is_stochastic))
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
        f.write_str("a row of 8, 10 or 13 columns")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut columns: A) -> Result<CodeRow, A::Error> {
        /// `Hit`, `Latency`, `Stall` and `Idle`.
        const TRACE_COLUMNS: usize = 4;
        let short = |length| de::Error::invalid_length(length, &self);
        let text = columns.next_element()?.ok_or_else(|| short(0))?;
        columns.next_element::<IgnoredAny>()?.ok_or_else(|| short(1))?;
        let line: Value = columns.next_element()?.ok_or_else(|| short(2))?;
        let source: Option<String> = columns.next_element()?.ok_or_else(|| short(3))?;
        let code_object = columns.next_element::<Value>()?.and_then(|id| id.as_u64());
        let address = columns.next_element::<Value>()?.and_then(|address| address.as_u64());
        for _ in 0..TRACE_COLUMNS {
            columns.next_element::<IgnoredAny>()?;
        }
        let counts = [columns.next_element()?, columns.next_element()?, columns.next_element()?];
        while columns.next_element::<IgnoredAny>()?.is_some() {}
        let line = line.as_u64().and_then(|line| line.try_into().ok());
        let (source, samples) = (source.unwrap_or_default(), RowSamples::new(counts));
        Ok(CodeRow { text, line, source, code_object, address, samples })
    }
}
