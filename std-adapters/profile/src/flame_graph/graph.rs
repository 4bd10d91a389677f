//! From stacks to the boxes of a flame graph, in a file of bounded size.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use hashbrown::HashSet;

use super::{
    ShortName,
    layout::{Block, Layout},
    svg::{self, Color, Heading, Page, Rectangle},
};
use crate::{
    Inlined, Profile, Unit, ValueType, call_tree::Tree, folded, interner::Interner, value::grouped,
};

/// A frame under one part in so many of the whole is never drawn.
const FINEST: u64 = 10_000;
/// One from one part in so many always is.
const COARSEST: u64 = 100;
/// Between those, frames are drawn, widest first, until they take so many bytes.
const BYTE_BUDGET: usize = 1_800_000;
/// What a box takes besides its name and label.
const BYTES_PER_BOX: usize = 150;
/// A longer name is written out once, and the page's script gives it to the other boxes.
const MAX_REPEATED_NAME: usize = 120;
/// The most names that a fold lists.
const NAMES_IN_FOLD: usize = 100;

/// The stacks of one profile or two, merged by name.
#[derive(Default)]
pub struct Graph {
    tree: Tree,
    /// Each with whether it is a thread's.
    names: Interner<(String, bool)>,
}

/// How to draw a frame.
pub struct Style {
    pub color: Color,
    /// Follows its name.
    pub note: String,
}

/// Gives the frames their colours, and says what those mean.
pub trait Painter {
    /// `totals` are the frame's in each profile. A frame with no style is grey.
    fn style(&mut self, name: u32, label: &ShortName, totals: [u64; 2]) -> Option<Style>;

    /// Once every frame has its style.
    fn heading(self) -> Heading;
}

impl Graph {
    /// Returns the number of each function's name.
    pub fn add(
        &mut self,
        profile: &Profile,
        side: usize,
        with_threads: bool,
        rename: impl Fn(&str) -> String,
    ) -> Vec<u32> {
        let mut name = |name: &str, is_thread| {
            self.names.intern((folded::escaped(name, is_thread), is_thread))
        };
        let functions: Vec<_> =
            profile.functions.iter().map(|it| name(&rename(&it.name), false)).collect();
        let threads: Vec<_> = profile.threads.iter().map(|it| name(&it.name, true)).collect();
        self.tree.add(profile, side, &functions, with_threads.then_some(&threads));
        functions
    }

    pub fn write(
        &self,
        value_type: &ValueType,
        mut painter: impl Painter,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let tree = &self.tree;
        let roots = tree.ids().filter(|node| tree.caller(*node).is_none());
        let whole = roots.map(|root| tree.total(root)).fold(0, u64::saturating_add);
        if whole == 0 {
            return out.write_all(svg::WITHOUT_SAMPLES.as_bytes());
        }
        let min_total = self.min_total(whole);
        let callees = tree.callees(min_total, |name| self.name(name));
        let share = |value: u64| value as f64 / whole as f64;
        let amount = |value| format!("{}, {:.2}%", amount(value_type, value), 100.0 * share(value));

        let all = Rectangle {
            name: "all".into(),
            amount: amount(whole),
            label: ShortName::whole("all"),
            color: Color::GREY,
            width: 1.0,
            ..Rectangle::default()
        };
        let mut written = HashSet::new();
        let rectangle = |Block { nodes, row, start }: Block| {
            let (node, total) = (nodes[0], tree.total(nodes[0]));
            let (row, start, width) = (row + 1, share(start), share(total));
            let mut it = Rectangle {
                row,
                start,
                width,
                amount: amount(total),
                color: Color::GREY,
                ..Rectangle::default()
            };
            if nodes.len() > 1 {
                it.label = ShortName::whole(&format!("[{} frames]", nodes.len()));
                it.name = format!("{} {}", it.label.own, self.names_in_fold(&nodes));
                return it;
            }
            let name = tree.name(node);
            it.label = self.label(name);
            if let Some(Style { color, note }) = painter.style(name, &it.label, tree.totals(node)) {
                (it.color, it.note) = (color, note);
            }
            it.is_inlined = tree.inlined[node as usize] == Inlined::Always;
            it.long_name = (self.name(name).len() > MAX_REPEATED_NAME).then_some(name);
            let is_repeated = it.long_name.is_some() && !written.insert(name);
            it.name = if is_repeated { it.label.own.clone() } else { self.name(name).into() };
            it
        };
        let blocks = Layout { tree, callees, whole }.blocks();
        let rectangles = std::iter::once(all).chain(blocks.into_iter().map(rectangle)).collect();
        let mut heading = painter.heading();
        if min_total > (whole / FINEST).max(1) {
            heading.subtitle +=
                &format!("; frames under {:.2}% count as their caller", 100.0 * share(min_total));
        }
        Page { heading, rectangles }.write(out)
    }

    fn name(&self, name: u32) -> &str {
        &self.names.values[name as usize].0
    }

    fn label(&self, name: u32) -> ShortName {
        let (name, is_thread) = &self.names.values[name as usize];
        if *is_thread { ShortName::whole(name) } else { ShortName::of(name) }
    }

    /// The total of the thinnest frame to draw.
    fn min_total(&self, whole: u64) -> u64 {
        let (tree, finest) = (&self.tree, (whole / FINEST).max(1));
        let mut nodes: Vec<_> = tree.ids().filter(|node| tree.total(*node) >= finest).collect();
        nodes.sort_unstable_by_key(|node| Reverse(tree.total(*node)));
        // By name, what its next box takes.
        let mut costs = vec![None; self.names.values.len()];
        let mut bytes = 0;
        let first_too_many = nodes.into_iter().find(|node| {
            let name = tree.name(*node);
            bytes += *costs[name as usize].get_or_insert_with(|| {
                let (ShortName { owner, own, .. }, text) = (self.label(name), self.name(name));
                let (label, whole) =
                    (svg::escaped(&(owner + &own)).len(), svg::escaped(text).len());
                let is_long = text.len() > MAX_REPEATED_NAME;
                bytes += if is_long { whole } else { 0 };
                BYTES_PER_BOX + label + if is_long { label } else { whole }
            });
            bytes > BYTE_BUDGET
        });
        first_too_many.map_or(finest, |node| {
            tree.total(node).saturating_add(1).min(whole / COARSEST).max(finest)
        })
    }

    /// So that pointing at a fold, and searching, still find them.
    fn names_in_fold(&self, nodes: &[u32]) -> String {
        let mut seen = HashSet::new();
        let names =
            nodes.iter().map(|node| self.tree.name(*node)).filter(|name| seen.insert(*name));
        let text = |name| match self.name(name) {
            text if text.len() <= MAX_REPEATED_NAME => text.into(),
            _ => {
                let ShortName { owner, own, .. } = self.label(name);
                owner + &own
            }
        };
        names.take(NAMES_IN_FOLD).map(text).collect::<Vec<String>>().join(" › ")
    }
}

/// Exact, but for times, which are in microseconds.
fn amount(value_type: &ValueType, value: u64) -> String {
    match &value_type.unit {
        Unit::Nanoseconds => format!("{} µs", grouped(value.saturating_add(500) / 1000)),
        Unit::Count => format!("{} {:.40}", grouped(value), value_type.name),
        Unit::Unknown => grouped(value),
        unit => format!("{} {:.40}", grouped(value), unit.name()),
    }
}
