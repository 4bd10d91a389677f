//! The report that follows a recording: the tables, and what the samples cover.

use std::io::{self, Write};

use sigring::profile::{Coverage, Profile};

use crate::{
    profile::{tables, waiting},
    terminal,
};

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let coverage = profile.coverage();
    if profile.total() > 0 {
        tables::write_tables(profile, tables::FUNCTIONS, out)?;
    }
    let Coverage { clock, hz, samples, lost, too_deep, without_unwind_data, .. } = coverage;
    let [sampled, user, system] = [coverage.sampled_time, coverage.user_time, coverage.system_time]
        .map(|time| time.as_secs_f64());
    let covers = if coverage.samples_system_time { "user and system" } else { "user" };
    writeln!(out, "\nClock    {clock}, covering {covers} time")?;
    let why = coverage
        .rate_shortfall()
        .map(|cause| format!(": {cause}, and each sample stands for more time"));
    writeln!(
        out,
        "Rate     {hz} Hz asked, {:.0} Hz delivered{}",
        coverage.delivered_hz(),
        why.unwrap_or_default()
    )?;
    writeln!(
        out,
        "Time     {sampled:.3} s sampled; actual {user:.3} s user, {system:.3} s system"
    )?;
    let actual = coverage.user_time + coverage.system_time;
    waiting::write_wall(profile, actual.max(coverage.sampled_time), out)?;
    write!(out, "Samples  {samples} taken, {lost} lost, {} truncated", coverage.truncated())?;
    if coverage.truncated() > 0 {
        write!(out, " ({too_deep} too deep, {without_unwind_data} without unwind data)")?;
    }
    if coverage.by_frame_pointer > 0 {
        write!(out, ", {} by frame pointer", coverage.by_frame_pointer)?;
    }
    writeln!(out)?;
    coverage.gaps().iter().try_for_each(|gap| writeln!(out, "Warning  {}", terminal::plain(gap)))
}
