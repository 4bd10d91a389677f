//! Runs every row with its contenders interleaved, and judges the goals.
//! Arguments keep only the rows whose names contain one of them.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use sigring_benches::{Goal, Lap, Placement, Row, cases, median, quantiles, runs_once};

const TIME_PER_ROW: Duration = Duration::from_millis(2500);
/// A row of one thread has none.
const PLACEMENTS: [Option<Placement>; 3] = [None, Some(Placement::Near), Some(Placement::Far)];
const MIN_ROUNDS: usize = 9;
/// A goal of 1.0× is met from here up.
const TIE_RATIO: f64 = 0.95;

/// One lap of each contender, ours first.
type Round = Vec<Lap>;

fn race(row: &mut Row) -> Vec<Round> {
    let count = row.contenders.len();
    let warm_up = row.contenders.iter_mut().map(|contender| (contender.lap)()).collect();
    if runs_once() {
        return vec![warm_up];
    }
    let (mut rounds, start) = (Vec::new(), Instant::now());
    while start.elapsed() < TIME_PER_ROW || !is_enough(&rounds) {
        // The order rotates, so that nobody always runs first.
        let first = rounds.len() % count;
        let lap = |turn: usize| (row.contenders[(first + turn) % count].lap)();
        let mut round: Round = (0..count).map(lap).collect();
        round.rotate_right(first);
        rounds.push(round);
    }
    rounds
}

/// The median of a round's laps, since each lap's own figure is noisy.
fn round_trip(round: &Round) -> Option<Duration> {
    let mut trips: Vec<_> = round.iter().filter_map(|lap| lap.round_trip).collect();
    trips.sort_unstable();
    trips.get(trips.len() / 2).copied()
}

fn placed(rounds: &[Round], placement: Option<Placement>) -> Vec<&Round> {
    rounds.iter().filter(|round| round_trip(round).map(Placement::of) == placement).collect()
}

fn is_enough(rounds: &[Round]) -> bool {
    PLACEMENTS.iter().any(|placement| placed(rounds, *placement).len() >= MIN_ROUNDS)
}

/// Judges each goal once, or for two threads once for each placement that had enough rounds.
fn judge_row(name: &str, row: &Row, rounds: &[Round]) -> Vec<bool> {
    let mut verdicts = Vec::new();
    for placement in PLACEMENTS {
        let rounds = placed(rounds, placement);
        if rounds.len() < if runs_once() { 1 } else { MIN_ROUNDS } {
            continue;
        }
        let of = |index: usize| rounds.iter().map(|round| round[index].nanos()).collect();
        let times: Vec<Vec<f64>> = (0..row.contenders.len()).map(of).collect();
        let trips = rounds.iter().filter_map(|round| round_trip(round));
        let trips: Vec<_> = trips.map(|trip| trip.as_nanos() as f64).collect();
        let name = placement.map_or(name.into(), |placement| {
            format!("{name}, {placement} ({} ns)", median(&trips))
        });
        for goal in &row.goals {
            let wanted =
                if placement == Some(Placement::Far) { goal.times_far } else { goal.times };
            verdicts.extend(judge(&name, row, &times, goal, wanted));
        }
    }
    verdicts
}

/// Prints a goal's line, and says whether it is met if it has a ratio to reach. `times` are
/// nanoseconds per operation, by contender and round.
fn judge(
    name: &str,
    row: &Row,
    times: &[Vec<f64>],
    goal: &Goal,
    wanted: Option<f64>,
) -> Option<bool> {
    let times_of = |peer: &str| {
        let index = row.contenders.iter().position(|contender| contender.name == peer);
        &times[index.expect("a goal names a peer of its row")]
    };
    let (peer, theirs) = (goal.peers.iter().map(|peer| (peer, times_of(peer))))
        .min_by(|a, b| median(a.1).total_cmp(&median(b.1)))
        .expect("a goal names a peer");
    let ratios: Vec<f64> = theirs.iter().zip(&times[0]).map(|(peer, ours)| peer / ours).collect();
    let [low, ratio, high] = quantiles(&ratios, [0.25, 0.5, 0.75]);
    let met = wanted.map(|times| ratio >= if times == 1.0 { TIE_RATIO } else { times });
    let verdict = match wanted.zip(met) {
        Some((times, met)) => {
            let digits = if (times * 10.0).fract().abs() < 1e-9 { 1 } else { 2 };
            format!("{times:.digits$}× {}", if met { "met" } else { "MISSED" })
        }
        None => "shown".into(),
    };
    let spread = format!("{low:.2}–{high:.2}");
    println!(
        "| {name:<52} | {:>8.2} | {peer:<22} | {:>8.2} | {ratio:>6.2}× | {spread:<13} | {verdict:<12} |",
        median(&times[0]),
        median(theirs),
    );
    met
}

pub fn main() -> ExitCode {
    let filters: Vec<String> = std::env::args().skip(1).collect();
    println!(
        "| {:<52} | Ours, ns | {:<22} | Peer, ns |   Ratio | Quartiles     | Goal         |",
        "Row", "Best peer"
    );
    println!(
        "|{:-<54}|{:-<9}:|{:-<24}|{:-<9}:|{:-<8}:|{:-<15}|{:-<14}|",
        "", "", "", "", "", "", ""
    );
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let mut verdicts = Vec::new();
    for case in cases() {
        if is_wanted(&case.name) {
            let mut row = (case.build)();
            let rounds = race(&mut row);
            verdicts.extend(judge_row(&case.name, &row, &rounds));
        }
    }
    #[cfg(feature = "sampler")]
    verdicts.extend(sigring_benches::budgets::judge(is_wanted));
    let met = verdicts.iter().filter(|met| **met).count();
    println!("\n{met} of {} goals met", verdicts.len());
    ExitCode::from(u8::from(met < verdicts.len() || verdicts.is_empty()))
}
