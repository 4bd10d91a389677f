//! Which part of a run to sample.

use std::time::{Duration, Instant};

/// When [`record_with`](super::record_with) samples, and in what pieces. The default is the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    pub(super) delay: Duration,
    duration: Option<Duration>,
    pub(super) every: Option<Duration>,
    pub(super) follows: bool,
}

impl Schedule {
    /// A shorter interval counts as this long.
    pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

    /// Keeps no sample for this long after the program starts.
    #[must_use]
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Samples for this long, after the delay. The clocks then stop, and the program runs on.
    #[must_use]
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Also gives a profile of each interval of this length, as it ends.
    #[must_use]
    pub fn every(self, interval: Duration) -> Self {
        Self { every: Some(interval.max(Self::SHORTEST_INTERVAL)), ..self }
    }

    /// Goes on after the program until every sampled process has ended, or a signal that would have
    /// gone to the program comes.
    #[must_use]
    pub fn follow(self, follows: bool) -> Self {
        Self { follows, ..self }
    }
}

/// What a schedule asks for at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Open,
    NextInterval,
    Close,
}

/// A schedule under way.
pub struct Timetable {
    schedule: Schedule,
    start: Instant,
    /// The next step, and its time since the start.
    next: Option<(Step, Duration)>,
}

impl Timetable {
    pub fn new(schedule: Schedule, start: Instant) -> Self {
        Self { schedule, start, next: Some((Step::Open, schedule.delay)) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.start.checked_add(self.next?.1)
    }

    /// Takes the step that is due. Intervals that were slept through become part of that one.
    pub fn step(&mut self, now: Instant) -> Option<Step> {
        let elapsed = now.saturating_duration_since(self.start);
        let (step, _) = self.next.filter(|(_, due)| *due <= elapsed)?;
        let Schedule { delay, duration, every, .. } = self.schedule;
        let close = duration.map(|duration| (Step::Close, delay.saturating_add(duration)));
        let interval = every.map(|every| {
            let passed = (elapsed - delay).as_nanos() % every.as_nanos();
            let began = elapsed - Duration::from_nanos(passed as u64);
            (Step::NextInterval, began.saturating_add(every))
        });
        let next = close.into_iter().chain(interval).min_by_key(|(_, due)| *due);
        self.next = next.filter(|_| step != Step::Close);
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::{Step::*, *};

    fn steps(schedule: Schedule, moments: &[u64]) -> Vec<(u64, Step)> {
        let start = Instant::now();
        let mut timetable = Timetable::new(schedule, start);
        let step = |at: &u64| Some((*at, timetable.step(start + Duration::from_secs(*at))?));
        moments.iter().filter_map(step).collect()
    }

    #[test]
    fn a_window_closes_in_place_of_its_last_interval() {
        let [two, six] = [2, 6].map(Duration::from_secs);
        let schedule = Schedule::default().delay(two).duration(six).every(two);
        let expected = [(2, Open), (4, NextInterval), (6, NextInterval), (8, Close)];
        assert_eq!(steps(schedule, &Vec::from_iter(0..20)), expected);
    }

    #[test]
    fn a_late_step_keeps_the_later_ones_in_time() {
        let schedule = Schedule::default().every(Duration::from_secs(2));
        assert_eq!(
            steps(schedule, &[0, 7, 7, 8, 9]),
            [(0, Open), (7, NextInterval), (8, NextInterval)]
        );
        let never = Schedule::default().duration(Duration::MAX).every(Duration::MAX);
        assert_eq!(steps(never, &[0, 1 << 30]), [(0, Open)]);
    }
}
