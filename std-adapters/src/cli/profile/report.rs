//! `sigring report`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::ensure;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde_json::{Value, json};
use sigring::profile::{Calls, Output, Profile, TaskTime};

use super::{Reading, tables};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring report cpu.pb.gz
  sigring report cpu.00*.pb.gz -o flame.svg
  sigring report cpu.folded --thread worker --function parse";

/// Sum saved profiles, print where the time went, and convert them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Profiles in pprof's format or as folded stacks
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keep the threads with this name or id, or else with this in their name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Keep the stacks that hold this function, or else any with this in its name, and show its callers and callees
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Rows in the table of functions
    #[arg(long, value_name = "N", default_value_t = tables::FUNCTIONS)]
    top: usize,
    /// Save the result as a flame graph (.svg), pprof (.pb.gz) or folded stacks (.folded); repeatable
    #[arg(short, long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Output::new))]
    outputs: Vec<Output>,
    /// Print everything as JSON, with times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut profile = args.reading.sum(&args.files)?;
    let whole = profile.coverage().sampled_time;
    if let Some(thread) = &args.thread {
        let names: Vec<_> =
            profile.threads().iter().take(5).map(|it| format!("`{:.40}`", it.name)).collect();
        profile = profile.only_thread(thread);
        let busiest = names.join(", ");
        ensure!(
            profile.coverage().samples > 0,
            "no thread matches `{thread}`; the busiest are {busiest}"
        );
    }
    if let Some(function) = &args.function {
        profile = profile.only_function(function);
        ensure!(
            profile.coverage().samples > 0,
            "no stack holds a function that matches `{function}`"
        );
    }
    let calls = args.function.map(|function| profile.calls(&function));

    let mut code = ExitCode::SUCCESS;
    for (output, saved) in args.outputs.iter().zip(Output::save_all(&args.outputs, &profile)) {
        if !terminal::tell_saved(output.path(), saved) {
            code = ExitCode::FAILURE;
        }
    }
    profile.coverage().gaps().iter().for_each(terminal::diagnose);

    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if args.json {
        writeln!(out, "{}", to_json(&profile, calls.as_ref()))
    } else {
        print(&profile, calls.as_ref(), whole, args.top, &mut out)
    };
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

fn print(
    profile: &Profile,
    calls: Option<&Calls<'_>>,
    whole: Duration,
    top: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let time = profile.coverage().sampled_time;
    if !time.is_zero() {
        tables::write_tables(profile, top, out)?;
    }
    if let Some(calls) = calls {
        tables::write_calls(calls, time, top, out)?;
    }
    write!(out, "\nTime     {:.3} s sampled", time.as_secs_f64())?;
    if time < whole {
        let share = 100.0 * time.div_duration_f64(whole);
        write!(out, " in this part, which is {share:.1}% of {:.3} s", whole.as_secs_f64())?;
    }
    writeln!(out)?;
    tables::write_wall(profile, whole, out)
}

fn to_json(profile: &Profile, calls: Option<&Calls<'_>>) -> Value {
    let seconds = |time: Duration| time.as_secs_f64();
    let functions = profile.functions().into_iter().map(|it| {
        json!({"name": it.name, "module": it.module, "self": seconds(it.self_time), "total": seconds(it.total_time)})
    });
    let lines = profile.lines().into_iter().map(|it| {
        json!({"file": it.file, "line": it.line, "function": it.function, "self": seconds(it.self_time)})
    });
    let process =
        |it: &TaskTime<'_>| json!({"name": it.name, "pid": it.pid, "time": seconds(it.time)});
    let thread = |it: &TaskTime<'_>| json!({"name": it.name, "pid": it.pid, "tid": it.tid, "time": seconds(it.time)});
    let mut report = json!({
        "time": seconds(profile.coverage().sampled_time),
        "wall": profile.wall_time().map(seconds),
        "warnings": profile.coverage().gaps(),
    });
    report["functions"] = functions.collect();
    report["lines"] = lines.collect();
    report["processes"] = profile.processes().iter().map(process).collect();
    report["threads"] = profile.threads().iter().map(thread).collect();
    if let Some(calls) = calls {
        let call = |(name, time): &(&str, Duration)| json!({"name": name, "time": seconds(*time)});
        report["matches"] = json!(calls.functions);
        report["callers"] = calls.callers.iter().map(call).collect();
        report["callees"] = calls.callees.iter().map(call).collect();
    }
    report
}
