//! The report that follows a recording.

use std::{
    io::{self, Write},
    time::Duration,
};

use sigring::profile::{Coverage, Profile};

use crate::terminal::{self, fit};

const FUNCTIONS: usize = 15;
const LINES: usize = 8;
const MODULE_COLUMNS: usize = 22;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let coverage = profile.coverage();
    if coverage.samples > 0 {
        let share = |time: Duration| 100.0 * time.div_duration_f64(coverage.sampled_time);
        write_functions(profile, share, out)?;
        write_lines(profile, share, out)?;
    }
    write_coverage(coverage, out)
}

fn write_functions(
    profile: &Profile,
    share: impl Fn(Duration) -> f64,
    out: &mut impl Write,
) -> io::Result<()> {
    let room = terminal::width() - MODULE_COLUMNS - 18;
    writeln!(out, "\nHottest functions\n   Self   Total  {:MODULE_COLUMNS$} Function", "Module")?;
    let mut functions = profile.functions();
    functions.retain(|function| !function.self_time.is_zero());
    for function in functions.iter().take(FUNCTIONS) {
        let (own, total) = (share(function.self_time), share(function.total_time));
        let (module, name) = (fit(function.module, MODULE_COLUMNS), fit(function.name, room));
        writeln!(out, "{own:6.1}% {total:6.1}%  {module:MODULE_COLUMNS$} {name}")?;
    }
    Ok(())
}

fn write_lines(
    profile: &Profile,
    share: impl Fn(Duration) -> f64,
    out: &mut impl Write,
) -> io::Result<()> {
    let lines = profile.lines();
    if lines.is_empty() {
        return writeln!(
            out,
            "\nNo source lines: the sampled code has no debug data (build it with -g)."
        );
    }
    let room = (terminal::width() - 11) / 2;
    let rows: Vec<_> = lines
        .iter()
        .take(LINES)
        .map(|line| (fit(&format!("{}:{}", line.file, line.line), room), line))
        .collect();
    let widest = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
    writeln!(out, "\nHottest source lines\n   Self  {:widest$}  Function", "Line")?;
    for (place, line) in rows {
        writeln!(
            out,
            "{:6.1}%  {place:widest$}  {}",
            share(line.self_time),
            fit(line.function, room)
        )?;
    }
    Ok(())
}

fn write_coverage(coverage: &Coverage, out: &mut impl Write) -> io::Result<()> {
    let Coverage { clock, hz, samples, lost, too_deep, without_unwind_data, .. } = coverage;
    let [sampled, user, system] = [coverage.sampled_time, coverage.user_time, coverage.system_time]
        .map(|time| time.as_secs_f64());
    let covers =
        if coverage.covers_system_time { "user and system time" } else { "user time only" };
    writeln!(out, "\nClock    {clock}, covering {covers}")?;
    writeln!(out, "Rate     {hz} Hz asked, {:.0} Hz delivered", coverage.delivered_hz())?;
    writeln!(
        out,
        "Time     {sampled:.3} s sampled; actual {user:.3} s user, {system:.3} s system"
    )?;
    write!(out, "Samples  {samples} taken, {lost} lost, {} truncated", coverage.truncated())?;
    if coverage.truncated() > 0 {
        write!(out, " ({too_deep} too deep, {without_unwind_data} without unwind data)")?;
    }
    writeln!(out)?;
    coverage.gaps().iter().try_for_each(|gap| writeln!(out, "Warning  {}", terminal::plain(gap)))
}
