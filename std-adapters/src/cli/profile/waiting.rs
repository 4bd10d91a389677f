//! The table of where threads waited, and the line that says how they spent their time.

use std::{
    io::{self, Write},
    time::Duration,
};

use sigring::profile::{Profile, ThreadStates, WaitTime, Waiting, file_name};
use unicode_width::UnicodeWidthStr;

use super::{short, tables::share};
use crate::terminal::{self, counted, fit};

const PLACES: usize = 8;
/// A place with less of the time gets no row.
const LEAST_SHARE: f64 = 0.005;
const KIND_COLUMNS: usize = 11;
/// Where the function starts.
const INDENT: usize = 30 + KIND_COLUMNS;
const CALLER_INDENT: usize = 16;
const CALLER_COLUMNS: usize = 40;

pub fn write_table(waiting: &Waiting<'_>, out: &mut impl Write) -> io::Result<()> {
    let sum = |places: &[WaitTime<'_>]| places.iter().map(|it| it.time).sum::<Duration>();
    let whole = waiting.states.total().saturating_sub(sum(&waiting.idle));
    let room = terminal::width().saturating_sub(INDENT);
    let nanos = |time: Duration| time.as_nanos() as u64;
    writeln!(out, "\nWhere threads waited")?;
    writeln!(out, "  Share    Wall (s) Threads  {:KIND_COLUMNS$} Function", "Waiting for")?;
    let is_shown = |it: &&WaitTime<'_>| it.time >= whole.mul_f64(LEAST_SHARE);
    let shown = waiting.places.iter().take(PLACES).take_while(is_shown).count().max(1);
    let (shown, others) = waiting.places.split_at(shown.min(waiting.places.len()));
    let cells = |time: Duration| {
        format!("{} {:11.3}", share(nanos(time), nanos(whole)), time.as_secs_f64())
    };
    for place in shown {
        let (cells, kind) = (cells(place.time), fit(place.kind, KIND_COLUMNS));
        writeln!(out, "{cells} {:7}  {kind:KIND_COLUMNS$} {}", place.threads, site(place, room))?;
        // They are what tells most places apart, so none is left out.
        let mut line = String::new();
        for name in place.functions.iter().skip(1) {
            // A Python function's file would take most of the line.
            let name = name
                .strip_suffix(".py)")
                .and_then(|it| it.split_once(" ("))
                .map_or(*name, |it| it.0);
            let caller = format!(" ← {}", short::function(name, CALLER_COLUMNS));
            if CALLER_INDENT + line.width() + caller.width() > terminal::width() {
                writeln!(out, "{:CALLER_INDENT$}{}", "", std::mem::take(&mut line))?;
            }
            line += &caller;
        }
        if !line.is_empty() {
            writeln!(out, "{:CALLER_INDENT$}{line}", "")?;
        }
    }
    if !others.is_empty() {
        let count = counted(others.len(), "place");
        writeln!(out, "{} {:2$}[others] ({count})", cells(sum(others)), "", KIND_COLUMNS + 10)?;
    }
    if let Some(most) = waiting.idle.first() {
        let threads = waiting.idle_threads;
        let (seconds, site) = (sum(&waiting.idle).as_secs_f64(), site(most, room));
        writeln!(
            out,
            "Not counted above: {threads} idle threads, for {seconds:.3} s, mostly in {site}"
        )?;
    }
    Ok(())
}

/// The function, its line, and what it called.
fn site(place: &WaitTime<'_>, room: usize) -> String {
    let function = place.functions.first().copied().unwrap_or("[unknown]");
    let line = place.line.map_or(String::new(), |(file, line)| {
        // A Python function's name has its file.
        match function.ends_with(&format!("{})", file_name(file))) {
            true => format!(" line {line}"),
            false => format!(" ({}:{line})", fit(file_name(file), room / 4)),
        }
    });
    let call =
        place.call.map_or(String::new(), |it| format!(" in {}", short::function(it, room / 3)));
    let room = room.saturating_sub(line.width() + call.width()).max(room / 3);
    let mostly = if place.kind == "core" { "most in " } else { "" };
    format!("{mostly}{}{line}{call}", short::function(function, room))
}

/// The wall time, beside the `cpu` time that was used in it, and what the threads did meanwhile.
pub fn write_wall(profile: &Profile, cpu: Duration, out: &mut impl Write) -> io::Result<()> {
    let wall = profile.wall_time().filter(|wall| !wall.is_zero());
    let cores = wall.map(|wall| cpu.div_duration_f64(wall));
    if let Some((wall, cores)) = wall.zip(cores) {
        writeln!(
            out,
            "Wall     {:.3} s, with {cores:.2} cores busy on average",
            wall.as_secs_f64()
        )?;
    }
    let sampled = profile.waiting().map(|it| it.states);
    let states = sampled.or(profile.coverage().thread_states);
    if let Some(states @ ThreadStates { running, blocked, runnable, .. }) = states {
        let [running, blocked, runnable] =
            [running, blocked, runnable].map(|it| 100.0 * it.div_duration_f64(states.total()));
        writeln!(
            out,
            "Threads  {running:.1}% running, {blocked:.1}% blocked, {runnable:.1}% runnable"
        )?;
    }
    let has_wall = profile.value_types().any(|it| it.name == "wall");
    advice(states, cores, has_wall).map_or(Ok(()), |advice| writeln!(out, "Hint     {advice}"))
}

fn advice(
    states: Option<ThreadStates>,
    cores: Option<f64>,
    has_wall: bool,
) -> Option<&'static str> {
    match states {
        Some(it) if it.runnable > it.running / 2 && it.runnable > it.total() / 50 => Some(
            "threads often waited for a core. Give them more cores, or run fewer threads or other programs",
        ),
        _ if has_wall || cores? >= 0.5 => None,
        Some(_) => Some("the program was mostly blocked. `sigring record --wall` shows where"),
        None => Some("the program mostly waited. `sigring record --wall` shows where"),
    }
}
