//! An interactive flame graph in SVG.

use std::io::{self, Write};

use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::{Profile, folded};

const WITHOUT_SAMPLES: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">
<text x="10" y="25" font-family="monospace">No samples were taken.</text></svg>
"#;

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let coverage = &profile.coverage;
    if coverage.sampled_time.as_micros() == 0 {
        return out.write_all(WITHOUT_SAMPLES.as_bytes());
    }
    let mut options = Options::default();
    options.title = "CPU time".into();
    // The picture travels without the report, so it carries its own account.
    options.subtitle = Some(format!(
        "{:.3} s sampled of {:.3} s user and {:.3} s system; {} samples on the {} clock, {} lost, {} truncated",
        coverage.sampled_time.as_secs_f64(),
        coverage.user_time.as_secs_f64(),
        coverage.system_time.as_secs_f64(),
        coverage.samples,
        coverage.clock,
        coverage.lost,
        coverage.truncated(),
    ));
    options.count_name = "µs".into();
    options.deterministic = true;
    // With the root at the bottom, one deep stack would leave the first screen empty.
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    let lines: Vec<String> = folded::lines(profile).collect();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
        .map_err(io::Error::other)
}
