//! Whether an answer is printed as tables or as JSON.

use std::io::{self, BufWriter, Write};

use crate::terminal;

#[derive(clap::Args)]
pub struct Layout {
    /// Do not shorten names to fit the terminal.
    #[arg(long)]
    pub full_names: bool,
    /// Print JSON, with whole names and unrounded numbers.
    #[arg(long)]
    pub json: bool,
}

impl Layout {
    /// Prints `answer` as JSON, or lets `tables` write it for a width.
    pub fn print(
        &self,
        answer: &impl serde::Serialize,
        tables: impl FnOnce(&mut dyn Write, usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            serde_json::to_writer_pretty(&mut out, answer)?;
            writeln!(out)?;
        } else {
            tables(&mut out, if self.full_names { usize::MAX } else { terminal::width() })?;
        }
        out.flush()
    }
}
