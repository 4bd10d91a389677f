//! `sigring diff`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use serde_json::json;
use sigring::profile::{Diff, Format, FunctionChange, Output};

use super::{Reading, short, tables};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring diff before.pb.gz after.pb.gz
  sigring diff before.folded after.folded -o change.svg";

/// A smaller change would be printed as zero.
const LEAST_SHOWN: Duration = Duration::from_micros(500);
const CAVEAT: &str = "Two profiles cannot show the noise between runs, such as the machine's load. Repeat a run to see it.";

/// List the functions whose time changed between two profiles
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The profile from before, in pprof's format or as folded stacks
    old: PathBuf,
    /// The profile from after
    new: PathBuf,
    /// Rows in the table, besides every change that is larger than sampling noise
    #[arg(long, value_name = "N", default_value_t = tables::FUNCTIONS)]
    top: usize,
    /// Draw a differential flame graph
    #[arg(short, long, value_name = "FILE.svg", value_parser = PathBufValueParser::new().try_map(flame_graph))]
    output: Option<Output>,
    /// Print every function as JSON, with self times in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

fn flame_graph(path: PathBuf) -> Result<Output, &'static str> {
    let output = Output::new(path).ok().filter(|output| output.format() == Format::FlameGraph);
    output.ok_or("a difference is drawn as a flame graph, whose name ends in .svg")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (old, new) = (args.reading.sum(&[args.old])?, args.reading.sum(&[args.new])?);
    let diff = Diff::new(&old, &new);
    let saved = args.output.as_ref().map(|output| diff.save(output).map(|()| output.path()));
    diff.warnings().iter().for_each(terminal::diagnose);

    let times = [&old, &new].map(|profile| profile.coverage().sampled_time);
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if args.json {
        write_json(&diff, times, &mut out)
    } else {
        print(&diff, times, args.top, &mut out)
    };
    let printed = printed.and_then(|()| out.flush());
    if let Some(path) = saved.transpose()? {
        terminal::diagnose(format_args!("wrote {}", path.display()));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn write_json(diff: &Diff<'_>, [old, new]: [Duration; 2], out: &mut impl Write) -> io::Result<()> {
    let function = |it: &FunctionChange| json!({"name": it.name, "old": it.old.as_secs_f64(), "new": it.new.as_secs_f64(), "significant": it.significant});
    let warnings = [diff.warnings(), vec![CAVEAT.into()]].concat();
    let mut all = json!({"old": old.as_secs_f64(), "new": new.as_secs_f64(), "warnings": warnings});
    all["functions"] = diff.functions().iter().map(function).collect();
    writeln!(out, "{all}")
}

fn print(
    diff: &Diff<'_>,
    [old, new]: [Duration; 2],
    top: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let heading = "  Old (s)   New (s)     Change            ";
    let room = terminal::width() - heading.len();
    writeln!(out, "Self time, largest change first\n{heading}Function")?;
    let changed =
        diff.functions().iter().filter(|it| it.old.abs_diff(it.new) >= LEAST_SHOWN).enumerate();
    for (_, it) in changed.filter(|(row, it)| *row < top || it.significant) {
        let mark = if it.significant { '*' } else { ' ' };
        writeln!(out, "{} {mark}  {}", columns(it.old, it.new), short::function(&it.name, room))?;
    }
    writeln!(out, "{}    in all\n", columns(old, new))?;
    match diff.functions().iter().filter(|it| it.significant).count() {
        0 => writeln!(out, "No change is larger than sampling noise."),
        1 => writeln!(out, "* 1 change is larger than sampling noise."),
        count => writeln!(out, "* {count} changes are larger than sampling noise."),
    }?;
    writeln!(out, "{CAVEAT}")
}

fn columns(old: Duration, new: Duration) -> String {
    let [old, new] = [old, new].map(|time| time.as_secs_f64());
    let relative = match new / old {
        _ if (new - old).abs() < LEAST_SHOWN.as_secs_f64() => String::new(),
        _ if old == 0.0 => "new".into(),
        _ if new == 0.0 => "gone".into(),
        ratio if ratio >= 10.0 => format!("{ratio:.0}×"),
        ratio => format!("{:+.0}%", 100.0 * (ratio - 1.0)),
    };
    format!("{old:9.3} {new:9.3} {:+10.3} {relative:>7}", new - old)
}
