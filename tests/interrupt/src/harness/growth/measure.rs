//! Counts instructions at both capacities, and compares them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Fill, Scalable};
use crate::harness::{
    process::{self, Verdict},
    step::{self, BUDGET, Mode},
};

/// Every operation has to keep the promise.
pub fn hold<S: Scalable>() -> bool {
    judge::<S>("").into_iter().all(|outcome| outcome == Outcome::Holds)
}

/// Every operation has to be seen to break it.
pub fn convict<S: Scalable>() -> bool {
    judge::<S>(", which must grow").into_iter().all(|outcome| outcome == Outcome::Grows)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Holds,
    Grows,
    NeverStepped,
}

/// An operation's instructions from each fill.
type Counts = [u32; Fill::ALL.len()];

fn judge<S: Scalable>(remark: &str) -> Vec<Outcome> {
    let [small, large] = S::CAPACITIES;
    println!("\n{:<44}{:>18}{:>18}", format!("{}{remark}", S::NAME), small, large);
    let fills = format!("{:>6}{:>6}{:>6}", "empty", "near", "full");
    println!("{:<44}{fills}{fills}{:>9}", "", "allowed");

    let worst = |counts: Counts| counts.into_iter().max().unwrap();
    let columns = |counts: Counts| counts.map(|count| format!("{count:>6}")).concat();
    let counts = count::<S>(small).into_iter().zip(count::<S>(large));
    let outcomes = S::OPERATIONS.iter().zip(counts).map(|((name, _), (at_small, at_large))| {
        let allowed = (worst(at_small) * large.ilog2() / small.ilog2()).min(BUDGET);
        let outcome = match worst(at_large) {
            0 => Outcome::NeverStepped,
            most if most <= allowed => Outcome::Holds,
            _ => Outcome::Grows,
        };
        println!("  {name:<42}{}{}{allowed:>9}  {outcome:?}", columns(at_small), columns(at_large));
        outcome
    });
    outcomes.collect()
}

/// By operation. A call that runs past the budget counts as one instruction more.
fn count<S: Scalable>(capacity: usize) -> Vec<Counts> {
    let by_fill = Fill::ALL.map(|fill| {
        let counts = process::shared_counters(S::OPERATIONS.len());
        if process::fork() {
            run_each(Box::leak(Box::new(S::build(capacity, fill))), counts);
            process::exit(Verdict::Passed);
        }
        assert_eq!(process::wait(), Some(Verdict::Passed), "{} of {capacity}, {fill:?}", S::NAME);
        counts
    });
    let of = |operation: usize| by_fill.map(|counts| counts[operation].load(Relaxed));
    (0..S::OPERATIONS.len()).map(of).collect()
}

fn run_each<S: Scalable>(structure: &'static S, counts: &[AtomicU32]) {
    for ((name, run), count) in S::OPERATIONS.iter().zip(counts) {
        if process::fork() {
            count.store(step::run(Mode::Longest, || run(structure)), Relaxed);
            process::exit(Verdict::Passed);
        }
        match process::wait().unwrap() {
            Verdict::Passed => {}
            Verdict::Hang => count.store(BUDGET + 1, Relaxed),
            verdict => panic!("{verdict:?}: {name}"),
        }
    }
}
