//! `sigring waits`.

mod listing;
mod trace;

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use indicatif::ProgressBar;
use sigring::{waitcnt::Target, waits};

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  sigring waits kernel.s                        from clang -S, hipcc --save-temps or Triton
  sigring waits kernel.dis --target gfx942      from llvm-objdump -d, which names no target
  sigring waits ui_output_agent_1_dispatch_2    from rocprofv3 --att; adds the cycles stalled
  sigring waits kernel.s --json";

/// Find the memory operations that each wait in an AMD GPU kernel waits for
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An assembly listing, or a thread-trace folder
    path: PathBuf,
    /// The GPU, such as gfx942 or gfx1201 [default: the one that PATH names]
    #[arg(long, value_name = "gfxNNN", value_parser = waits::parse_target)]
    target: Option<Target>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { path, target, json }: Args) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let warn = |note: &str| terminal::diagnose(format_args!("{}: {note}", path.display()));
    if path.is_dir() {
        // It draws only on a terminal.
        let bar = ProgressBar::no_length();
        let report = waits::analyze_trace(&path, target, |started, waves| {
            bar.set_length(waves as u64);
            bar.set_position(started as u64);
        });
        bar.finish_and_clear();
        let report = report?;
        for wave in &report.left_out {
            warn(&format!("left out {}: {}", wave.file, wave.reason));
        }
        report.notes.iter().for_each(|note| warn(note));
        if json { report.write_json(&mut out) } else { trace::print(&mut out, &report) }?;
    } else {
        let report = waits::analyze_listing(&path, target)?;
        report.notes.iter().for_each(|note| warn(note));
        if json { report.write_json(&mut out) } else { listing::print(&mut out, &report) }?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// An instruction on one line, with single spaces.
fn instruction(line: &waits::Line) -> String {
    line.instruction.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

/// `file:line` without the file's folders.
fn short_source(line: &waits::Line) -> &str {
    let source = line.source.as_deref().unwrap_or_default();
    source.rsplit(['/', '\\']).next().unwrap_or(source)
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
