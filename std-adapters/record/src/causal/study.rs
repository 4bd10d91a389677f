//! The targets of one run, and all that was measured of them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use sigring_core::delay::Experiment;
use sigring_probe::shm::causal::Phase;

use super::{
    Setup, candidates,
    plan::{self, RANKING_SPEEDUP, TargetStats},
    report::{Doubt, Measure, Point, Report, Target, Withheld},
    statistics::{Estimate, estimate},
    target::{SourceFrame, TargetName},
    trial::{Measurement, Trial, gains},
    verdict::{MIN_TRIES, judge},
};

/// A block is planned by this many of the latest trials, so that a long run does not slow down.
const PLANNED_BY: usize = 20_000;

/// How many of the busiest candidates each review takes up.
const MAX_CANDIDATES: usize = 12;
/// How many of those may be picked for their sleeps, if there are busy ones too.
const MAX_SLEEPERS: usize = 4;
/// Time on a core, or asleep, has no candidates if it is under this share of the other.
const MIN_SHARE: f64 = 0.02;

/// Frames from the root, and their nanoseconds.
type Stacks<'a> = [(Vec<SourceFrame<'a>>, u64)];

/// Where the program's time has gone, outside experiments.
#[derive(Default)]
pub struct Samples<'a> {
    /// Every stack that was seen, with its CPU time.
    pub busy: Vec<(Vec<SourceFrame<'a>>, u64)>,
    pub asleep: Vec<(Vec<SourceFrame<'a>>, u64)>,
}

impl<'a> Samples<'a> {
    fn candidates(&self, elapsed: Duration) -> Vec<&'a str> {
        let total =
            |stacks: &Stacks<'_>| stacks.iter().map(|(_, nanos)| *nanos as f64).sum::<f64>();
        // Many idle threads must not drown out a busy one.
        let (busy, asleep) =
            (total(&self.busy), total(&self.asleep).min(elapsed.as_nanos() as f64));
        let pick =
            |stacks, is_notable| if is_notable { candidates::pick(stacks) } else { Vec::new() };
        let mut picked = pick(&self.busy, busy >= MIN_SHARE * asleep);
        let sleepers = pick(&self.asleep, asleep >= MIN_SHARE * busy);
        picked.truncate(MAX_CANDIDATES - sleepers.len().min(MAX_SLEEPERS));
        picked.extend(sleepers.into_iter().take(if picked.is_empty() {
            MAX_CANDIDATES
        } else {
            MAX_SLEEPERS
        }));
        picked
    }
}

pub struct Study {
    targets: Vec<TargetName>,
    /// How many the user named. With none, they are picked from the samples.
    named: usize,
    is_sampled: Vec<bool>,
    blocks: usize,
    trials: Vec<Trial>,
    started: Instant,
    reviewed_at: Duration,
}

impl Study {
    pub fn new(setup: &Setup) -> Self {
        let targets = setup.targets.iter().take(Setup::MAX_TARGETS).cloned().collect();
        let (is_sampled, blocks, trials, reviewed_at) = Default::default();
        Self {
            targets,
            named: setup.targets.len(),
            is_sampled,
            blocks,
            trials,
            started: Instant::now(),
            reviewed_at,
        }
    }

    pub fn targets(&self) -> &[TargetName] {
        &self.targets
    }

    pub fn blocks(&self) -> usize {
        self.blocks
    }

    /// A review reads every stack, so they come ever more seldom.
    pub fn is_review_due(&self) -> bool {
        self.started.elapsed() >= self.reviewed_at.mul_f64(1.5)
    }

    pub fn review(&mut self, samples: &Samples<'_>) {
        self.reviewed_at = self.started.elapsed();
        if self.named == 0 {
            for function in samples.candidates(self.reviewed_at) {
                let target = TargetName::Exactly(function.into());
                if self.targets.len() < Setup::MAX_TARGETS && !self.targets.contains(&target) {
                    self.targets.push(target);
                }
            }
        }
        self.is_sampled =
            self.targets.iter().map(|target| time_in(target, &samples.busy).is_some()).collect();
    }

    /// Empty while no target has been sampled. `is_windowed` if an experiment is a window and not a run.
    pub fn next_block(&mut self, is_windowed: bool) -> Vec<Option<Experiment>> {
        let sampled = (0..).zip(&self.is_sampled).filter(|(_, is_sampled)| **is_sampled);
        let recent = &self.trials[self.trials.len().saturating_sub(PLANNED_BY)..];
        let all_stats: Vec<_> = sampled
            .map(|(target, _)| {
                let gains = gains(recent, Experiment { target, speedup: RANKING_SPEEDUP });
                let gains = Vec::from_iter(gains.into_iter().map(|(gain, _)| gain));
                TargetStats { target, tries: gains.len(), estimate: estimate(gains) }
            })
            .collect();
        self.blocks += 1;
        plan::block(self.blocks() - 1, &all_stats, self.named > 0, is_windowed)
    }

    /// The trials of an experiment take turns in how they treat hidden waits.
    fn forgives_hidden(&self, experiment: Option<Experiment>) -> bool {
        let last = self.trials.iter().rfind(|it| it.experiment == experiment);
        experiment.is_some() && last.is_some_and(|it| !it.forgives_hidden)
    }

    /// How the next trial of this experiment is to be run.
    pub fn phase_for(&self, experiment: Option<Experiment>) -> Phase {
        Phase::Measuring { experiment, forgives_hidden: self.forgives_hidden(experiment) }
    }

    /// Adds to the latest block.
    pub fn add(&mut self, experiment: Option<Experiment>, measurement: Measurement) {
        let (block, forgives_hidden) = (self.blocks - 1, self.forgives_hidden(experiment));
        self.trials.push(Trial { block, experiment, forgives_hidden, measurement });
    }

    fn points(&self, target: u16) -> (Vec<Point>, Vec<Withheld>) {
        let (mut points, mut withheld) = (Vec::new(), Vec::new());
        for speedup in (5..=100).step_by(5) {
            let is_shown = |(tries, _): &(usize, _)| {
                *tries >= MIN_TRIES || matches!(speedup, 25 | RANKING_SPEEDUP)
            };
            match judge(&self.trials, Experiment { target, speedup }).filter(is_shown) {
                Some((tries, Ok(Estimate { gain, margin }))) => {
                    points.push(Point {
                        speedup,
                        gain,
                        low: gain - margin,
                        high: gain + margin,
                        tries,
                    });
                }
                Some((_, Err(reason))) => {
                    withheld.push(Withheld { speedup, reason });
                }
                None => {}
            }
        }
        (points, withheld)
    }

    /// `advice` says how to get the names that are missing.
    pub fn report(
        self,
        measure: Measure,
        stacks: &Stacks<'_>,
        mut remarks: Vec<String>,
        advice: Vec<String>,
    ) -> Report {
        let all = stacks.iter().map(|(_, nanos)| nanos).sum::<u64>().max(1) as f64;
        let mut targets = Vec::new();
        for (id, name) in (0..).zip(&self.targets) {
            let time = time_in(name, stacks);
            if time.is_none() {
                remarks.push(never_sampled(name, stacks));
            }
            let cpu_share = 100.0 * time.unwrap_or(0) as f64 / all;
            let lines =
                stacks.iter().flat_map(|(frames, _)| frames).filter(|frame| name.holds(frame));
            let line = lines
                .filter_map(|frame| frame.line)
                .min()
                .map(|(file, line)| format!("{file}:{line}"));
            let (points, withheld) = self.points(id);
            targets.push(Target { name: name.to_string(), cpu_share, points, withheld, id, line });
        }
        let rank =
            |target: &Target| target.at(RANKING_SPEEDUP).map_or(f64::MIN, |point| point.gain);
        targets.sort_by(|a, b| rank(b).total_cmp(&rank(a)));

        let lacks_tries = |target: &Target| {
            target.at(RANKING_SPEEDUP).is_none()
                && target.doubt_at(RANKING_SPEEDUP).is_none_or(|it| it == Doubt::TooFewExperiments)
        };
        let doubts =
            targets.iter().flat_map(|it| [25, RANKING_SPEEDUP].map(|speedup| it.doubt_at(speedup)));
        let doubts =
            BTreeSet::from_iter(doubts.flatten().filter(|it| *it != Doubt::TooFewExperiments));
        remarks.extend(
            doubts
                .into_iter()
                .map(|it| format!("gains marked \"{it}\" are withheld: {}", it.advice())),
        );
        let sampled = || {
            targets
                .iter()
                .filter(|target| time_in(&self.targets[usize::from(target.id)], stacks).is_some())
        };
        if self.named > Setup::MAX_TARGETS {
            remarks.push(format!("only the first {} targets were tried", Setup::MAX_TARGETS));
        }
        match measure {
            Measure::Nothing => {}
            _ if stacks.is_empty() => remarks.push("no samples were taken, so there is no target. Give the program more to do".into()),
            _ if !targets.is_empty() && sampled().next().is_none() => {}
            Measure::Runs if sampled().all(lacks_tries) => remarks.push(format!(
                "too few runs for an answer: only {}. Allow more --seconds, name fewer targets, or give the program a progress point",
                self.trials.len()
            )),
            _ if sampled().all(lacks_tries) => remarks.push(format!(
                "too few visits: the progress point allowed only {} experiment{}, and an answer takes dozens. \
                 Let the program run for longer, or move the point to where it is passed more often",
                self.trials.len(),
                if self.trials.len() == 1 { "" } else { "s" }
            )),
            _ => {}
        }
        if targets.iter().any(|target| target.name.contains("+0x"))
            || sampled().count() < targets.len()
        {
            remarks.extend(advice);
        }
        Report { measure, targets, warnings: remarks, trials: self.trials }
    }
}

/// `None` if it is on no stack.
fn time_in(target: &TargetName, stacks: &Stacks<'_>) -> Option<u64> {
    let holding =
        stacks.iter().filter(|(frames, _)| frames.iter().any(|frame| target.holds(frame)));
    holding.map(|(_, nanos)| *nanos).reduce(|sum, nanos| sum + nanos)
}

fn never_sampled(target: &TargetName, stacks: &Stacks<'_>) -> String {
    let busiest = candidates::pick(stacks).into_iter().take(5).collect::<Vec<_>>().join(", ");
    let check = if matches!(target, TargetName::Line(..)) {
        "a line needs a build with -g, and code of its own"
    } else {
        "check its name"
    };
    format!(
        "{target} was never sampled, so it takes no time to speak of, or is called otherwise: {check}. The busiest functions are: {busiest}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: [&str; 5] = ["hottest", "hot", "limiting", "warm", "mild"];

    /// Two threads meet after each round. One takes 100 for `limiting` and `mild`, the other 80.
    fn true_cost(function: &str, speedup: u8) -> f64 {
        let cut = |name, time: f64| {
            time * if name == function { 1.0 - f64::from(speedup) / 100.0 } else { 1.0 }
        };
        (cut("limiting", 90.0) + cut("mild", 10.0))
            .max(cut("hottest", 40.0) + cut("hot", 25.0) + cut("warm", 15.0))
    }

    /// A simulated machine whose speed drifts, with noise on each window.
    fn simulate(setup: &Setup, seed: u64, windows: usize) -> Report {
        let frame = |function| SourceFrame { function, line: None, is_inlined: false };
        let stacks: Vec<_> = FUNCTIONS
            .into_iter()
            .zip([50, 40, 30, 20, 10])
            .map(|(it, time)| (vec![frame(it)], time))
            .collect();
        let (mut study, mut random, mut done) =
            (Study::new(setup), fastrand::Rng::with_seed(seed), 0);
        study.review(&Samples { busy: stacks.clone(), asleep: Vec::new() });
        while done < windows {
            for experiment in study.next_block(true) {
                let name = experiment.map_or(String::new(), |it| {
                    study.targets()[usize::from(it.target)].to_string()
                });
                let noise = 1.0 + 0.2 * (random.f64() - random.f64());
                let nanos = true_cost(&name, experiment.map_or(0, |it| it.speedup))
                    * noise
                    * (1.0 + done as f64 / 500.0);
                study.add(
                    experiment,
                    Measurement { nanos: 10.0 * nanos, visits: 10, ..Default::default() },
                );
                done += 1;
            }
        }
        study.report(Measure::Throughput("round".into()), &stacks, Vec::new(), Vec::new())
    }

    #[test]
    fn the_limiting_function_comes_first_and_intervals_hold_the_truth() {
        let (mut held, mut stated) = (0, 0);
        for seed in 0..100 {
            let report = simulate(&Setup::default(), seed, 220);
            assert_eq!(report.targets[0].name, "limiting", "seed {seed}");
            assert!(report.warnings.iter().all(|it| it.contains("too noisy")), "seed {seed}");
            let tries = |index: usize| {
                report.targets[index].points.iter().map(|it| it.tries).sum::<usize>()
            };
            assert!(tries(0) > 2 * tries(4), "seed {seed}");
            for (target, point) in
                report.targets.iter().flat_map(|it| it.points.iter().map(move |point| (it, point)))
            {
                held += u32::from(
                    (point.low..=point.high)
                        .contains(&(100.0 - true_cost(&target.name, point.speedup))),
                );
                stated += 1;
            }
        }
        assert!(
            (0.9..0.995).contains(&(f64::from(held) / f64::from(stated))),
            "{held} of {stated}"
        );
    }

    #[test]
    fn a_long_run_is_planned_by_its_latest_trials() {
        let frame = |function| SourceFrame { function, line: None, is_inlined: false };
        let busy = Vec::from_iter(FUNCTIONS.map(|it| (vec![frame(it)], 10)));
        // Only that target gains, first for long, and then for as long as the plan looks back.
        let plan = |phases: [u16; 2]| {
            let mut study = Study::new(&Setup::default());
            study.review(&Samples { busy: busy.clone(), asleep: Vec::new() });
            for (gaining, trials) in phases.into_iter().zip([3 * PLANNED_BY, PLANNED_BY]) {
                for _ in 0..trials / 10 {
                    study.blocks += 1;
                    for target in 0..5 {
                        let experiment = Experiment { target, speedup: RANKING_SPEEDUP };
                        for experiment in [None, Some(experiment)] {
                            let gains = experiment.is_some() && target == gaining;
                            let nanos = if gains { 500.0 } else { 1000.0 };
                            let measurement =
                                Measurement { nanos, visits: 10, ..Default::default() };
                            study.add(experiment, measurement);
                        }
                    }
                }
            }
            study.next_block(true)
        };
        assert_eq!(plan([0, 1]), plan([1, 1]));
        assert_ne!(plan([0, 0]), plan([1, 1]));
    }

    #[test]
    fn an_empty_result_has_its_reason() {
        let report = simulate(&Setup::default().target("hot").target("hoot"), 1, 4);
        assert!(
            report.warnings[0].starts_with("hoot was never sampled")
                && report.warnings[0].ends_with("warm, mild")
        );
        assert!(report.warnings[1].starts_with("too few visits"), "{:?}", report.warnings);
        let hot = &report.targets[0];
        assert!(hot.points.is_empty() && hot.withheld.len() == 2);
        assert_eq!([25, 50].map(|it| hot.doubt_at(it)), [Some(Doubt::TooFewExperiments); 2]);
    }
}
