//! `sigring report`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use serde_json::{Value, json};
use sigring::profile::{
    CallNode, Calls, Inlined, Output, Profile, TaskTime, ThreadStates, Unit, ValueType, WaitTime,
};

use super::{
    Reading,
    filters::Filters,
    json_type, json_value,
    narrowing::Narrowing,
    tables::{self, Order},
    tree, waiting,
};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring report cpu.pb.gz
  sigring report cpu.00*.pb.gz -o flame.svg
  sigring report cpu.folded --thread worker --function parse
  sigring report cpu.pb.gz --tree --hide '^(std|core)::' --fold-recursion
  sigring report cpu.pb.gz --label endpoint=/login
  sigring report heap.pb.gz --value alloc_space";

/// Sum saved profiles, print their hottest code, and convert them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Profiles in pprof's format or as folded stacks, or rocprofv3's PC samples
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Rows in the table of functions
    #[arg(long, value_name = "N", default_value_t = tables::FUNCTIONS)]
    top: usize,
    /// What to sort the functions by
    #[arg(long, value_name = "BY", value_enum, default_value_t)]
    sort: Order,
    /// Print the call tree in place of the tables, down to this share
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = parse_percent)]
    tree: Option<f64>,
    /// Save the result as a flame graph (.svg), pprof (.pb.gz) or folded stacks (.folded); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
    /// Print everything as JSON, with times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    filters: Filters,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a number from 0 to 100")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let profile = args.reading.sum(&args.files, false)?;
    let whole = Whole { total: profile.total(), cpu: profile.total_of(&ValueType::cpu()) };
    let profile = args.narrowing.apply(profile)?;
    let (profile, emptied) = args.filters.apply(profile);
    if let Some(emptied) = emptied {
        anyhow::bail!(emptied);
    }
    let calls = args.narrowing.function.as_ref().map(|function| profile.calls(function));
    // A filter may have hidden the function.
    let calls = calls.filter(|calls| !calls.functions.is_empty());

    let mut code = ExitCode::SUCCESS;
    for (output, saved) in args.outputs.iter().zip(Output::save_all(&args.outputs, &profile)) {
        if !terminal::tell_saved(output.path(), saved) {
            code = ExitCode::FAILURE;
        }
    }
    profile.coverage().gaps().iter().for_each(terminal::diagnose);

    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if args.json {
        writeln!(out, "{}", to_json(&profile, calls.as_ref(), &args))
    } else {
        print(&profile, calls.as_ref(), whole, &args, &mut out)
    };
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

/// The totals before any narrowing.
struct Whole {
    total: u64,
    cpu: Option<u64>,
}

fn print(
    profile: &Profile,
    calls: Option<&Calls<'_>>,
    whole: Whole,
    args: &Args,
    out: &mut impl Write,
) -> io::Result<()> {
    let (value_type, total) = (profile.value_type(), profile.total());
    match args.tree {
        _ if total == 0 => {}
        Some(percent) => tree::write(profile, percent, out)?,
        None => tables::write_sorted_tables(profile, args.top, args.sort, out)?,
    }
    if let Some(calls) = calls {
        tables::write_calls(profile, calls, args.top, out)?;
    }
    let (amount, name) = (value_type.unit.display(total), terminal::fit(&value_type.name, 40));
    let line = match value_type.unit {
        Unit::Nanoseconds if name == "cpu" => format!("Time     {amount} sampled"),
        Unit::Nanoseconds => format!("Time     {amount} sampled of {name} time"),
        Unit::Unknown => format!("Total    {amount} of an unknown unit"),
        Unit::Count => format!("Total    {amount} {name}"),
        _ => format!("Total    {amount} of {name}"),
    };
    write!(out, "\n{}", terminal::plain(&line))?;
    if total < whole.total {
        let share = 100.0 * total as f64 / whole.total as f64;
        let whole = terminal::plain(&value_type.unit.display(whole.total));
        write!(out, " in this part, which is {share:.1}% of {whole}")?;
    }
    writeln!(out)?;
    if let Some(cpu) = whole.cpu {
        waiting::write_wall(profile, Duration::from_nanos(cpu), out)?;
    }
    let others =
        profile.value_types().filter(|it| *it != value_type && **it != ValueType::samples());
    let others: Vec<_> = others.map(|it| &*it.name).collect();
    if !others.is_empty() {
        let others = terminal::fit(&others.join(", "), terminal::width());
        writeln!(out, "Also     {others}; pick one with --value")?;
    }
    Ok(())
}

fn to_json(profile: &Profile, calls: Option<&Calls<'_>>, args: &Args) -> Value {
    let value = |value| json_value(profile.value_type(), value);
    // Nothing but seconds stands under `time`.
    let key = if profile.value_type().is_time() { "time" } else { "value" };
    let functions = args.sort.functions(profile).into_iter().map(|it| {
        let row = json!({"name": it.name, "module": it.module, "self": value(it.self_value), "total": value(it.total_value)});
        with_inlined(row, it.inlined)
    });
    let lines = profile.lines().into_iter().map(|it| {
        json!({"file": it.file, "line": it.line, "function": it.function, "self": value(it.self_value)})
    });
    let labels = profile.labels().into_iter();
    let labels = labels.map(|it| json!({"key": it.key, "name": it.value, key: value(it.total)}));
    let process = |it: &TaskTime<'_>| json!({"name": it.name, "pid": it.pid, key: value(it.value)});
    let thread = |it: &TaskTime<'_>| json!({"name": it.name, "pid": it.pid, "tid": it.tid, key: value(it.value)});
    let mut report = json!({
        key: value(profile.total()),
        "type": json_type(profile.value_type()),
        "wall": profile.wall_time().map(|wall| wall.as_secs_f64()),
        "warnings": profile.coverage().gaps(),
    });
    report["types"] = profile.value_types().map(json_type).collect();
    report["functions"] = functions.collect();
    report["lines"] = lines.collect();
    report["processes"] = profile.processes().iter().map(process).collect();
    report["threads"] = profile.threads().iter().map(thread).collect();
    report["labels"] = labels.collect();
    if let Some(waiting) = profile.waiting() {
        let seconds = |time: Duration| time.as_secs_f64();
        let place = |it: &WaitTime<'_>| {
            let (file, line) = it.line.unzip();
            json!({"kind": it.kind, "functions": it.functions, "file": file, "line": line, "call": it.call, "threads": it.threads, "time": seconds(it.time)})
        };
        let ThreadStates { running, blocked, runnable, .. } = waiting.states;
        report["states"] = json!({"running": seconds(running), "blocked": seconds(blocked), "runnable": seconds(runnable)});
        report["waits"] = waiting.places.iter().map(place).collect();
        report["idle"] = waiting.idle.iter().map(place).collect();
    }
    if let Some(percent) = args.tree {
        let node = |it: &CallNode<'_>| {
            let row = json!({"name": it.name, "depth": it.depth, "self": value(it.self_value), "total": value(it.total_value)});
            with_inlined(row, it.inlined)
        };
        report["tree"] = tree::nodes(profile, percent).iter().map(node).collect();
    }
    if let Some(calls) = calls {
        let call = |(name, part): &(&str, u64)| json!({"name": name, key: value(*part)});
        report["matches"] = json!(calls.functions);
        report["callers"] = calls.callers.iter().map(call).collect();
        report["callees"] = calls.callees.iter().map(call).collect();
    }
    report
}

fn with_inlined(mut row: Value, inlined: Inlined) -> Value {
    match inlined {
        Inlined::Never => {}
        Inlined::Partly => row["inlined"] = "partly".into(),
        Inlined::Always => row["inlined"] = "always".into(),
    }
    row
}
