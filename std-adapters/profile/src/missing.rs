//! The warnings about CPU time that has no samples: one for each cause.

use std::{cmp::Reverse, time::Duration};

use crate::{Clock, Coverage, counted, coverage::TOLERANCE};

/// Any program may miss this many seconds as it starts and ends, which is not worth a warning.
const MIN_WARNING: f64 = 0.025;
/// The most seconds that the start and end of each further one usually take.
const PER_PROCESS: f64 = 0.005;
const PER_THREAD: f64 = 0.000_2;
/// A process's time is known up to the last look at it, which may be this long before its end.
const UNSEEN_END: f64 = 0.1;
const NAMES_SHOWN: usize = 5;

/// A process or a thread that lacks samples for its CPU time.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Unsampled {
    pub name: String,
    pub time: Duration,
    /// Whether it has samples for most of its time, so that only a large part is worth a warning.
    pub is_mostly_sampled: bool,
    /// What was found, and what to do about it.
    pub cause: Option<String>,
}

/// What the sampler knows about the time that it has missed.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Evidence {
    pub unsampled: Vec<Unsampled>,
    /// Causes that cost an unknown amount of time, each with what to do about it.
    pub obstacles: Vec<String>,
    /// How many have started.
    pub processes: u64,
    pub threads: u64,
}

impl Coverage {
    pub(crate) fn missing_time(&self) -> Vec<String> {
        let covered = self.covered_time().as_secs_f64();
        let mut left = covered - self.sampled_time.as_secs_f64();
        let is_large =
            |time: f64| time > (TOLERANCE * covered).max(MIN_WARNING).max(1.0 / f64::from(self.hz));
        let sentence = |time: f64, who: &[&Unsampled], cause: &str| {
            let share = (100.0 * time / covered).min(100.0);
            format!(
                "{time:.3} s ({share:.1}%) of the CPU time is missing from the profile{}: {cause}",
                place(who)
            )
        };
        let mut all = Vec::from_iter(&self.evidence.unsampled);
        all.sort_by_key(|it| (Reverse(it.time), &it.name));
        let mut warnings = Vec::new();
        while let Some(cause) = all.iter().find_map(|it| it.cause.as_ref()) {
            let group = Vec::from_iter(all.extract_if(.., |it| it.cause.as_ref() == Some(cause)));
            let (time, is_unsampled) =
                (total(&group), group.iter().any(|it| !it.is_mostly_sampled));
            let is_all =
                is_unsampled && all.is_empty() && left - time <= UNSEEN_END * group.len() as f64;
            let time = if is_all { time.max(left) } else { time };
            if is_large(time.min(left)) || is_unsampled {
                warnings.push(sentence(time, &group, cause));
                left -= time;
            }
        }

        let lost = (self.lost > 0).then(|| {
            let lost = counted(self.lost, "sample");
            format!("the collector fell behind, and lost {lost}. Lower the rate, or leave it a free core")
        });
        let obstacles = Vec::from_iter(self.evidence.obstacles.iter().cloned().chain(lost));
        let unnoticed = Vec::from_iter(all.iter().copied().filter(|it| !it.is_mostly_sampled));
        let time = if is_large(left) { left } else { total(&unnoticed) };
        // Name the processes only if they account for most of the missing time.
        let who = if !is_large(left) || total(&all) < left / 2.0 { &unnoticed } else { &all };
        match &obstacles[..] {
            _ if time == 0.0 => warnings.extend(obstacles),
            [] => warnings.push(sentence(time, who, &self.likely_cause(time))),
            causes => warnings.push(sentence(time, who, &causes.join(". Also, "))),
        }
        warnings
    }

    fn likely_cause(&self, time: f64) -> String {
        let Evidence { processes, threads, .. } = self.evidence;
        let cause = if time
            <= MIN_WARNING + PER_PROCESS * processes as f64 + PER_THREAD * threads as f64
        {
            let [processes, threads] = [counted(processes, "process"), counted(threads, "thread")];
            format!(
                "the program started {processes} and {threads}, and no clock sees those start or end. \
                 The shares of short-lived ones may be too low"
            )
        } else {
            "no cause was found".into()
        };
        let hint = match self.clock {
            Clock::Timer => {
                ". The timer can miss a thread that shares its core, so try the perf clock or an idle machine"
            }
            _ => ". `perf record -g` as root sees all of the time",
        };
        cause + hint
    }
}

fn total(group: &[&Unsampled]) -> f64 {
    group.iter().map(|it| it.time).sum::<Duration>().as_secs_f64()
}

/// `, in a`, or `, in a (0.20 s), b (0.10 s)`.
fn place(who: &[&Unsampled]) -> String {
    let timed = who
        .iter()
        .take(NAMES_SHOWN)
        .map(|it| format!("{} ({:.2} s)", it.name, it.time.as_secs_f64()));
    let more = if who.len() > NAMES_SHOWN { " and others" } else { "" };
    match who {
        [] => String::new(),
        [only] => format!(", in {}", only.name),
        _ => format!(", in {}{more}", Vec::from_iter(timed).join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps(sampled: u64, lost: u64, evidence: Evidence) -> Vec<String> {
        let [user_time, sampled_time] = [1000, sampled].map(Duration::from_millis);
        let blank = Coverage::new(Clock::Perf, 997);
        Coverage { samples: sampled, user_time, sampled_time, lost, evidence, ..blank }.gaps()
    }

    fn one(name: &str, millis: u64, cause: Option<&str>) -> Evidence {
        let (time, cause) = (Duration::from_millis(millis), cause.map(String::from));
        let unsampled =
            Unsampled { name: name.into(), time, is_mostly_sampled: millis < 500, cause };
        Evidence { unsampled: vec![unsampled], processes: 1, threads: 1, ..Evidence::default() }
    }

    #[test]
    fn each_fact_gets_one_warning() {
        let start = "of the CPU time is missing from the profile";
        assert_eq!(
            gaps(0, 0, one("tool", 990, Some("static"))),
            [format!("1.000 s (100.0%) {start}, in tool: static")]
        );
        let [lost] = &gaps(400, 1, one("app", 600, None))[..] else { panic!() };
        assert!(
            lost.starts_with("0.600 s (60.0%)") && lost.contains("in app: the collector"),
            "{lost}"
        );
        assert!(lost.contains("lost 1 sample."), "{lost}");

        let [first, second] =
            &gaps(300, 0, Evidence { processes: 90, ..one("tool", 500, Some("static")) })[..]
        else {
            panic!()
        };
        assert!(first.starts_with("0.500 s") && second.starts_with("0.200 s"));
        assert!(second.contains("started 90 processes and 1 thread,"), "{second}");
    }

    #[test]
    fn a_small_part_gets_none_and_no_cause_is_made_up() {
        assert_eq!(gaps(980, 0, one("app", 20, Some("sleeps"))), [""; 0]);
        assert!(gaps(800, 0, one("app", 200, None))[0].contains("in app: no cause was found"));
    }
}
