//! Runs every row with its contenders interleaved, and judges the goals.
//! Arguments keep only the rows whose names contain one of them.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use sigring_benches::{Goal, Row, cases, median, quantiles};

const TIME_PER_ROW: Duration = Duration::from_secs(4);
const FEWEST_ROUNDS: usize = 9;
/// A goal of 1.0× is met from here up.
const TIE: f64 = 0.95;

/// Nanoseconds per operation, by contender and round.
fn race(row: &mut Row) -> Vec<Vec<f64>> {
    let count = row.contenders.len();
    for contender in &mut row.contenders {
        (contender.lap)();
    }
    let mut times = vec![Vec::new(); count];
    let start = Instant::now();
    let mut round = 0;
    while round < FEWEST_ROUNDS || start.elapsed() < TIME_PER_ROW {
        // The order rotates, so that nobody always runs first.
        for index in (0..count).map(|turn| (turn + round) % count) {
            times[index].push((row.contenders[index].lap)().nanos());
        }
        round += 1;
    }
    times
}

/// Prints a goal's line, and says whether it is met if it has a ratio to reach.
fn judge(name: &str, row: &Row, times: &[Vec<f64>], goal: &Goal) -> Option<bool> {
    let times_of = |peer: &str| {
        let index = row.contenders.iter().position(|contender| contender.name == peer);
        &times[index.expect("a goal names a peer of its row")]
    };
    let (peer, theirs) = (goal.peers.iter().map(|peer| (peer, times_of(peer))))
        .min_by(|a, b| median(a.1).total_cmp(&median(b.1)))
        .expect("a goal names a peer");
    let ratios: Vec<f64> = theirs.iter().zip(&times[0]).map(|(peer, ours)| peer / ours).collect();
    let [low, ratio, high] = quantiles(&ratios, [0.25, 0.5, 0.75]);
    let met = goal.times.map(|times| ratio >= if times == 1.0 { TIE } else { times });
    let verdict = match goal.times.zip(met) {
        Some((times, met)) => {
            let digits = if (times * 10.0).fract().abs() < 1e-9 { 1 } else { 2 };
            format!("{times:.digits$}× {}", if met { "met" } else { "MISSED" })
        }
        None => "shown".into(),
    };
    let spread = format!("{low:.2}–{high:.2}");
    println!(
        "| {name:<44} | {:>8.2} | {peer:<22} | {:>8.2} | {ratio:>6.2}× | {spread:<13} | {verdict:<12} |",
        median(&times[0]),
        median(theirs),
    );
    met
}

fn main() -> ExitCode {
    let filters: Vec<String> = std::env::args().skip(1).collect();
    println!(
        "| {:<44} | Ours, ns | {:<22} | Peer, ns |   Ratio | Quartiles     | Goal         |",
        "Row", "Best peer"
    );
    println!(
        "|{:-<46}|{:-<9}:|{:-<24}|{:-<9}:|{:-<8}:|{:-<15}|{:-<14}|",
        "", "", "", "", "", "", ""
    );
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let mut verdicts = Vec::new();
    for case in cases() {
        if is_wanted(&case.name) {
            let mut row = (case.build)();
            let times = race(&mut row);
            verdicts
                .extend(row.goals.iter().filter_map(|goal| judge(&case.name, &row, &times, goal)));
        }
    }
    #[cfg(feature = "sampler")]
    verdicts.extend(sigring_benches::budgets::judge(is_wanted));
    let met = verdicts.iter().filter(|met| **met).count();
    println!("\n{met} of {} goals met", verdicts.len());
    ExitCode::from(u8::from(met < verdicts.len() || verdicts.is_empty()))
}
