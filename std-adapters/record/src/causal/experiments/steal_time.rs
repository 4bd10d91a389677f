//! Steal time: what a virtual machine's host takes. Threads notice it only while they run, and not when
//! it makes a core slow to wake.

use std::fs;

/// The totals of all cores, in hundredths of a second.
#[derive(Clone, Copy, Default)]
pub struct StealTime {
    run: u64,
    stolen: u64,
}

impl StealTime {
    pub fn now() -> Self {
        Self::parse(&fs::read_to_string("/proc/stat").unwrap_or_default()).unwrap_or_default()
    }

    fn parse(totals: &str) -> Option<Self> {
        let field = |index| totals.split_whitespace().nth(index)?.parse::<u64>().ok();
        Some(Self { run: field(1)? + field(2)? + field(3)?, stolen: field(8)? })
    }

    /// As a share of the time that the cores ran. One hundredth may be rounding.
    pub fn since(self, earlier: Self) -> f64 {
        self.stolen.saturating_sub(earlier.stolen + 1) as f64
            / self.run.saturating_sub(earlier.run).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eighth_total_is_the_hosts() {
        let [earlier, later] =
            ["cpu  100 5 20 900 7 0 3 40 0 0\ncpu0 1", "cpu  115 6 24 950 9 0 4 46 0 0"]
                .map(|totals| StealTime::parse(totals).unwrap());
        assert_eq!(later.since(earlier), 0.25);
    }
}
