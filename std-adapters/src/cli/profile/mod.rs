//! `sigring report` and `sigring diff`, and the tables that `record` shares with them.

pub mod diff;
pub mod report;
mod short;
pub mod tables;

use std::{path::PathBuf, time::Duration};

use sigring::profile::{Profile, ReadError, Reader};

#[derive(clap::Args)]
struct Reading {
    /// What a weight of 1 stands for in folded stacks, such as 10ms for counts at 100 Hz [default: 1us]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    unit: Option<Duration>,
}

impl Reading {
    fn sum(&self, files: &[PathBuf]) -> Result<Profile, ReadError> {
        let reader = self.unit.into_iter().fold(Reader::new(), Reader::unit);
        files.iter().try_fold(reader, Reader::read_file).map(Reader::finish)
    }
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    let time = units.into_iter().find_map(|(name, seconds)| {
        Duration::try_from_secs_f64(text.strip_suffix(name)?.trim().parse::<f64>().ok()? * seconds)
            .ok()
    });
    time.filter(|time| !time.is_zero()).ok_or("expected a time above zero, in ns, us, ms or s")
}
