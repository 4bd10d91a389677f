//! The tables that a [`Profile`] is made of. Each `u32` in them is an index into the table that has
//! the field's name.

use std::{
    iter,
    ops::Range,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{Coverage, ValueType, file_name, timeline::Timeline};

/// The bytes that Linux allows a thread's name.
pub const MAX_THREAD_NAME: usize = 15;

/// Values, such as CPU time or bytes, by thread, labels and stack. Names are the program's own text,
/// with U+FFFD for bytes that are not UTF-8, so escape them where you print them.
#[derive(Debug)]
pub struct Profile {
    pub(crate) coverage: Coverage,
    pub(crate) start: Option<SystemTime>,
    pub(crate) wall_time: Option<Duration>,
    /// Whether the counts of samples were worked out from times.
    pub(crate) has_estimated_counts: bool,
    pub(crate) timeline: Option<Timeline>,
    /// Sorted by call, and then by the thread's name and labels.
    pub(crate) rows: Vec<Row>,
    /// Never empty.
    pub(crate) columns: Vec<Column>,
    /// The column that is shown.
    pub(crate) selected: usize,
    pub(crate) calls: Vec<Call>,
    pub(crate) locations: Vec<Location>,
    pub(crate) functions: Vec<Function>,
    pub(crate) threads: Vec<Thread>,
    /// Source files, and labels' keys, values and units.
    pub(crate) strings: Vec<String>,
    pub(crate) modules: Vec<Module>,
}

/// What samples are summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    pub thread: u32,
    /// The innermost.
    pub call: u32,
}

/// One type's value for each row.
#[derive(Clone, Debug)]
pub struct Column {
    pub value_type: ValueType,
    pub values: Vec<u64>,
    /// How much of this value lies between two samples, or zero if that is unknown.
    pub period: u64,
}

impl Column {
    pub fn new(value_type: ValueType) -> Self {
        Self { value_type, values: Vec::new(), period: 0 }
    }

    pub fn total(&self) -> u64 {
        self.values.iter().copied().fold(0, u64::saturating_add)
    }
}

/// A row with its selected value.
#[derive(Clone, Copy, Debug)]
pub struct StackTotal {
    pub row: usize,
    pub thread: u32,
    pub call: u32,
    pub value: u64,
}

/// A node in the tree of calls, which stacks share. It comes after its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// `u32::MAX` at a root: calls are most of a large profile, and an `Option` would add half.
    caller: u32,
    pub location: u32,
}

impl Call {
    pub fn new(caller: Option<u32>, location: u32) -> Self {
        Self { caller: caller.unwrap_or(u32::MAX), location }
    }

    pub fn caller(self) -> Option<u32> {
        (self.caller != u32::MAX).then_some(self.caller)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: Option<u32>,
    pub address: u64,
    /// The function at this address, then each one inlined into the one before. Never empty.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: u32,
    /// The file's string, and the line in it.
    pub line: Option<(u32, u32)>,
    pub is_inlined: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    pub module: Option<u32>,
}

/// A thread while it kept its name, its process's name and its labels. An id of zero is unknown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub name: Arc<str>,
    pub tid: u32,
    pub pid: u32,
    pub process: Arc<str>,
    /// Sorted.
    pub labels: Box<[Label]>,
}

/// Each field is a string's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub key: u32,
    pub value: u32,
    /// Only a number has one, which may be empty. `value` is then its digits.
    pub unit: Option<u32>,
}

#[derive(Debug)]
pub struct Module {
    pub path: String,
    pub build_id: String,
    /// Sorted. Outside them, an address is an offset in the file.
    pub segments: Vec<Segment>,
}

/// Where a part of a module's code lies in its file, as an ELF program header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment {
    /// Its first address, in the module's own numbering.
    pub address: u64,
    /// Its offset in the file.
    pub offset: u64,
    /// In bytes.
    pub size: u64,
}

impl Segment {
    /// The one that has these addresses, and starts at `offset` in the file.
    pub fn new(addresses: Range<u64>, offset: u64) -> Self {
        Self {
            address: addresses.start,
            offset,
            size: addresses.end.saturating_sub(addresses.start),
        }
    }
}

impl Module {
    /// Unlike `[vdso]` or `[jit]`.
    pub fn is_file(&self) -> bool {
        !self.path.starts_with('[')
    }

    /// Unlike a library.
    pub fn is_program(&self) -> bool {
        let name = file_name(&self.path);
        self.is_file() && !name.ends_with(".so") && !name.contains(".so.")
    }
}

/// The value that threads of one name, with the same labels, have in one stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack<'a> {
    /// The threads' name.
    pub thread: &'a str,
    /// Keys and values.
    pub labels: Vec<(&'a str, &'a str)>,
    /// Function names, outermost first, inlined ones included. A function with no symbol reads
    /// `module+0xoffset`, and a stack that was cut short starts with `[truncated]`.
    pub frames: Vec<&'a str>,
    /// The selected value.
    pub value: u64,
    /// That value as a duration, or zero if it is no time.
    pub time: Duration,
}

impl Profile {
    /// How much of the run the samples cover.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// The coverage, for a producer to complete.
    #[doc(hidden)]
    pub fn coverage_mut(&mut self) -> &mut Coverage {
        &mut self.coverage
    }

    /// When the sampling began, if that is known.
    pub fn start_time(&self) -> Option<SystemTime> {
        self.start
    }

    /// How long it went on by the clock on the wall, if that is known.
    pub fn wall_time(&self) -> Option<Duration> {
        self.wall_time
    }

    /// Whether it has no stack, in any of its values.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Every stack whose selected value is above zero, in no order. Two that differ only in their
    /// addresses have the same names.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        let mut totals = self.totals().peekable();
        iter::from_fn(move || {
            let first = totals.next()?;
            let thread = &self.threads[first.thread as usize];
            let is_alike = |it: &StackTotal| {
                let other = &self.threads[it.thread as usize];
                (it.call, &other.name, &other.labels) == (first.call, &thread.name, &thread.labels)
            };
            let alike = iter::from_fn(|| totals.next_if(is_alike));
            let value = alike.fold(first.value, |sum, it| sum.saturating_add(it.value));
            let mut frames: Vec<_> =
                self.frames(first.call).map(|frame| self.name(frame.function)).collect();
            frames.reverse();
            let labels = self.labels_of(thread).collect();
            let time = self.value_type().time(value);
            Some(Stack { thread: &thread.name, labels, frames, value, time })
        })
    }

    /// The rows whose selected value is above zero.
    pub(crate) fn totals(&self) -> impl Iterator<Item = StackTotal> {
        let rows = self.rows.iter().zip(&self.columns[self.selected].values).enumerate();
        rows.map(|(row, (&Row { thread, call }, &value))| StackTotal { row, thread, call, value })
            .filter(|total| total.value > 0)
    }

    /// The selected value of each thread.
    pub(crate) fn thread_totals(&self) -> impl Iterator<Item = (&Thread, u64)> {
        let mut values = vec![0; self.threads.len()];
        self.totals().for_each(|total| add_to(&mut values[total.thread as usize], total.value));
        self.threads.iter().zip(values).filter(|(_, value)| *value > 0)
    }

    pub(crate) fn column(&self, value_type: &ValueType) -> Option<&Column> {
        self.columns.iter().find(|column| column.value_type == *value_type)
    }

    pub(crate) fn name(&self, function: u32) -> &str {
        &self.functions[function as usize].name
    }

    pub(crate) fn string(&self, id: u32) -> &str {
        &self.strings[id as usize]
    }

    /// Innermost first.
    pub(crate) fn location_ids(&self, innermost: u32) -> impl Iterator<Item = u32> {
        let call = |id: u32| self.calls[id as usize];
        iter::successors(Some(call(innermost)), move |inner| inner.caller().map(call))
            .map(|call| call.location)
    }

    /// Innermost first.
    pub(crate) fn frames(&self, innermost: u32) -> impl Iterator<Item = &Frame> {
        self.location_ids(innermost).flat_map(|id| self.locations[id as usize].frames.iter().rev())
    }

    /// Sorts the rows, sums those that are equal, drops those that `keep` refuses, and brings the
    /// coverage up to date.
    pub(crate) fn tidy_rows(&mut self, keep: impl Fn(&Self, Row) -> bool) {
        let mut order: Vec<_> =
            (0..self.rows.len() as u32).filter(|it| keep(self, self.rows[*it as usize])).collect();
        let row = |index: &u32| self.rows[*index as usize];
        order.sort_unstable_by_key(|index| {
            let Row { thread: id, call } = row(index);
            let thread = &self.threads[id as usize];
            (call, &thread.name, &thread.labels, id)
        });
        let groups = || order.chunk_by(|a, b| row(a) == row(b));
        for Column { values, .. } in &mut self.columns {
            let sum = |group: &[u32]| {
                group.iter().map(|it| values[*it as usize]).fold(0, u64::saturating_add)
            };
            *values = groups().map(sum).collect();
        }
        self.rows = groups().map(|group| row(&group[0])).collect();
        self.update_coverage();
    }

    pub(crate) fn update_coverage(&mut self) {
        let time = self.column(&ValueType::cpu());
        let time = time.or_else(|| self.columns.iter().find(|it| it.value_type.is_time()));
        let sampled_time = Duration::from_nanos(time.map_or(0, Column::total));
        // Beside wall time, the counts of the rows off the CPU are of waits.
        let on_cpu = time.filter(|_| self.column(&ValueType::wall()).is_some());
        let counts = self.column(&ValueType::samples()).map_or(&[][..], |it| &it.values).iter();
        let counts =
            counts.enumerate().filter(|(row, _)| on_cpu.is_none_or(|it| it.values[*row] > 0));
        self.coverage.samples = counts.map(|(_, count)| *count).fold(0, u64::saturating_add);
        self.coverage.sampled_time = sampled_time;
    }
}

/// A builder takes any values, so their sums saturate.
pub fn add_to(sum: &mut u64, value: u64) {
    *sum = sum.saturating_add(value);
}
