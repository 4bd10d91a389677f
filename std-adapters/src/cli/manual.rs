//! `sigring completions` and `sigring man`, both generated from the command's definition.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:
  sigring completions bash > ~/.local/share/bash-completion/completions/sigring")]
pub struct CompletionsArgs {
    /// The shell that will read them
    shell: Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example:
  sigring man | man -l -")]
pub struct ManArgs {}

pub fn completions(args: CompletionsArgs, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut text = Vec::new();
    clap_complete::generate(args.shell, &mut command, "sigring", &mut text);
    io::stdout().write_all(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with a section for each command.
pub fn man(command: clap::Command) -> anyhow::Result<ExitCode> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let (page, out) = (Man::new(command.clone()), &mut io::stdout().lock());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    let mut sections = Roff::new();
    add_section(&mut sections, command);
    out.write_all(sections.to_roff().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn add_section(sections: &mut Roff, mut command: clap::Command) {
    let help = command.render_long_help().to_string();
    let name = command.get_bin_name().unwrap_or(command.get_name());
    sections.control("SH", [&*name.to_uppercase()]);
    for line in help.lines() {
        let text = line.trim_start();
        sections.control("in", [&*format!("{}n", 7 + line.len() - text.len())]);
        match text {
            "" => sections.control("sp", []),
            _ => sections.text([roman(text)]),
        };
    }
    command.get_subcommands().for_each(|inner| add_section(sections, inner.clone()));
}
