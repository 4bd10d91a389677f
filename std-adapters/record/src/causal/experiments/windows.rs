//! Measuring one experiment in a running program, by its progress points.

use std::time::{Duration, Instant};

use sigring_core::progress::Kind;
use sigring_sampler::Error;

use super::{
    bench::{Bench, Reading, name_of},
    host::HostLoad,
};
use crate::causal::{Measure, Measurement};

/// A queue between threads has to fill or drain before the new pace shows.
const SETTLING_VISITS: f64 = 32.0;
const SETTLING: [Duration; 2] = [Duration::from_millis(12), Duration::from_millis(40)];
const MEASURING_PER_SETTLING: f64 = 2.5;
/// The fewest visits while settling, and while measuring.
const FEWEST_VISITS: [u64; 2] = [2, 5];
const BETWEEN_LOOKS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(5)];

/// The points that the experiments go by, as places in a [`Reading`].
pub struct Gauge {
    pub measure: Measure,
    /// The one whose visits count, and for latency the one that ends a request.
    counted: usize,
    ending: Option<usize>,
    /// The time between visits, as last seen.
    period: Duration,
}

impl Gauge {
    /// The busiest point that is called `wanted`, or the busiest of all. Throughput comes first.
    pub fn pick(bench: &Bench<'_>, wanted: Option<&str>, elapsed: Duration) -> Option<Self> {
        let points = Vec::from_iter(bench.points().map(|it| (it.kind(), name_of(it), it.visits())));
        let gauges = points.iter().enumerate().filter_map(|(counted, (kind, name, visits))| {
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
            })
        });
        gauges.min_by_key(|gauge| (gauge.ending.is_some(), gauge.period))
    }

    /// Whether it has had the visits that one experiment takes.
    pub fn is_busy(&self, bench: &Bench<'_>) -> bool {
        self.visits(&bench.read()) >= FEWEST_VISITS.iter().sum()
    }

    fn visits(&self, reading: &Reading) -> u64 {
        reading.visits.get(self.counted).copied().unwrap_or(0)
    }

    fn in_flight(&self, reading: &Reading) -> f64 {
        let ended = self.ending.and_then(|ending| reading.visits.get(ending));
        ended.map_or(0.0, |ended| self.visits(reading).saturating_sub(*ended) as f64)
    }

    /// Lets the program settle into the current experiment, and measures it. `None` if the program
    /// or the time ended first.
    pub fn measure(
        &mut self,
        bench: &mut Bench<'_>,
        deadline: Option<Instant>,
    ) -> Result<Option<Measurement>, Error> {
        let settling = self.period.mul_f64(SETTLING_VISITS).clamp(SETTLING[0], SETTLING[1]);
        let begun = bench.read();
        let Some((first, _)) = self.follow(bench, begun, (settling, FEWEST_VISITS[0]), deadline)?
        else {
            return Ok(None);
        };
        let host = HostLoad::now();
        let (started, least) =
            (Instant::now(), (settling.mul_f64(MEASURING_PER_SETTLING), FEWEST_VISITS[1]));
        let Some((last, waited)) = self.follow(bench, first.clone(), least, deadline)? else {
            return Ok(None);
        };
        let (nanos, visits) =
            (last.time - first.time, self.visits(&last).saturating_sub(self.visits(&first)));
        self.period = started.elapsed().div_f64(visits.max(1) as f64);
        let disturbance = last.disturbance_since(&first).max(HostLoad::now().since(host));
        let waited = self.ending.map(|_| waited);
        Ok(Some(Measurement { nanos, visits, waited, disturbance }))
    }

    /// Waits for so long and so many visits, and stops where the counter moves, so that no part of
    /// a visit is counted. Also gives the time that requests were in flight, all told.
    fn follow(
        &self,
        bench: &mut Bench<'_>,
        from: Reading,
        (time, visits): (Duration, u64),
        deadline: Option<Instant>,
    ) -> Result<Option<(Reading, f64)>, Error> {
        let (end, enough) = (Instant::now() + time, self.visits(&from).saturating_add(visits));
        let step = (self.period / 8).clamp(BETWEEN_LOOKS[0], BETWEEN_LOOKS[1]);
        let (mut before, mut was_due, mut waited) = (from, false, 0.0);
        for look in 0u32.. {
            // Uneven steps, so as not to keep pace with the requests.
            let next = Instant::now() + step.mul_f64(0.5 + (f64::from(look) * 0.618).fract());
            let next = if self.ending.is_some() { next } else { next.max(end) };
            if !bench.wait(next)? || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            let now = bench.read();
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
