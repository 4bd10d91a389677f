//! The tables of a profile, which `record` and `report` both print.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use sigring::profile::{
    Calls, Clock, FunctionTime, Profile, TaskTime, Unit, ValueType, WAIT_LABEL,
};

use super::{short, waiting};
use crate::terminal::{self, counted, fit};

pub const FUNCTIONS: usize = 15;
const LINES: usize = 8;
const TASKS: usize = 8;
const LABEL_KEYS: usize = 4;
const LABEL_VALUES: usize = 8;
const MODULE_COLUMNS: usize = 22;
/// Of a share: `100.0%`, and a space.
const SHARE_COLUMNS: usize = 7;
const MIN_VALUE_COLUMNS: usize = 11;
const ID_COLUMNS: usize = 9;

/// A value in a column whose heading names its type. Only bytes need their unit beside them.
pub fn cell(value_type: &ValueType, value: u64) -> String {
    match value_type.unit {
        Unit::Nanoseconds => format!("{:.3}", value as f64 / 1e9),
        Unit::Bytes => Unit::Bytes.display(value),
        _ => Unit::Count.display(value),
    }
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:6.1}%", 100.0 * part as f64 / whole as f64)
}

/// What the table of functions is sorted by.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Order {
    /// The function's own code
    #[default]
    #[value(name = "self", alias = "flat")]
    Own,
    /// With everything that it calls
    #[value(alias = "cum")]
    Total,
}

impl Order {
    pub fn functions(self, profile: &Profile) -> Vec<FunctionTime<'_>> {
        let mut functions = profile.functions();
        if let Self::Total = self {
            functions.sort_by_key(|it| Reverse(it.total_value));
        }
        functions
    }
}

/// A type's name as it starts a heading.
fn title(value_type: &ValueType) -> String {
    let name = fit(&value_type.name, MODULE_COLUMNS);
    let (first, rest) = name.split_at(name.ceil_char_boundary(1));
    match &*name {
        "cpu" => "CPU".into(),
        _ if name.contains('_') => name,
        _ => first.to_uppercase() + rest,
    }
}

/// The columns of a share and a value, which most tables start with.
struct Amounts<'a> {
    value_type: &'a ValueType,
    whole: u64,
    heading: String,
    width: usize,
}

impl<'a> Amounts<'a> {
    fn of(profile: &'a Profile) -> Self {
        let (value_type, whole) = (profile.value_type(), profile.total());
        let heading = title(value_type) + if value_type.is_time() { " (s)" } else { "" };
        let width = MIN_VALUE_COLUMNS.max(heading.len()).max(cell(value_type, whole).len());
        Self { value_type, whole, heading, width }
    }

    fn share(&self, value: u64) -> String {
        share(value, self.whole)
    }

    fn headings(&self) -> String {
        format!("  Share {:>1$}", self.heading, self.width)
    }

    fn cells(&self, value: u64) -> String {
        format!("{} {:>2$}", self.share(value), cell(self.value_type, value), self.width)
    }

    /// The columns that are left for a name.
    fn room(&self) -> usize {
        terminal::width().saturating_sub(SHARE_COLUMNS + self.width + 3)
    }

    /// As in "Time by thread".
    fn noun(&self) -> String {
        if self.value_type.is_time() { "Time".into() } else { title(self.value_type) }
    }
}

/// Threads or processes.
struct TaskKind {
    noun: &'static str,
    plural: &'static str,
    id_heading: &'static str,
    id: fn(&TaskTime<'_>) -> Option<u32>,
}

const PROCESS: TaskKind =
    TaskKind { noun: "process", plural: "processes", id_heading: "PID", id: |it| it.pid };
const THREAD: TaskKind =
    TaskKind { noun: "thread", plural: "threads", id_heading: "TID", id: |it| it.tid };

/// For a profile whose total is above zero.
#[cfg(sampler)]
pub fn write_tables(profile: &Profile, functions: usize, out: &mut impl Write) -> io::Result<()> {
    write_sorted_tables(profile, functions, Order::default(), out)
}

pub fn write_sorted_tables(
    profile: &Profile,
    functions: usize,
    order: Order,
    out: &mut impl Write,
) -> io::Result<()> {
    let amounts = Amounts::of(profile);
    let waits = profile.waiting();
    waits.iter().try_for_each(|waits| waiting::write_table(waits, out))?;
    match (waits, order) {
        (Some(waits), Order::Own) => {
            let running =
                Amounts { whole: waits.states.running.as_nanos() as u64, ..Amounts::of(profile) };
            if running.whole > 0 {
                write_functions(
                    " while running",
                    profile.running_functions(),
                    functions,
                    &running,
                    out,
                )?;
                write_lines(profile, &running, out)?;
            }
        }
        _ => {
            write_functions("", order.functions(profile), functions, &amounts, out)?;
            write_lines(profile, &amounts, out)?;
        }
    }
    write_tasks(&PROCESS, &profile.processes(), &amounts, out)?;
    write_tasks(&THREAD, &profile.threads(), &amounts, out)?;
    write_labels(profile, &amounts, out)
}

fn write_functions(
    when: &str,
    mut functions: Vec<FunctionTime<'_>>,
    rows: usize,
    amounts: &Amounts<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    functions.truncate(rows);
    let has_modules = functions.iter().any(|function| !function.module.is_empty());
    let cell = |module| {
        if has_modules {
            format!("{:MODULE_COLUMNS$} ", fit(module, MODULE_COLUMNS))
        } else {
            String::new()
        }
    };
    let room = terminal::width() - cell("").len() - 17;
    writeln!(out, "\nHottest functions{when}\n   Self   Total  {}Function", cell("Module"))?;
    for function in functions {
        let (own, total) =
            (amounts.share(function.self_value), amounts.share(function.total_value));
        let (module, mark) = (cell(function.module), function.inlined.mark());
        let name = short::function(function.name, room.saturating_sub(mark.len()).max(mark.len()));
        writeln!(out, "{own} {total}  {module}{name}{mark}")?;
    }
    Ok(())
}

fn write_lines(profile: &Profile, amounts: &Amounts<'_>, out: &mut impl Write) -> io::Result<()> {
    let lines = profile.lines();
    if lines.is_empty() && profile.coverage().clock == Clock::Unknown {
        return Ok(());
    } else if lines.is_empty() {
        return writeln!(
            out,
            "\nNo source lines: the sampled code has no debug data (build it with -g)."
        );
    }
    let room = (terminal::width() - 11) / 2;
    let rows: Vec<_> = lines
        .iter()
        .take(LINES)
        .map(|line| (short::path(&format!("{}:{}", line.file, line.line), room), line))
        .collect();
    let widest = rows.iter().map(|(source, _)| source.chars().count()).max().unwrap_or(0);
    writeln!(out, "\nHottest source lines\n   Self  {:widest$}  Function", "Line")?;
    for (source, line) in rows {
        writeln!(
            out,
            "{}  {source:widest$}  {}",
            amounts.share(line.self_value),
            short::function(line.function, terminal::width() - 11 - widest)
        )?;
    }
    Ok(())
}

/// One row each, or if there are too many, one for each name.
fn write_tasks(
    &TaskKind { noun, plural, id_heading, id }: &TaskKind,
    tasks: &[TaskTime<'_>],
    amounts: &Amounts<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    if tasks.iter().all(|task| task.name.is_empty() && id(task).is_none()) {
        return Ok(());
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, task) in tasks.iter().enumerate() {
        groups.entry((task.name, (tasks.len() <= TASKS).then_some(index))).or_default().push(task);
    }
    let value = |group: &[&TaskTime<'_>]| group.iter().map(|task| task.value).sum::<u64>();
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|group| Reverse(value(group)));
    let others = groups.split_off(groups.len().min(TASKS)).concat();

    let id_heading = if tasks.iter().any(|task| id(task).is_some()) { id_heading } else { "" };
    let id_columns = if id_heading.is_empty() { 0 } else { ID_COLUMNS };
    let (subject, headings) = (amounts.noun(), amounts.headings());
    writeln!(out, "\n{subject} by {noun}\n{headings}{id_heading:>id_columns$}  Name")?;
    let mut row = |group: &[&TaskTime<'_>], name: &str| {
        let (id, count) = match group {
            [only] => (id(only).map(|id| id.to_string()), String::new()),
            _ => (None, format!(" ({} {plural})", group.len())),
        };
        let (cells, id) = (amounts.cells(value(group)), id.unwrap_or_default());
        let room = amounts.room().saturating_sub(id_columns + count.len());
        let name = fit(if name.is_empty() { "[unnamed]" } else { name }, room);
        writeln!(out, "{cells}{id:>id_columns$}  {name}{count}")
    };
    groups.iter().try_for_each(|group| row(group, group[0].name))?;
    match &*others {
        [] => Ok(()),
        [only] => row(&others, only.name),
        _ => row(&others, "[others]"),
    }
}

/// A table for each key. Those with the fewest values say most: an endpoint, before a trace id.
fn write_labels(profile: &Profile, amounts: &Amounts<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut labels = profile.labels();
    labels.retain(|label| !label.is_number && label.key != WAIT_LABEL);
    let mut keys: Vec<_> = labels.chunk_by(|a, b| a.key == b.key).collect();
    keys.sort_by_key(|labels| labels.len());
    for labels in keys.iter().take(LABEL_KEYS) {
        let (subject, key) = (amounts.noun(), fit(labels[0].key, amounts.room()));
        writeln!(out, "\n{subject} by {key}\n{}  Label", amounts.headings())?;
        let (shown, others) = labels.split_at(labels.len().min(LABEL_VALUES));
        for label in shown {
            writeln!(out, "{}  {}", amounts.cells(label.total), fit(label.value, amounts.room()))?;
        }
        let [shown_total, others_total] = [shown, others]
            .map(|it| it.iter().map(|label| label.total).fold(0, u64::saturating_add));
        if !others.is_empty() {
            let count = counted(others.len(), "value");
            writeln!(out, "{}  [others] ({count})", amounts.cells(others_total))?;
        }
        if let rest @ 1.. = amounts.whole.saturating_sub(shown_total.saturating_add(others_total)) {
            writeln!(out, "{}  [none]", amounts.cells(rest))?;
        }
    }
    if keys.len() > LABEL_KEYS {
        writeln!(out, "\n--json has {} more.", counted(keys.len() - LABEL_KEYS, "label"))?;
    }
    Ok(())
}

/// `profile` has only the stacks that hold the function.
pub fn write_calls(
    profile: &Profile,
    calls: &Calls<'_>,
    rows: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let amounts = Amounts::of(profile);
    let room = amounts.room();
    let subject = match &*calls.functions {
        [only] => short::function(only, room),
        several => {
            writeln!(out, "\n{} functions match, and are taken as one", several.len())?;
            several
                .iter()
                .take(TASKS)
                .try_for_each(|name| writeln!(out, "  {}", short::function(name, room)))?;
            if several.len() > TASKS {
                writeln!(out, "  ...")?;
            }
            "these".into()
        }
    };
    let mut callees = calls.callees.clone();
    callees.extend((calls.self_value > 0).then_some(("[own code]", calls.self_value)));
    callees.sort_by_key(|(_, value)| Reverse(*value));
    for (heading, neighbours) in [("Callers", &calls.callers), ("Callees", &callees)] {
        writeln!(out, "\n{heading} of {subject}\n{}  Function", amounts.headings())?;
        for (name, value) in neighbours.iter().take(rows) {
            writeln!(out, "{}  {}", amounts.cells(*value), short::function(name, room))?;
        }
    }
    Ok(())
}
