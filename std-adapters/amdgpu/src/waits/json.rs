//! The reports as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use serde::{Serialize, Serializer};

use super::{
    Blame, Check, Hazard, LeftOut, Line, ListingReport, SourceBlame, TraceReport, Wait, WaveTime,
};

#[derive(Serialize)]
struct WaitEntry<'a> {
    #[serde(flatten)]
    line: &'a Line,
    kernel: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    processor: Option<&'static str>,
    waits_for: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation_indices: Option<Vec<u32>>,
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
        counters.values_mut().for_each(Vec::dedup);
        let waits_for = wait.operation_lines();
        Self {
            line: &wait.line,
            kernel,
            processor: None,
            waits_for,
            operation_indices: None,
            counters,
            executions: None,
            stall: None,
        }
    }
}

#[derive(Serialize)]
struct MissingEntry<'a> {
    #[serde(flatten)]
    user: &'a Line,
    kernel: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    processor: Option<&'static str>,
    operation: u32,
    producer: &'a Line,
    hazard: Hazard,
    register: Option<String>,
    counter: &'static str,
    count: u8,
    wait: String,
    certain: bool,
    distance: u32,
    cause: usize,
}

fn check_keys(check: &Check) -> impl Serialize {
    #[derive(Serialize)]
    struct Keys<'a, M> {
        missing: M,
        suppressed: usize,
        retire_nothing: &'a [Line],
        not_modelled: &'a [String],
    }
    let missing = Streamed(check.missing.iter().map(|missing| MissingEntry {
        user: &missing.user,
        kernel: &missing.kernel,
        processor: missing.processor,
        operation: missing.operation.number,
        producer: &missing.operation,
        hazard: missing.hazard,
        register: missing.registers.map(|registers| registers.to_string()),
        counter: missing.counter.name(),
        count: missing.count,
        wait: missing.wait(),
        certain: missing.is_certain,
        distance: missing.distance,
        cause: missing.cause,
    }));
    Keys {
        missing,
        suppressed: check.suppressed,
        retire_nothing: &check.retire_nothing,
        not_modelled: &check.not_modelled,
    }
}

/// One flat object, so that its values add up to the whole.
fn time_keys(time: &WaveTime) -> BTreeMap<&'static str, u64> {
    let kinds = [
        ("issuing", time.issuing),
        ("unattributed", time.unattributed),
        ("barriers", time.barriers),
        ("other_stalls", time.other_stalls),
        ("ending", time.ending),
        ("idle", time.idle),
    ];
    time.waiting.iter().map(|(counter, cycles)| (counter.name(), *cycles)).chain(kinds).collect()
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
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        write_line(out, self)
    }
}

impl Serialize for ListingReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a, W, C> {
            waits: W,
            operations: &'a [Line],
            #[serde(flatten)]
            check: Option<C>,
            notes: &'a [String],
            complete: bool,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            incomplete: Vec<&'a str>,
        }
        let indices = |wait: &Wait| {
            let indices = wait.waits_for.iter().map(|dependency| dependency.operation);
            Vec::from_iter(BTreeSet::from_iter(indices))
        };
        let waits = Streamed(self.functions.iter().flat_map(|function| {
            function.waits.iter().map(|wait| WaitEntry {
                processor: function.processor,
                operation_indices: self.is_expanded.then(|| indices(wait)),
                ..WaitEntry::new(wait, &function.name)
            })
        }));
        let incomplete = self.functions.iter().filter(|function| !function.is_complete);
        let document = Document {
            waits,
            operations: &self.operations,
            check: self.check.as_ref().map(check_keys),
            notes: &self.notes,
            complete: self.is_complete(),
            incomplete: incomplete.map(|function| function.name.as_str()).collect(),
        };
        document.serialize(serializer)
    }
}

impl TraceReport {
    /// Writes what `sigring waits --json` prints.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Measured<'a> {
            Waves {
                waves: u64,
                instructions: u64,
                wave_cycles: u64,
                time: BTreeMap<&'static str, u64>,
                dropped_operations: u64,
                left_out: &'a [LeftOut],
            },
            Samples {
                samples: u64,
                states: &'a BTreeMap<String, u64>,
            },
        }
        #[derive(Serialize)]
        struct Document<'a, W, C> {
            target: &'a str,
            #[serde(flatten)]
            measured: Measured<'a>,
            waits: W,
            blame: &'a [Blame],
            sources: &'a [SourceBlame],
            unattributed_stall: u64,
            #[serde(flatten)]
            check: Option<C>,
            notes: &'a [String],
        }
        let waits = self.waits.iter().map(|traced| WaitEntry {
            executions: self.samples.is_none().then_some(traced.executions),
            stall: Some(traced.stall),
            ..WaitEntry::new(&traced.wait, &traced.kernel)
        });
        let document = Document {
            target: self.target.name(),
            measured: match &self.samples {
                Some(it) => Measured::Samples { samples: it.total, states: &it.states },
                None => Measured::Waves {
                    waves: self.waves,
                    instructions: self.instructions,
                    wave_cycles: self.wave_cycles,
                    time: time_keys(&self.time),
                    dropped_operations: self.dropped_operations,
                    left_out: &self.left_out,
                },
            },
            waits: Streamed(waits),
            check: self.check.as_ref().map(check_keys),
            blame: &self.blame,
            sources: &self.sources,
            unattributed_stall: self.unattributed_stall,
            notes: &self.notes,
        };
        write_line(out, document)
    }
}
