//! The tables of a profile, which `record` and `report` both print.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use sigring::profile::{Calls, Clock, Profile, TaskTime};

use super::short;
use crate::terminal::{self, fit};

pub const FUNCTIONS: usize = 15;
const LINES: usize = 8;
const TASKS: usize = 8;
const MODULE_COLUMNS: usize = 22;

/// For a profile that has some time.
pub fn write_tables(profile: &Profile, functions: usize, out: &mut impl Write) -> io::Result<()> {
    let share = |time: Duration| 100.0 * time.div_duration_f64(profile.coverage().sampled_time);
    write_functions(profile, functions, share, out)?;
    write_lines(profile, share, out)?;
    write_tasks(["process", "processes", "PID"], &profile.processes(), |it| it.pid, share, out)?;
    write_tasks(["thread", "threads", "TID"], &profile.threads(), |it| it.tid, share, out)
}

fn write_functions(
    profile: &Profile,
    rows: usize,
    share: impl Fn(Duration) -> f64,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut functions = profile.functions();
    functions.retain(|function| !function.self_time.is_zero());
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
    writeln!(out, "\nHottest functions\n   Self   Total  {}Function", cell("Module"))?;
    for function in functions {
        let (own, total) = (share(function.self_time), share(function.total_time));
        let (module, name) = (cell(function.module), short::function(function.name, room));
        writeln!(out, "{own:6.1}% {total:6.1}%  {module}{name}")?;
    }
    Ok(())
}

fn write_lines(
    profile: &Profile,
    share: impl Fn(Duration) -> f64,
    out: &mut impl Write,
) -> io::Result<()> {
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
    let widest = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
    writeln!(out, "\nHottest source lines\n   Self  {:widest$}  Function", "Line")?;
    for (place, line) in rows {
        writeln!(
            out,
            "{:6.1}%  {place:widest$}  {}",
            share(line.self_time),
            short::function(line.function, terminal::width() - 11 - widest)
        )?;
    }
    Ok(())
}

/// One row each, or if there are too many, one for each name.
fn write_tasks(
    [noun, plural, id_heading]: [&str; 3],
    tasks: &[TaskTime<'_>],
    id: fn(&TaskTime<'_>) -> Option<u32>,
    share: impl Fn(Duration) -> f64,
    out: &mut impl Write,
) -> io::Result<()> {
    if tasks.iter().all(|task| task.name.is_empty() && id(task).is_none()) {
        return Ok(());
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, task) in tasks.iter().enumerate() {
        groups.entry((task.name, (tasks.len() <= TASKS).then_some(index))).or_default().push(task);
    }
    let time = |group: &[&TaskTime<'_>]| group.iter().map(|task| task.time).sum::<Duration>();
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|group| Reverse(time(group)));
    let others = groups.split_off(groups.len().min(TASKS)).concat();

    let id_heading = if tasks.iter().any(|task| id(task).is_some()) { id_heading } else { "" };
    let id_columns = if id_heading.is_empty() { 0 } else { 9 };
    writeln!(out, "\nTime by {noun}\n  Share     CPU (s){id_heading:>id_columns$}  Name")?;
    let mut row = |group: &[&TaskTime<'_>], name: &str| {
        let (id, count) = match group {
            [only] => (id(only).map(|id| id.to_string()), String::new()),
            _ => (None, format!(" ({} {plural})", group.len())),
        };
        let (time, id) = (time(group), id.unwrap_or_default());
        let name = fit(if name.is_empty() { "[unnamed]" } else { name }, terminal::width() - 48);
        writeln!(
            out,
            "{:6.1}% {:11.3}{id:>id_columns$}  {name}{count}",
            share(time),
            time.as_secs_f64()
        )
    };
    groups.iter().try_for_each(|group| row(group, group[0].name))?;
    match &*others {
        [] => Ok(()),
        [only] => row(&others, only.name),
        _ => row(&others, "[others]"),
    }
}

/// `time` is that of the stacks which hold the function.
pub fn write_calls(
    calls: &Calls<'_>,
    time: Duration,
    rows: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let room = terminal::width() - 21;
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
    callees.extend((!calls.self_time.is_zero()).then_some(("[own code]", calls.self_time)));
    callees.sort_by_key(|(_, time)| Reverse(*time));
    for (heading, neighbours) in [("Callers", &calls.callers), ("Callees", &callees)] {
        writeln!(out, "\n{heading} of {subject}\n  Share     CPU (s)  Function")?;
        for (name, part) in neighbours.iter().take(rows) {
            let (share, name) = (100.0 * part.div_duration_f64(time), short::function(name, room));
            writeln!(out, "{share:6.1}% {:11.3}  {name}", part.as_secs_f64())?;
        }
    }
    Ok(())
}

/// The wall time, beside the `cpu` time that was used in it.
pub fn write_wall(profile: &Profile, cpu: Duration, out: &mut impl Write) -> io::Result<()> {
    let Some(wall) = profile.wall_time().filter(|wall| !wall.is_zero()) else { return Ok(()) };
    let cores = cpu.div_duration_f64(wall);
    let verdict = if cores < 0.5 { ": it mostly waited, for an event or for a core" } else { "" };
    writeln!(
        out,
        "Wall     {:.3} s, with {cores:.2} cores busy on average{verdict}",
        wall.as_secs_f64()
    )
}
