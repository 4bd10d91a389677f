//! What one recording printed and wrote.

use std::{ops::RangeInclusive, process::Output};

use crate::support;

pub struct Stack {
    /// The thread, then the frames from the root.
    pub names: Vec<String>,
    pub seconds: f64,
}

impl Stack {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }

    /// Whether the names come in this order, one straight after the other.
    pub fn has_calls(&self, calls: &[&str]) -> bool {
        self.names.windows(calls.len()).any(|names| names == calls)
    }

    pub fn leaf(&self) -> &str {
        self.names.last().unwrap()
    }

    pub fn is_truncated(&self) -> bool {
        self.names[1] == "[truncated]"
    }
}

pub struct Run {
    label: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub stacks: Vec<Stack>,
}

impl Run {
    pub fn new(label: String, output: &Output, folded: &str) -> Self {
        let stacks = folded.lines().filter(|line| !line.starts_with("# ")).map(|line| {
            let (names, micros) = line.rsplit_once(' ').unwrap();
            let seconds = micros.parse::<u64>().unwrap() as f64 / 1e6;
            Stack { names: names.split(';').map(String::from).collect(), seconds }
        });
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        Self {
            label,
            code: output.status.code(),
            stdout,
            stderr: support::stderr(output),
            stacks: stacks.collect(),
        }
    }

    pub fn seconds(&self, counts: impl Fn(&Stack) -> bool) -> f64 {
        self.stacks.iter().filter(|stack| counts(stack)).map(|stack| stack.seconds).sum()
    }

    pub fn seconds_in(&self, function: &str) -> f64 {
        self.seconds(|stack| stack.has(function))
    }

    pub fn share(&self, counts: impl Fn(&Stack) -> bool) -> f64 {
        self.seconds(counts) / self.seconds(|_| true)
    }

    /// The number that stands before `words` in the report.
    pub fn figure(&self, words: &str) -> f64 {
        let (before, _) = self
            .stderr
            .split_once(words)
            .unwrap_or_else(|| panic!("no {words:?} in {}", self.stderr));
        before.trim_end().rsplit([' ', '(']).next().unwrap().parse().unwrap()
    }

    /// The CPU time that the clock covers, by the kernel's account.
    pub fn covered_seconds(&self) -> f64 {
        self.figure("s user") + self.figure("s system")
    }

    #[track_caller]
    pub fn expect(&self, what: &str, holds: bool) {
        assert!(
            holds,
            "{}: expected {what}\nexit {:?}\n{:.2000}\n{}",
            self.label, self.code, self.stdout, self.stderr
        );
    }

    #[track_caller]
    pub fn expect_within(&self, what: &str, value: f64, range: RangeInclusive<f64>) {
        println!("{}: {what} {value:.3}", self.label);
        self.expect(&format!("{what} in {range:?}, not {value}"), range.contains(&value));
    }

    /// For a function that spins for a time so short that one tick matters.
    #[track_caller]
    pub fn expect_about(&self, function: &str, seconds: f64) {
        self.expect_within(function, self.seconds_in(function), 0.5 * seconds..=1.5 * seconds);
    }
}
