//! An interactive flame graph in SVG.

mod colors;
mod graph;
mod layout;
mod svg;

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use crate::category::Category;
pub use crate::short_name::ShortName;
pub use graph::{Graph, Painter, Style};
use hashbrown::HashMap;
#[cfg(feature = "diff")]
pub use svg::Color;
pub use svg::Heading;

use crate::{Clock, Profile, Unit, ValueType, counted, file_name};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut graph = Graph::default();
    let has_threads = profile.threads.iter().any(|thread| !thread.name.is_empty());
    let names = graph.add(profile, 0, has_threads, str::to_owned);
    let categories = names.into_iter().zip(Category::of_functions(profile));
    let categories = categories.filter_map(|(name, category)| Some((name, category?))).collect();
    graph.write(
        profile.value_type(),
        ByCategory { profile, categories, used: BTreeSet::new() },
        out,
    )
}

struct ByCategory<'a> {
    profile: &'a Profile,
    /// By name.
    categories: HashMap<u32, Category>,
    used: BTreeSet<Category>,
}

impl Painter for ByCategory<'_> {
    fn style(&mut self, name: u32, label: &ShortName, _: [u64; 2]) -> Option<Style> {
        let category = self.categories.get(&name)?.given(label);
        self.used.insert(category);
        Some(Style { color: category.color(label), note: String::new() })
    }

    fn heading(self) -> Heading {
        let legend = self.used.into_iter().map(Category::legend).collect();
        Heading {
            title: title(self.profile, self.profile.value_type()),
            subtitle: subtitle(self.profile),
            legend,
        }
    }
}

/// The program, and what was measured.
pub fn title(profile: &Profile, measure: &ValueType) -> String {
    let (processes, threads) = (profile.processes(), profile.threads());
    let mut names: Vec<_> =
        processes.iter().map(|it| it.name).filter(|it| !it.is_empty()).collect();
    let busiest = names.first().copied();
    names.sort_unstable();
    names.dedup();
    let module = || profile.modules.iter().find(|it| it.is_program()).map(|it| file_name(&it.path));
    // A thread that nobody named has its program's name.
    let thread = || threads.first().map(|it| it.name).filter(|it| !it.is_empty());
    match (busiest.or_else(module).or_else(thread), names.len()) {
        (None, _) => measure.to_string(),
        (Some(program), ..2) => format!("{program:.40}: {measure}"),
        (Some(program), all) => {
            format!("{program:.40} and {}: {measure}", counted(all as u64 - 1, "other program"))
        }
    }
}

/// The SVG is shared without the report, so it states its own coverage.
fn subtitle(profile: &Profile) -> String {
    let coverage = &profile.coverage;
    let unit = &profile.value_type().unit;
    let total = unit.display(profile.total())
        + if *unit == Unit::Nanoseconds { " sampled" } else { " in all" };
    let wall = (profile.wall_time)
        .map_or(String::new(), |wall| format!(", in {:.3} s of wall time", wall.as_secs_f64()));
    if coverage.clock == Clock::Unknown {
        return format!("{total}{wall}");
    }
    format!(
        "{total} of {:.3} s user and {:.3} s system{wall}; {} on the {} clock, {} lost, {} truncated",
        coverage.user_time.as_secs_f64(),
        coverage.system_time.as_secs_f64(),
        counted(coverage.samples, "sample"),
        coverage.clock,
        coverage.lost,
        coverage.truncated(),
    )
}
