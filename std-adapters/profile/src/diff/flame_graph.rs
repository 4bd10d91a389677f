//! The differential flame graph. Widths are the sum of both profiles, so code that has gone shows
//! too, and threads are left out, since a rebuilt program often has another name.

use std::io::{self, Write};

use super::{Diff, noise::Measure, stable_name};
use crate::{
    Format, Output, OutputError,
    flame_graph::{self, Color, Graph, Heading, Painter, ShortName, Style},
};

impl Diff<'_> {
    /// Writes a differential flame graph in SVG: red is more and blue is less.
    ///
    /// # Errors
    /// If `out` fails, or there is a [`mismatch`](Self::mismatch).
    pub fn write_flame_graph(&self, out: impl Write) -> io::Result<()> {
        if let Some(mismatch) = self.mismatch() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, mismatch));
        }
        let mut out = io::BufWriter::new(out);
        write(self, &mut out)?;
        out.flush()
    }

    /// Saves that graph as [`Output::save`] does.
    ///
    /// # Errors
    /// Those of writing it and of replacing the file, or if `output` has another format.
    pub fn save(&self, output: &Output) -> Result<(), OutputError> {
        output.save_with(|out| match output.format() {
            Format::FlameGraph => self.write_flame_graph(out),
            _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "only .svg holds a difference")),
        })
    }
}

fn write(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut graph = Graph::default();
    for (side, profile) in diff.profiles.into_iter().enumerate() {
        graph.add(profile, side, false, stable_name);
    }
    graph.write(diff.value_type, ByChange(diff), out)
}

struct ByChange<'a>(&'a Diff<'a>);

impl Painter for ByChange<'_> {
    fn style(&mut self, _: u32, _: &ShortName, totals: [u64; 2]) -> Option<Style> {
        self.0.test.is_significant(totals.map(Measure::of)).then(|| Style {
            color: color(totals[0] as f64, totals[1] as f64),
            note: format!(" [{}]", self.change(totals)),
        })
    }

    fn heading(self) -> Heading {
        let [more, less] =
            if self.0.value_type.is_time() { ["slower", "faster"] } else { ["more", "less"] };
        let change = self.change(self.0.wholes.map(|whole| whole.value));
        Heading {
            title: format!(
                "{}, {change}",
                flame_graph::title(self.0.profiles[1], self.0.value_type)
            ),
            subtitle: "Widths are of both runs together".into(),
            legend: vec![
                (color(1.0, 2.0), more),
                (color(2.0, 1.0), less),
                (Color::GREY, "within sampling noise"),
            ],
        }
    }
}

impl ByChange<'_> {
    fn change(&self, totals: [u64; 2]) -> String {
        totals.map(|total| self.0.value_type.unit.display(total)).join(" → ")
    }
}

/// Deepest from where the value doubles or halves.
fn color(old: f64, new: f64) -> Color {
    let strength = (2.0 * (new - old).abs() / old.max(new)).min(1.0);
    let pale = (205.0 - 115.0 * strength) as u8;
    if new > old { Color(255, pale, pale) } else { Color(pale, pale + 30, 255) }
}
