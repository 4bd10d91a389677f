//! An interactive flame graph in SVG, which opens on the hot code: the root is at the top, the
//! widest callee comes first, and a long way down to the work is folded.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use hashbrown::{HashMap, HashSet};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use crate::{Clock, Profile, ValueType, folded, interner::Interner, model::Call};

const WITHOUT_SAMPLES: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">
<text x="10" y="25" font-family="monospace">No samples were taken.</text></svg>
"#;
/// The rows that a laptop shows without scrolling.
const FIRST_SCREEN: usize = 40;
/// The rows above say whose stack it is, as far as `main`.
const FIRST_FOLD: usize = 5;
/// A frame under this part of the whole is not drawn.
const THINNEST: u64 = 10_000;
/// Below this row, frames count as their caller.
const DEEPEST: usize = 2000;
/// The most names that a fold lists.
const NAMES_IN_FOLD: usize = 100;

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut tree = Tree::default();
    let has_threads = profile.threads.iter().any(|thread| !thread.name.is_empty());
    tree.add(profile, 0, has_threads, |name| folded::escaped(name, false));
    let mut options = Options::default();
    options.title = profile.value_type().to_string();
    options.subtitle = Some(subtitle(profile));
    draw(
        &tree.lines(profile.value_type(), |name, _| name.into()),
        profile.value_type(),
        options,
        out,
    )
}

/// The picture travels without the report, so it carries its own account.
fn subtitle(profile: &Profile) -> String {
    let coverage = &profile.coverage;
    let sampled = profile.value_type().unit.display(profile.total());
    let wall = (profile.wall_time)
        .map_or(String::new(), |wall| format!(", in {:.3} s of wall time", wall.as_secs_f64()));
    if coverage.clock == Clock::Unknown {
        return format!("{sampled} sampled{wall}");
    }
    format!(
        "{sampled} sampled of {:.3} s user and {:.3} s system{wall}; {} samples on the {} clock, {} lost, {} truncated",
        coverage.user_time.as_secs_f64(),
        coverage.system_time.as_secs_f64(),
        coverage.samples,
        coverage.clock,
        coverage.lost,
        coverage.truncated(),
    )
}

/// `lines` are folded stacks, from left to right.
pub(super) fn draw(
    lines: &[String],
    value_type: &ValueType,
    mut options: Options<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if lines.is_empty() {
        return out.write_all(WITHOUT_SAMPLES.as_bytes());
    }
    options.count_name = match &value_type.unit {
        crate::Unit::Nanoseconds => "µs".into(),
        crate::Unit::Count | crate::Unit::Unknown => value_type.name.clone(),
        unit => unit.name().into(),
    };
    options.deterministic = true;
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This keeps the lines' order, but for reversing it.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
        .map_err(io::Error::other)
}

/// The stacks of one profile or two, merged by name. A node's `location` is its name.
#[derive(Default)]
pub(super) struct Tree {
    names: Interner<String>,
    nodes: Interner<Call>,
    /// By node and profile, with the callees'.
    nanos: [Vec<u64>; 2],
}

impl Tree {
    /// `rename` must return what can stand in a folded stack.
    pub fn add(
        &mut self,
        profile: &Profile,
        side: usize,
        with_threads: bool,
        rename: impl Fn(&str) -> String,
    ) {
        let functions: Vec<_> =
            profile.functions.iter().map(|it| self.names.intern(rename(&it.name))).collect();
        let threads: Vec<_> = profile
            .threads
            .iter()
            .map(|it| self.names.intern(folded::escaped(&it.name, true)))
            .collect();
        let (nanos, mut names) = (&mut self.nanos[side], Vec::new());
        for total in profile.totals() {
            names
                .extend(profile.frames(total.call).map(|frame| functions[frame.function as usize]));
            names.extend(with_threads.then(|| threads[total.thread as usize]));
            let mut node = None;
            for name in names.drain(..).rev() {
                let callee = self.nodes.call(node, name);
                nanos.resize(self.nodes.values.len(), 0);
                nanos[callee as usize] = nanos[callee as usize].saturating_add(total.value);
                node = Some(callee);
            }
        }
    }

    /// The folded stacks to draw. `label` gets a frame's name and its time in each profile.
    pub fn lines(
        &self,
        value_type: &ValueType,
        mut label: impl FnMut(&str, [u64; 2]) -> String,
    ) -> Vec<String> {
        let layout = Layout::new(self);
        let unit = if value_type.is_time() { 1000 } else { 1 };
        let folds = layout.depth_of_most_time() > FIRST_SCREEN;
        let (mut lines, mut path) = (Vec::new(), String::new());
        // Rounding the running sum keeps the whole right.
        let (mut drawn_nanos, mut drawn_micros) = (0_u128, 0);
        let mut steps: Vec<_> =
            layout.callees(None).iter().rev().map(|it| Step::Enter(vec![*it], 0)).collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(frames, depth) => {
                    let (first, last) = (frames[0], frames[frames.len() - 1]);
                    let mut next = if depth < DEEPEST {
                        layout.below(&frames, folds && depth >= FIRST_FOLD)
                    } else {
                        Vec::new()
                    };
                    next.sort_by_key(|frames| Reverse(self.width(frames[0])));
                    let own = next
                        .iter()
                        .fold(self.width(first), |own, it| own.saturating_sub(self.width(it[0])));
                    steps.push(Step::Leave { path_len: path.len(), own });
                    steps.extend(
                        next.into_iter().rev().map(|frames| Step::Enter(frames, depth + 1)),
                    );
                    path.extend((depth > 0).then_some(';'));
                    let name = match (first == last, depth) {
                        (true, 0) => root_name(self.name(first)),
                        (true, _) => self.name(first).into(),
                        (false, _) => self.fold_name(&frames),
                    };
                    path += &label(&name, self.times(first));
                }
                Step::Leave { path_len, own } => {
                    drawn_nanos += u128::from(own);
                    let micros = (drawn_nanos + unit / 2) / unit - drawn_micros;
                    drawn_micros += micros;
                    lines.extend((micros > 0).then(|| format!("{path} {micros}")));
                    path.truncate(path_len);
                }
            }
        }
        let micros = (drawn_nanos + u128::from(layout.thin) + unit / 2) / unit - drawn_micros;
        lines.extend((micros > 0).then(|| format!("{} {micros}", label("[others]", [0, 0]))));
        lines
    }

    fn name(&self, node: u32) -> &str {
        &self.names.values[self.nodes.values[node as usize].location as usize]
    }

    /// It lists the names, so that pointing at it and searching still find them.
    fn fold_name(&self, frames: &[u32]) -> String {
        let mut seen = HashSet::new();
        let names = frames.iter().map(|node| self.name(*node)).filter(|name| seen.insert(*name));
        let names: Vec<_> = names.take(NAMES_IN_FOLD).collect();
        format!("[{} frames] {}", frames.len(), names.join(" › "))
    }

    fn times(&self, node: u32) -> [u64; 2] {
        self.nanos.each_ref().map(|nanos| nanos.get(node as usize).copied().unwrap_or(0))
    }

    fn width(&self, node: u32) -> u64 {
        let [first, second] = self.times(node);
        first.saturating_add(second)
    }
}

/// A line that starts with a blank or a lone `#` would be dropped, as empty or as a comment.
fn root_name(name: &str) -> String {
    let is_dropped = name == "#" || name.starts_with(char::is_whitespace);
    if is_dropped { format!("[{name}]") } else { name.into() }
}

enum Step {
    /// One frame or a fold of several, and its row.
    Enter(Vec<u32>, usize),
    Leave {
        path_len: usize,
        own: u64,
    },
}

/// The nodes that are wide enough to draw.
struct Layout<'a> {
    tree: &'a Tree,
    /// Widest first.
    callees: HashMap<Option<u32>, Vec<u32>>,
    whole: u64,
    /// The time of the roots that are too thin.
    thin: u64,
}

impl<'a> Layout<'a> {
    fn new(tree: &'a Tree) -> Self {
        let nodes = || (0..).zip(&tree.nodes.values);
        let roots = || {
            nodes().filter(|(_, call)| call.caller().is_none()).map(|(node, _)| tree.width(node))
        };
        let whole = roots().fold(0, u64::saturating_add);
        let least = (whole / THINNEST).max(1);
        let mut callees = HashMap::<_, Vec<_>>::new();
        for (node, call) in nodes().filter(|(node, _)| tree.width(*node) >= least) {
            callees.entry(call.caller()).or_default().push(node);
        }
        for nodes in callees.values_mut() {
            nodes.sort_by_key(|node| (Reverse(tree.width(*node)), tree.name(*node)));
        }
        Self { tree, callees, whole, thin: roots().filter(|width| *width < least).sum() }
    }

    fn callees(&self, node: Option<u32>) -> &[u32] {
        self.callees.get(&node).map_or(&[], Vec::as_slice)
    }

    /// How many rows have frames of 2% or more that together hold a quarter of the time.
    fn depth_of_most_time(&self) -> usize {
        let wide = |node| {
            self.callees(node).iter().copied().filter(|it| self.tree.width(*it) >= self.whole / 50)
        };
        let rows = std::iter::successors(Some(wide(None).collect::<Vec<_>>()), |row| {
            Some(row.iter().flat_map(|node| wide(Some(*node))).collect())
        });
        let time = |row: &Vec<u32>| {
            row.iter().map(|node| self.tree.width(*node)).fold(0, u64::saturating_add)
        };
        rows.take_while(|row| time(row) > self.whole / 4).count()
    }

    /// What is drawn under a frame or a fold. Each entry is a frame or a fold again.
    fn below(&self, frames: &[u32], folds: bool) -> Vec<Vec<u32>> {
        let mut below = Vec::new();
        for (index, frame) in frames.iter().enumerate() {
            let others =
                self.callees(Some(*frame)).iter().filter(|it| Some(*it) != frames.get(index + 1));
            below.extend(others.map(|callee| vec![*callee]));
        }
        if let ([frame], Some(widest), true) = (frames, below.first_mut(), folds) {
            // The frames that only pass the time on. The last of them stays, as the work's caller.
            let width = self.tree.width(*frame);
            let chain = std::iter::successors(Some(widest[0]), |it| {
                self.callees(Some(*it)).first().copied()
            });
            let mut chain: Vec<_> =
                chain.take_while(|it| self.tree.width(*it) >= width - width / 16).collect();
            chain.truncate(chain.len().saturating_sub(2));
            if chain.len() >= 3 && width >= self.whole / 50 {
                *widest = chain;
            }
        }
        below
    }
}
