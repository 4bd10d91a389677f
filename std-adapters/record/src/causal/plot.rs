//! A small plot for each target, in SVG: the gain over the speed-up, with its interval.

use std::io::{self, Write};

use quick_xml::escape::escape;

use super::{Measure, Report, Target};

const COLUMNS: usize = 3;
const PANEL_WIDTH: f64 = 330.0;
const PANEL_HEIGHT: f64 = 250.0;
/// The plot's area in its panel.
const PLOT_LEFT: f64 = 52.0;
const PLOT_TOP: f64 = 48.0;
const PLOT_WIDTH: f64 = 255.0;
const PLOT_HEIGHT: f64 = 160.0;
const HEADING: f64 = 44.0;
const LINE: f64 = 18.0;
const NAME_CHARACTERS: usize = 42;
const REMARK_CHARACTERS: usize = 150;

/// At most `most` characters, as XML text.
fn text(text: &str, most: usize) -> String {
    let is_unprintable = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut kept: String =
        text.chars().take(most).map(|c| if is_unprintable(c) { '\u{fffd}' } else { c }).collect();
    kept.extend(text.chars().nth(most).map(|_| '…'));
    escape(kept).into_owned()
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let targets: Vec<_> = report.targets.iter().filter(|target| target.was_tried()).collect();
    let gains = || {
        targets
            .iter()
            .flat_map(|target| &target.points)
            .map(|point| point.gain.clamp(-100.0, 100.0))
    };
    // One scale for all, so that the slopes can be compared.
    let step = if gains().any(|gain| gain.abs() > 45.0) { 20.0 } else { 10.0 };
    let top = (gains().fold(15.0, f64::max) / step + 0.5).ceil() * step;
    let bottom = (gains().fold(-5.0, f64::min) / step).floor() * step;

    let below = HEADING + targets.len().div_ceil(COLUMNS) as f64 * PANEL_HEIGHT;
    let (width, height) =
        (COLUMNS as f64 * PANEL_WIDTH, below + LINE * (report.warnings.len() + 1) as f64);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    let saved = match &report.measure {
        Measure::Throughput(name) => format!("the time per {}", text(name, NAME_CHARACTERS)),
        Measure::Latency(name) => format!("the latency of {}", text(name, NAME_CHARACTERS)),
        Measure::Runs | Measure::Nothing => "the time from start to end".into(),
    };
    writeln!(
        out,
        r#"<text x="12" y="26" font-size="16">What making each target faster saves of {saved}, with 95% intervals</text>"#
    )?;
    for (index, target) in targets.iter().enumerate() {
        let (x, y) = (
            (index % COLUMNS) as f64 * PANEL_WIDTH,
            HEADING + (index / COLUMNS) as f64 * PANEL_HEIGHT,
        );
        writeln!(out, r#"<g transform="translate({x} {y})">"#)?;
        write_panel(target, (bottom, top, step), out)?;
        writeln!(out, "</g>")?;
    }
    for (index, remark) in report.warnings.iter().enumerate() {
        let (y, whole) = (below + LINE * (index + 1) as f64, text(remark, usize::MAX));
        writeln!(
            out,
            r##"<text x="12" y="{y}" fill="#a33">{}<title>{whole}</title></text>"##,
            text(remark, REMARK_CHARACTERS)
        )?;
    }
    writeln!(out, "</svg>")
}

fn write_panel(
    target: &Target,
    (bottom, top, step): (f64, f64, f64),
    out: &mut dyn Write,
) -> io::Result<()> {
    let (left, upper, width, height) = (PLOT_LEFT, PLOT_TOP, PLOT_WIDTH, PLOT_HEIGHT);
    let x = |speedup: u8| left + width * f64::from(speedup) / 100.0;
    let y = |gain: f64| upper + height * (top - gain.clamp(bottom, top)) / (top - bottom);
    let (name, whole) = (text(&target.name, NAME_CHARACTERS), text(&target.name, usize::MAX));
    writeln!(out, r#"<text x="12" y="18" font-weight="bold">{name}<title>{whole}</title></text>"#)?;
    let doubt = target.doubt_at(50).or(target.withheld.first().map(|it| it.reason));
    let which = if target.points.is_empty() { "gains" } else { "some" };
    let withheld = doubt.map_or(String::new(), |doubt| format!("; {which} withheld: {doubt}"));
    writeln!(
        out,
        r##"<text x="12" y="34" fill="#555">{:.0}% of the CPU time{withheld}</text>"##,
        target.cpu_share
    )?;
    for gain in (0..).map(|tick| bottom + f64::from(tick) * step).take_while(|gain| *gain <= top) {
        let (level, colour) = (y(gain), if gain == 0.0 { "#888" } else { "#e4e4e4" });
        writeln!(out, r#"<path d="M{left} {level:.1}h{width}" stroke="{colour}"/>"#)?;
        writeln!(
            out,
            r##"<text x="{}" y="{:.1}" text-anchor="end" fill="#555">{gain}%</text>"##,
            left - 6.0,
            level + 4.0
        )?;
    }
    for speedup in [0, 25, 50, 75, 100] {
        writeln!(
            out,
            r##"<text x="{}" y="{}" text-anchor="middle" fill="#555">{speedup}%</text>"##,
            x(speedup),
            upper + height + 16.0
        )?;
    }
    writeln!(
        out,
        r##"<text x="{}" y="{}" text-anchor="middle" fill="#555">of its own time cut</text>"##,
        x(50),
        upper + height + 32.0
    )?;
    let curve: String =
        target.points.iter().map(|it| format!("L{:.1} {:.1}", x(it.speedup), y(it.gain))).collect();
    writeln!(
        out,
        r##"<path d="M{left} {:.1}{curve}" fill="none" stroke="#1f6fb5" stroke-width="1.5"/>"##,
        y(0.0)
    )?;
    for point in &target.points {
        let (at, gain) = (x(point.speedup), point.gain);
        writeln!(
            out,
            r##"<path d="M{at:.1} {:.1}V{:.1}" stroke="#1f6fb5" opacity="0.4" stroke-width="3"/>"##,
            y(point.low),
            y(point.high)
        )?;
        let tip = format!("{}% faster gains {gain:.1}% ± {:.1}", point.speedup, point.high - gain);
        writeln!(
            out,
            r##"<circle cx="{at:.1}" cy="{:.1}" r="3" fill="#1f6fb5"><title>{tip}</title></circle>"##,
            y(gain)
        )?;
    }
    Ok(())
}
