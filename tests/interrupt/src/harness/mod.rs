//! Runs the trials and prints what they found.

mod explore;
mod growth;
mod heap;
mod process;
mod step;
mod worlds;

use std::{env, process::ExitCode, sync::atomic::Ordering::Relaxed};

use explore::{World, explore};
use process::{VERDICTS, Verdict};
use worlds::{controls, counter, interval, range, record, registry, spsc, stack_table, tally};

/// Every trial has to pass, and every operation has to have been stepped, within its stack.
fn prove<W: World>() -> bool {
    println!(
        "\n{:<44}{:>8}{:>9}{:>8}{:>19}{:>7}",
        W::NAME,
        "points",
        "trials",
        "failed",
        "most instructions",
        "stack"
    );
    let mut is_proven = true;
    for (operation, score) in W::OPERATIONS.iter().zip(explore::<W>(true)) {
        let trials: u32 = VERDICTS.map(|verdict| score.trials(verdict)).iter().sum();
        let failed = trials - score.trials(Verdict::Passed);
        let (points, most) = (score.points().load(Relaxed), score.max_instructions().load(Relaxed));
        let stack = score.max_stack().load(Relaxed);
        println!("  {:<42}{points:>8}{trials:>9}{failed:>8}{most:>19}{stack:>7}", operation.name);
        is_proven &=
            failed == 0 && points > 0 && (stack <= W::MAX_STACK || !operation.is_handler_safe);
    }
    is_proven
}

/// The harness has to catch each operation of a faulty structure with its verdict.
fn convict<W: World>(verdicts: &[Verdict]) -> bool {
    println!("\n{}, which must be caught", W::NAME);
    let mut is_caught = true;
    for ((operation, score), &verdict) in
        W::OPERATIONS.iter().zip(explore::<W>(false)).zip(verdicts)
    {
        println!("  {:<42}{verdict:?} in {} trials", operation.name, score.trials(verdict));
        is_caught &= score.trials(verdict) > 0;
    }
    is_caught
}

fn controls() -> bool {
    use Verdict::{Allocation, Hang, SystemCall, Wrong};
    convict::<controls::Crossbeam>(&[Hang, Hang])
        & convict::<controls::Planted>(&[Wrong, Hang, SystemCall, Allocation])
}

type Subject = (&'static str, fn() -> bool);

const SUBJECTS: &[Subject] = &[
    ("spsc", prove::<spsc::Spsc>),
    ("record", prove::<record::Records>),
    ("lanes", prove::<record::ManyLanes>),
    ("mpsc", prove::<worlds::mpsc::Mpsc>),
    ("wakeup", prove::<worlds::wakeup::Wakeups>),
    ("flight", prove::<worlds::flight::Flight>),
    ("stopped-reader", prove::<worlds::stopped_reader::StoppedReader>),
    ("counter", prove::<counter::Counter>),
    ("registry", prove::<registry::Objects>),
    ("tally", prove::<tally::Counts>),
    ("stack-table", prove::<stack_table::Stacks>),
    ("intervals", || prove::<interval::OfTallies>() & prove::<interval::OfStackTables>()),
    ("range", prove::<range::Ranges>),
    ("rules", prove::<worlds::rules::Rules>),
    ("delay", prove::<worlds::delay::Delays>),
    ("progress", prove::<worlds::progress::Points>),
    ("controls", controls),
    ("growth", growth::run),
];

pub fn run() -> ExitCode {
    let wanted: Vec<_> = env::args().skip(1).collect();
    let names: Vec<_> = SUBJECTS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no part is called {unknown}: choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    process::exit_on_panic();
    heap::keep_in_one_piece();
    step::install();
    let is_wanted = |name| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    let failures = SUBJECTS.iter().filter(|(name, holds)| is_wanted(*name) && !holds()).count();
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
