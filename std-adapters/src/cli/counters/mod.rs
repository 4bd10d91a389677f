//! `sigring counters`.

mod answers;
mod args;
mod check;
mod condition;
mod derived;
mod import;
mod layout;
mod table;

use std::{io, process::ExitCode};

use sigring::counters;

pub use args::Args;
use args::Command;
use condition::with_store;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Import { paths, output } => import::run(&paths, &output),
        Command::Kernels { store, kernels, layout } => {
            with_store(&store, |store| answers::kernels(store, &kernels.filter(), &layout))
        }
        Command::Metrics { store, names, defs, target, set, kernels, layout } => {
            let question = derived::Question { names, defs, target, constants: set };
            derived::metrics(&store, question, &kernels.filter(), &layout)
        }
        Command::Diff { old, new, texts, all, layout } => {
            answers::diff([&old, &new], &texts.filter(), all, &layout)
        }
        Command::Plan { names, defs, target, json } => {
            derived::plan(&names, defs, &target, json).map(|()| ExitCode::SUCCESS)
        }
        Command::Summary { store, texts, layout } => {
            with_store(&store, |store| answers::summary(store, &texts.filter(), &layout))
        }
        Command::Export { store } => {
            with_store(&store, |store| Ok(counters::export(store, io::stdout().lock())?))
        }
        Command::Check { store } => check::run(&store),
    }
}
