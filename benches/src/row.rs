//! What a row of the comparison is made of.

use std::time::{Duration, Instant};

/// One timed stretch of work, ideally of 2 to 20 ms.
pub struct Lap {
    /// Time spent on the operations, without set-up or checking.
    pub elapsed: Duration,
    /// How many operations ran.
    pub operations: u64,
    /// Between its two threads, if it had two, just before it.
    pub round_trip: Option<Duration>,
}

impl Lap {
    /// A lap of one thread.
    pub fn new(elapsed: Duration, operations: u64) -> Self {
        Self { elapsed, operations, round_trip: None }
    }

    /// Times `work`, which must return `expected`, so that none of it can be optimized away.
    pub fn checked(operations: u64, expected: u64, work: impl FnOnce() -> u64) -> Self {
        let start = Instant::now();
        let result = std::hint::black_box(work());
        let elapsed = start.elapsed();
        assert_eq!(result, expected, "the timed work gave a wrong result");
        Self::new(elapsed, operations)
    }

    /// Nanoseconds per operation.
    pub fn nanos(&self) -> f64 {
        self.elapsed.as_secs_f64() * 1e9 / self.operations as f64
    }
}

/// One implementation of a row's work.
pub struct Contender {
    /// What the table calls it.
    pub name: &'static str,
    /// Runs one lap.
    pub lap: Box<dyn FnMut() -> Lap>,
}

/// How many times faster than the best of some peers we mean to be.
pub struct Goal {
    /// The ratio to reach, or `None` for peers that are only shown.
    pub times: Option<f64>,
    /// The same, for two threads that are far apart.
    pub times_far: Option<f64>,
    /// Names of contenders in the same row.
    pub peers: &'static [&'static str],
}

/// Our code, its peers, and the goals between them.
pub struct Row {
    /// Ours first.
    pub contenders: Vec<Contender>,
    /// One line of the table each.
    pub goals: Vec<Goal>,
}

impl Row {
    /// A row with our contender alone.
    pub fn ours(lap: impl FnMut() -> Lap + 'static) -> Self {
        Self { contenders: Vec::new(), goals: Vec::new() }.peer("sigring", lap)
    }

    /// Adds a peer.
    pub fn peer(mut self, name: &'static str, lap: impl FnMut() -> Lap + 'static) -> Self {
        self.contenders.push(Contender { name, lap: Box::new(lap) });
        self
    }

    /// Adds a goal against the best of `peers`.
    pub fn goal(self, times: f64, peers: &'static [&'static str]) -> Self {
        self.goal_near_and_far(times, times, peers)
    }

    /// Adds a goal that depends on where two threads run.
    pub fn goal_near_and_far(
        mut self,
        near: f64,
        far: f64,
        peers: &'static [&'static str],
    ) -> Self {
        self.goals.push(Goal { times: Some(near), times_far: Some(far), peers });
        self
    }

    /// Shows the ratio to the best of `peers`, with no goal.
    pub fn show(mut self, peers: &'static [&'static str]) -> Self {
        self.goals.push(Goal { times: None, times_far: None, peers });
        self
    }
}

/// A row that is built only when it runs, because some hold hundreds of megabytes.
pub struct Case {
    /// `group/detail`, which filters match against.
    pub name: String,
    /// Sets the row up.
    pub build: Box<dyn Fn() -> Row>,
}

impl Case {
    /// Names a row.
    pub fn new(name: impl Into<String>, build: impl Fn() -> Row + 'static) -> Self {
        Self { name: name.into(), build: Box::new(build) }
    }
}
