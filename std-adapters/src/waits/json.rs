//! The reports as JSON.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::{Serialize, Serializer};

use super::{Blame, LeftOut, Line, ListingReport, SourceBlame, TraceReport, Wait};

#[derive(Serialize)]
struct WaitEntry<'a> {
    #[serde(flatten)]
    line: &'a Line,
    kernel: &'a str,
    waits_for: Vec<u32>,
    counters: BTreeMap<&'static str, Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stall: Option<u64>,
}

impl<'a> WaitEntry<'a> {
    fn new(wait: &'a Wait, kernel: &'a str) -> Self {
        let mut counters = BTreeMap::<_, Vec<_>>::new();
        for dependency in &wait.waits_for {
            counters.entry(dependency.counter.name()).or_default().push(dependency.line);
        }
        let waits_for = wait.operation_lines();
        Self { line: &wait.line, kernel, waits_for, counters, executions: None, stall: None }
    }
}

/// A list whose entries are made as they are written.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

fn write_line(mut out: impl Write, document: impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut out, &document)?;
    writeln!(out)
}

impl ListingReport {
    /// Writes what `sigring waits --json` prints.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'a, W> {
            waits: W,
            operations: &'a [Line],
            notes: &'a [String],
        }
        let waits = Streamed(self.functions.iter().flat_map(|function| {
            function.waits.iter().map(|wait| WaitEntry::new(wait, &function.name))
        }));
        write_line(out, Document { waits, operations: &self.operations, notes: &self.notes })
    }
}

impl TraceReport {
    /// Writes what `sigring waits --json` prints.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'a, W> {
            target: &'a str,
            waves: u64,
            instructions: u64,
            wave_cycles: u64,
            waits: W,
            blame: &'a [Blame],
            sources: &'a [SourceBlame],
            unattributed_stall: u64,
            dropped_operations: u64,
            left_out: &'a [LeftOut],
            notes: &'a [String],
        }
        let waits = self.waits.iter().map(|traced| WaitEntry {
            executions: Some(traced.executions),
            stall: Some(traced.stall),
            ..WaitEntry::new(&traced.wait, &traced.kernel)
        });
        let document = Document {
            target: self.target.name(),
            waves: self.waves,
            instructions: self.instructions,
            wave_cycles: self.wave_cycles,
            waits: Streamed(waits),
            blame: &self.blame,
            sources: &self.sources,
            unattributed_stall: self.unattributed_stall,
            dropped_operations: self.dropped_operations,
            left_out: &self.left_out,
            notes: &self.notes,
        };
        write_line(out, document)
    }
}
