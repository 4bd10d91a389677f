//! The differential flame graph. Widths are the sum of both profiles, so code that has gone shows
//! too, and threads are left out, since a rebuilt program often has another name.

use std::io::{self, Write};

use inferno::flamegraph::{
    Options,
    color::{BackgroundColor, Color, PaletteMap},
};

use super::{Diff, noise::Measure, stable_name};
use crate::{
    flame_graph::{self, Tree},
    folded,
};

const UNCHANGED: Color = Color { r: 220, g: 220, b: 220 };

pub(super) fn write(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut tree = Tree::default();
    for (side, profile) in diff.profiles.into_iter().enumerate() {
        tree.add(profile, side, false, |name| folded::escaped(&stable_name(name), false));
    }
    // Colours go by name, so a changed frame's name holds its times.
    let mut colors = PaletteMap::default();
    colors.insert("", UNCHANGED);
    let lines = tree.lines(|name, nanos| {
        let [old, new] = nanos.map(|nanos| nanos as f64 / 1e9);
        let (label, color) = if diff.test.is_significant(nanos.map(Measure::of)) {
            (format!("{name} [{old:.3} s → {new:.3} s]"), color(old, new))
        } else {
            (name.into(), UNCHANGED)
        };
        colors.insert(&label, color);
        label
    });

    let [old, new] = diff.wholes.map(|whole| whole.nanos as f64 / 1e9);
    let mut options = Options::default();
    options.title = format!("CPU time, {old:.3} s → {new:.3} s");
    options.subtitle = Some(
        "Red is slower, blue is faster, grey is within sampling noise. Widths are of both runs together.".into(),
    );
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.palette_map = Some(&mut colors);
    flame_graph::draw(&lines, options, out)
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
