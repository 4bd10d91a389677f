//! Charges stalls to operations and sums them over waves.

use std::{cmp::Reverse, collections::BTreeMap};

use hashbrown::HashMap;

use super::{
    code::Code,
    time,
    wave::{CAPACITY, Wave},
};
use crate::{
    waitcnt::Counter,
    waits::{
        Blame, Dependency, LeftOut, Payment, Samples, SourceBlame, TraceReport, TracedWait, Wait,
        WaveTime, report::unknown_count,
    },
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    wait: u32,
    operation: u32,
    counter: Counter,
}

#[derive(Default)]
struct WaitTotal {
    executions: u64,
    stall: u64,
}

/// Sums by row. Its size follows the code that ran, not the number of waves.
#[derive(Default)]
pub(super) struct Totals {
    pub waves: u64,
    pub instructions: u64,
    pub left_out: Vec<LeftOut>,
    partial_waves: u64,
    cycles: u64,
    time: WaveTime,
    unattributed: u64,
    dropped: u64,
    waits: HashMap<u32, WaitTotal>,
    charges: HashMap<Pair, u64>,
}

/// Splits `total` into `parts` that add up to it exactly. The last ones get the remainder.
fn shares(total: u64, parts: usize) -> impl Iterator<Item = u64> {
    let parts = parts as u64;
    let (each, remainder) = (total / parts, total % parts);
    (0..parts).rev().map(move |from_end| each + u64::from(from_end < remainder))
}

impl Totals {
    pub fn add(&mut self, wave: &Wave, code: &Code) {
        self.waves += 1;
        self.instructions += wave.steps.len() as u64;
        self.partial_waves += u64::from(wave.is_partial);
        self.cycles = self.cycles.saturating_add(wave.cycles);
        time::add(&mut self.time, &wave.time);
        self.dropped += wave.replay(code, |wait, retired| {
            self.waits.entry(wait.row).or_default().executions += 1;
            self.charge(wait.row, wait.stall.into(), retired, |it| (it.counter, it.id));
        });
    }

    /// `key` gives an operation's counter and row. Those of one counter are side by side.
    pub fn charge<T>(
        &mut self,
        wait: u32,
        stall: u64,
        operations: &[T],
        key: impl Fn(&T) -> (Counter, u32),
    ) {
        self.waits.entry(wait).or_default().stall += stall;
        if operations.is_empty() {
            self.unattributed += stall;
            return;
        }
        let by_counter = || operations.chunk_by(|a, b| key(a).0 == key(b).0);
        for (operations, stall) in by_counter().zip(shares(stall, by_counter().count())) {
            let keys = operations.iter().map(&key);
            for ((counter, operation), stall) in keys.zip(shares(stall, operations.len())) {
                *self.charges.entry(Pair { wait, operation, counter }).or_default() += stall;
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.waves += other.waves;
        self.instructions += other.instructions;
        self.left_out.extend(other.left_out);
        self.partial_waves += other.partial_waves;
        self.cycles = self.cycles.saturating_add(other.cycles);
        time::add(&mut self.time, &other.time);
        self.unattributed += other.unattributed;
        self.dropped += other.dropped;
        for (row, WaitTotal { executions, stall }) in other.waits {
            let total = self.waits.entry(row).or_default();
            total.executions += executions;
            total.stall += stall;
        }
        for (pair, stall) in other.charges {
            *self.charges.entry(pair).or_default() += stall;
        }
        self
    }

    pub fn into_report(
        self,
        code: &Code,
        mut notes: Vec<String>,
        samples: Option<Samples>,
    ) -> TraceReport {
        let mut rows: Vec<_> = self.waits.keys().copied().collect();
        rows.sort_unstable_by_key(|row| code.line(*row));
        let unknown =
            rows.iter().filter(|row| code.instructions[**row as usize].has_unknown_count());
        notes.extend(
            unknown
                .map(|row| code.describe(*row))
                .map(|line| format!("{}: {}", line.location(), unknown_count(&line.instruction))),
        );
        if self.partial_waves > 0 {
            notes.push(format!(
                "waves of which rocprofv3 matched only part of the instructions to the code: {} of {}",
                self.partial_waves, self.waves
            ));
        }
        if self.dropped > 0 {
            notes.push(format!(
                "operations that are charged nothing, since {CAPACITY} younger ones were pending \
                 before a wait retired them: {}",
                self.dropped
            ));
        }
        let blame = self.blame(code);
        let mut time = WaveTime { unattributed: self.unattributed, ..self.time.clone() };
        for (pair, stall) in &self.charges {
            *time.waiting.entry(pair.counter).or_default() += stall;
        }
        let stall: u64 = self.waits.values().map(|total| total.stall).sum();
        if samples.is_none() && stall > self.cycles {
            notes.push(
                "the waits stall for longer than the waves live, so the times do not add up".into(),
            );
        }
        TraceReport {
            target: code.target,
            waves: self.waves,
            instructions: self.instructions,
            wave_cycles: self.cycles,
            time,
            waits: self.traced_waits(&rows, code),
            sources: by_source(&blame),
            blame,
            unattributed_stall: self.unattributed,
            dropped_operations: self.dropped,
            left_out: self.left_out,
            notes,
            check: None,
            samples,
        }
    }

    fn traced_waits(&self, rows: &[u32], code: &Code) -> Vec<TracedWait> {
        let mut dependencies = HashMap::<_, Vec<_>>::new();
        for &Pair { wait, operation, counter } in self.charges.keys() {
            let line = code.line(operation);
            dependencies.entry(wait).or_default().push(Dependency { line, counter, operation: 0 });
        }
        let traced = |&row: &u32| {
            let mut waits_for = dependencies.remove(&row).unwrap_or_default();
            waits_for.sort_unstable();
            let WaitTotal { executions, stall } = self.waits[&row];
            let wait = Wait { line: code.describe(row), waits_for };
            TracedWait { wait, kernel: code.kernel(row), executions, stall }
        };
        rows.iter().map(traced).collect()
    }

    fn blame(&self, code: &Code) -> Vec<Blame> {
        let mut paid = HashMap::<u32, BTreeMap<u32, u64>>::new();
        for (pair, stall) in &self.charges {
            let by_wait = paid.entry(pair.operation).or_default();
            *by_wait.entry(code.line(pair.wait)).or_default() += stall;
        }
        let blame = paid.into_iter().map(|(row, by_wait)| {
            let stall = by_wait.values().sum();
            let mut paid_at: Vec<_> =
                by_wait.into_iter().map(|(line, stall)| Payment { line, stall }).collect();
            paid_at.sort_by_key(|payment| Reverse(payment.stall));
            Blame { operation: code.describe(row), stall, paid_at }
        });
        let mut blame: Vec<_> = blame.collect();
        blame.sort_unstable_by_key(|blame| (Reverse(blame.stall), blame.operation.number));
        blame
    }
}

fn by_source(blame: &[Blame]) -> Vec<SourceBlame> {
    let mut sums = BTreeMap::new();
    for Blame { operation, stall, .. } in blame {
        let sum = sums.entry(&operation.source).or_insert_with(|| SourceBlame {
            source: operation.source.clone(),
            stall: 0,
            operations: Vec::new(),
        });
        sum.stall += stall;
        sum.operations.push(operation.number);
    }
    let mut sums: Vec<_> = sums.into_values().collect();
    sums.sort_by_key(|sum| Reverse(sum.stall));
    sums
}
