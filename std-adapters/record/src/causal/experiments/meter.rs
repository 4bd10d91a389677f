//! Measuring one experiment in a running program, by its progress points.

use std::time::{Duration, Instant};

use sigring_core::{delay::Experiment, progress::Kind};
use sigring_sampler::Error;

use super::{
    runner::{Runner, name_of},
    steal_time::StealTime,
};
use crate::causal::{Measure, Measurement, plan::slowdown_limit, snapshot::Snapshot};

/// A queue between threads has to fill or drain before the new rate shows.
const SETTLING_VISITS: f64 = 32.0;
const MIN_SETTLING_TIME: Duration = Duration::from_millis(12);
const MAX_SETTLING_TIME: Duration = Duration::from_millis(40);
const MEASURING_PER_SETTLING: f64 = 2.5;
const MIN_SETTLING_VISITS: u64 = 2;
const MIN_MEASURED_VISITS: u64 = 5;
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(200);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The points that the experiments go by, as indices into a [`Snapshot`].
pub struct ProgressMeter {
    pub measure: Measure,
    /// The one whose visits count, and for latency the one that ends a request.
    counted: usize,
    ending: Option<usize>,
    /// The time between visits, as last seen.
    period: Duration,
    /// The same without experiments, or longer if it has been lately.
    usual_period: Duration,
}

/// An experiment that is under way.
struct Window {
    experiment: Option<Experiment>,
    began: Instant,
    visits_before: u64,
    was_cut_short: bool,
}

impl ProgressMeter {
    /// The busiest point that is called `wanted`, or the busiest of all. Throughput comes first.
    pub fn pick(runner: &Runner<'_>, wanted: Option<&str>, elapsed: Duration) -> Option<Self> {
        let points =
            Vec::from_iter(runner.points().map(|it| (it.kind(), name_of(it), it.visits())));
        let meters = points.iter().enumerate().filter_map(|(counted, (kind, name, visits))| {
            let (measure, ending) = match kind {
                Some(Kind::Throughput) => (Measure::Throughput(name.clone()), None),
                Some(Kind::Begin) => {
                    let ending =
                        points.iter().position(|it| it.0 == Some(Kind::End) && it.1 == *name)?;
                    (Measure::Latency(name.clone()), Some(ending))
                }
                _ => return None,
            };
            let period = elapsed.div_f64((*visits).max(1) as f64);
            (*visits > 0 && wanted.is_none_or(|wanted| wanted == name)).then_some(Self {
                measure,
                counted,
                ending,
                period,
                usual_period: period,
            })
        });
        meters.min_by_key(|meter| (meter.ending.is_some(), meter.period))
    }

    /// Whether it has had the visits that one experiment takes.
    pub fn is_busy(&self, runner: &Runner<'_>) -> bool {
        self.visits(&runner.read()) >= MIN_SETTLING_VISITS + MIN_MEASURED_VISITS
    }

    fn visits(&self, snapshot: &Snapshot) -> u64 {
        snapshot.visits.get(self.counted).copied().unwrap_or(0)
    }

    fn in_flight(&self, snapshot: &Snapshot) -> f64 {
        let ended = self.ending.and_then(|ending| snapshot.visits.get(ending));
        ended.map_or(0.0, |ended| self.visits(snapshot).saturating_sub(*ended) as f64)
    }

    /// Lets the program settle into the current experiment, and measures it. `None` if the program
    /// or the time ended first.
    pub fn measure(
        &mut self,
        runner: &mut Runner<'_>,
        experiment: Option<Experiment>,
        deadline: Option<Instant>,
    ) -> Result<Option<Measurement>, Error> {
        let settling =
            self.period.mul_f64(SETTLING_VISITS).clamp(MIN_SETTLING_TIME, MAX_SETTLING_TIME);
        let begun = runner.read();
        let window = &mut Window {
            experiment,
            began: Instant::now(),
            visits_before: self.visits(&begun),
            was_cut_short: false,
        };
        let Some((first, _)) =
            self.follow(runner, window, begun, (settling, MIN_SETTLING_VISITS), deadline)?
        else {
            return Ok(None);
        };
        let host = StealTime::now();
        let (started, least) =
            (Instant::now(), (settling.mul_f64(MEASURING_PER_SETTLING), MIN_MEASURED_VISITS));
        let Some((last, waited)) = self.follow(runner, window, first.clone(), least, deadline)?
        else {
            return Ok(None);
        };
        let visits = self.visits(&last).saturating_sub(self.visits(&first));
        self.period = started.elapsed().div_f64(visits.max(1) as f64);
        if experiment.is_none() {
            self.usual_period = self.period.max(self.usual_period.mul_f64(0.8));
        }
        let measured = last.since(&first);
        Ok(Some(Measurement {
            visits,
            waited: self.ending.map(|_| waited),
            disturbance: measured.disturbance.max(StealTime::now().since(host)),
            was_cut_short: window.was_cut_short,
            ..measured
        }))
    }

    /// Waits for so long and so many visits, and stops where the counter moves, so that no part of
    /// a visit is counted. Also gives the time that requests were in flight, all told.
    fn follow(
        &self,
        runner: &mut Runner<'_>,
        window: &mut Window,
        from: Snapshot,
        (time, visits): (Duration, u64),
        deadline: Option<Instant>,
    ) -> Result<Option<(Snapshot, f64)>, Error> {
        let (end, enough) = (Instant::now() + time, self.visits(&from).saturating_add(visits));
        let step = (self.period / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let (mut before, mut was_due, mut waited) = (from, false, 0.0);
        for poll in 0u32.. {
            // Uneven steps, so as not to keep pace with the requests.
            let next = Instant::now() + step.mul_f64(0.5 + (f64::from(poll) * 0.618).fract());
            let next = if self.ending.is_some() { next } else { next.max(end) };
            if !runner.wait(next)? || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            let now = runner.read();
            // The window is still measured to its end: leaving out slow ones would favour gains.
            let due = self
                .visits(&now)
                .saturating_sub(window.visits_before)
                .saturating_add(MIN_SETTLING_VISITS);
            let usual = self.usual_period.saturating_mul(due.try_into().unwrap_or(u32::MAX));
            if !window.was_cut_short
                && window.began.elapsed() > slowdown_limit(usual, window.experiment)
            {
                runner.suspend_experiments();
                window.was_cut_short = true;
            }
            waited +=
                (now.time - before.time) * (self.in_flight(&before) + self.in_flight(&now)) / 2.0;
            if was_due && self.visits(&now) >= enough && self.visits(&now) != self.visits(&before) {
                return Ok(Some((now, waited)));
            }
            (before, was_due) = (now, Instant::now() >= end);
        }
        Ok(None)
    }
}
