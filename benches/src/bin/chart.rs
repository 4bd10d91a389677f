//! Draws the output of `compare`, read from standard input, as an SVG chart of ratios.

use std::io::{self, Write};

const ROW: f64 = 17.0;
const TOP: f64 = 64.0;
const WIDTH: f64 = 960.0;
/// Where a ratio of 1 is, and how far a doubling moves it.
const EVEN: f64 = 620.0;
const PIXELS_PER_DOUBLING: f64 = 58.0;

struct Line {
    label: String,
    ratio: f64,
    quartiles: (f64, f64),
    goal: Option<f64>,
    is_missed: bool,
}

fn parse(line: &str) -> Option<Line> {
    let cells: Vec<&str> = line.split('|').map(str::trim).collect();
    let ["", row, _, peer, _, ratio, quartiles, verdict, ""] = cells[..] else { return None };
    let times = |cell: &str| cell.split_once('×')?.0.parse().ok();
    let (low, high) = quartiles.split_once('–')?;
    Some(Line {
        label: format!("{row} vs {peer}").replace('&', "&amp;").replace('<', "&lt;"),
        ratio: times(ratio)?,
        quartiles: (low.parse().ok()?, high.parse().ok()?),
        goal: times(verdict),
        is_missed: verdict.ends_with("MISSED"),
    })
}

fn x(ratio: f64) -> f64 {
    EVEN + PIXELS_PER_DOUBLING * ratio.log2().clamp(-2.4, 5.0)
}

fn main() -> io::Result<()> {
    let lines: Vec<Line> = io::read_to_string(io::stdin())?.lines().filter_map(parse).collect();
    if lines.is_empty() {
        return Err(io::Error::other("standard input has no rows of `benches/compare`"));
    }
    let bottom = TOP + ROW * lines.len() as f64;
    let mut out = io::stdout().lock();
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="11">"#,
        bottom + 10.0
    )?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        out,
        r#"<text x="10" y="20" font-size="14" font-weight="bold">Times faster than the best peer</text>"#
    )?;
    writeln!(
        out,
        r#"<text x="10" y="38">Median and quartiles, on a log scale. A black mark is the goal. Blue: met. Red: missed. Grey: no goal.</text>"#
    )?;
    for ratio in (-2..=5).map(|doublings| 2f64.powi(doublings)) {
        let (x, colour) = (x(ratio), if ratio == 1.0 { "#555" } else { "#ddd" });
        writeln!(out, r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>"#)?;
        writeln!(out, r#"<text x="{x}" y="{}" text-anchor="middle">{ratio}×</text>"#, TOP - 5.0)?;
    }
    for (index, line) in lines.iter().enumerate() {
        let y = TOP + ROW * (index as f64 + 0.5);
        let colour = match (line.goal, line.is_missed) {
            (None, _) => "#aaa",
            (_, true) => "#d1342b",
            (_, false) => "#4a86c8",
        };
        let (end, low, high) = (x(line.ratio), x(line.quartiles.0), x(line.quartiles.1));
        writeln!(out, r#"<text x="10" y="{}">{}</text>"#, y + 4.0, line.label)?;
        writeln!(out, r#"<path d="M{EVEN} {y}H{end:.1}" stroke="{colour}" stroke-width="11"/>"#)?;
        writeln!(out, r#"<path d="M{low:.1} {y}H{high:.1}" stroke="black"/>"#)?;
        if let Some(goal) = line.goal {
            writeln!(
                out,
                r#"<path d="M{:.1} {}v14" stroke="black" stroke-width="2"/>"#,
                x(goal),
                y - 7.0
            )?;
        }
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="end">{:.2}×</text>"#,
            WIDTH - 6.0,
            y + 4.0,
            line.ratio
        )?;
    }
    writeln!(out, "</svg>")
}
