//! The differential flame graph. Widths are the sum of both profiles, so code that has gone shows
//! too, and threads are left out, since a rebuilt program often has another name.

use std::io::{self, Write};

use inferno::flamegraph::{
    Options,
    color::{BackgroundColor, Color, PaletteMap},
};

use super::{Diff, noise::Measure, stable_name};
use crate::{
    Format, Output, OutputError,
    flame_graph::{self, Tree},
    folded,
};

const UNCHANGED: Color = Color { r: 220, g: 220, b: 220 };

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
    let mut tree = Tree::default();
    for (side, profile) in diff.profiles.into_iter().enumerate() {
        tree.add(profile, side, false, |name| folded::escaped(&stable_name(name), false));
    }
    // Colours go by name, so a changed frame's name holds its times.
    let mut colors = PaletteMap::default();
    colors.insert("", UNCHANGED);
    let lines = tree.lines(diff.value_type, |name, nanos| {
        let [old, new] = nanos.map(|value| diff.value_type.unit.display(value));
        let (label, color) = if diff.test.is_significant(nanos.map(Measure::of)) {
            (format!("{name} [{old} → {new}]"), color(nanos[0] as f64, nanos[1] as f64))
        } else {
            (name.into(), UNCHANGED)
        };
        colors.insert(&label, color);
        label
    });

    let [old, new] = diff.wholes.map(|whole| diff.value_type.unit.display(whole.value));
    let mut options = Options::default();
    options.title = format!("{}, {old} → {new}", diff.value_type);
    options.subtitle = Some(
        "Red is more, blue is less, grey is within sampling noise. Widths are of both runs together.".into(),
    );
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.palette_map = Some(&mut colors);
    flame_graph::draw(&lines, diff.value_type, options, out)
}

/// Deepest from where the time doubles or halves.
fn color(old: f64, new: f64) -> Color {
    let strength = (2.0 * (new - old).abs() / old.max(new)).min(1.0);
    let pale = (205.0 - 115.0 * strength) as u8;
    if new > old {
        Color { r: 255, g: pale, b: pale }
    } else {
        Color { r: pale, g: pale + 30, b: 255 }
    }
}
