//! From names to the fewest passes.

use std::{fmt, mem::MaybeUninit};

use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use sigring_core::event::{Block, BlockLimit, Event, EventSetView, GFX942, SortedEvents};

use super::{
    Definitions,
    definitions::Definition,
    graph::{DURATION, Graph, Node, fault},
    packing::{Problem, pass_with},
};
use crate::counters::{
    Device, Error,
    accumulators::{Resolution, is_level},
    names,
};

/// AMD publishes the same limits for all of these.
const TARGETS: [&str; 6] = ["gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950"];
const TCA: BlockLimit = BlockLimit { block: Block(11), registers: 4, accumulates: false };
/// Not hardware: a pass can name `SQ_ACCUM_PREV_HIRES` only once.
const BY_REGISTER: BlockLimit =
    BlockLimit { block: Block(u16::MAX), registers: 1, accumulates: false };
const BLOCKS: [(&str, Block); 12] = [
    ("CPC", Block::CPC),
    ("CPF", Block::CPF),
    ("GDS", Block::GDS),
    ("GRBM", Block::GRBM),
    ("SPI", Block::SPI),
    ("SQ", Block::SQ),
    ("TA", Block::TA),
    ("TCA", TCA.block),
    ("TCC", Block::TCC),
    ("TCP", Block::TCP),
    ("TD", Block::TD),
    ("SQ_ACCUM_PREV_HIRES", BY_REGISTER.block),
];
/// Ten times what any target has.
const MAX_REGISTERS: usize = 1 << 12;

const ABOVE_BOUND: &str =
    "a metric that accumulates needs all its counters in one pass, which costs the extra passes";
const NAMES_REGISTER: &str = "SQ_ACCUM_PREV_HIRES counts under rocprof, and is 0 under rocprofv3; \
                              for that, ask for a metric that accumulates, such as LdsLatency";

/// Passes that follow AMD's published block limits. No plan has been run on a GPU.
///
/// It displays as an input file for rocprofv3.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The names to collect in each.
    pub passes: Vec<Vec<String>>,
    /// The block limits allow no fewer passes than this.
    pub lower_bound: usize,
    /// The block that needs that many, if one does.
    pub fullest_block: Option<String>,
    /// The metrics whose counters are in several passes, which [`metrics`](super::metrics) joins.
    pub split: Vec<String>,
    /// What else to know before running it.
    pub notes: Vec<String>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.passes.iter().try_for_each(|names| writeln!(f, "pmc: {}", names.join(" ")))
    }
}

/// What a pass is told to collect, and cannot be split.
struct Piece<'a> {
    name: &'a str,
    /// The accumulating register that has to follow the name.
    then: Option<Resolution>,
    events: Vec<Event>,
}

struct Request<'a> {
    name: &'a str,
    /// The profiler knows it, and can work it out if one pass has all the pieces.
    is_defined: bool,
    pieces: Vec<Piece<'a>>,
}

/// Plans the passes for `requests`: counters, metrics, and `NAME=EXPRESSION`s.
pub fn plan(requests: &[impl AsRef<str>], definitions: &Definitions) -> Result<Plan, Error> {
    if !TARGETS.contains(&definitions.target.as_str()) {
        let (target, known) = (&definitions.target, TARGETS.join(", "));
        let cause = format!("the block limits of {target} are not known, only those of {known}");
        return Err(Error::Definitions(cause));
    }
    let mut notes = Vec::new();
    let spelled = respelled(requests, &mut notes);
    let spelled: Vec<_> = spelled.iter().map(String::as_str).collect();
    let graph = Graph::new(&spelled, definitions, &Device::default(), &HashSet::new())?;
    let requests = graph.roots.iter().map(|&(name, root)| request(&graph, definitions, name, root));
    let requests: Vec<_> = requests.collect::<Result<_, _>>()?;
    let pieces = || requests.iter().flat_map(|request| &request.pieces);

    let layout = EventSetView::layout(MAX_REGISTERS).expect("a set may have this capacity");
    let mut memory = vec![MaybeUninit::uninit(); layout.size() + layout.align()];
    let start = memory.as_ptr().align_offset(layout.align());
    let set = EventSetView::init(&mut memory[start..], MAX_REGISTERS).expect("it has that layout");
    let events: Vec<_> = pieces().flat_map(|piece| piece.events.iter().copied()).collect();
    let too_many = |_| Error::Definitions(format!("a plan has at most {MAX_REGISTERS} counters"));
    set.insert_slice(&events).map_err(too_many)?;
    let limits = [GFX942, &[TCA, BY_REGISTER]].concat();
    let lower_bound = set.passes(&limits).expect("each piece was checked").len().max(1);

    let block_of = |block| limits.iter().position(|limit| limit.block == block);
    let problem = Problem {
        blocks: set.slots().iter().filter_map(|slot| block_of(slot.event().block)).collect(),
        limits: limits.iter().map(|limit| limit.registers.into()).collect(),
        required: pieces().map(|piece| registers(set, [piece])).collect(),
        wished: requests.iter().map(|request| registers(set, &request.pieces)).collect(),
    };
    if let Some((piece, _)) =
        pieces().zip(&problem.required).find(|it| !problem.fits_one_pass(it.1))
    {
        return Err(fault(
            piece.name,
            "it accumulates, and has too many counters for one pass".into(),
        ));
    }
    let packing = (lower_bound..).find_map(|passes| problem.solve(passes)).unwrap_or_default();

    let (mut passes, mut split) = (vec![Line::default(); packing.len()], Vec::new());
    for (request, all) in requests.iter().zip(&problem.wished) {
        let whole = pass_with(&packing, all);
        for piece in &request.pieces {
            let pass = whole.or_else(|| pass_with(&packing, &registers(set, [piece])));
            passes[pass.expect("a piece is never split")].add(piece.name, piece.then);
        }
        match whole {
            Some(pass) if request.is_defined => passes[pass].add(request.name, None),
            Some(_) => {}
            None => split.push(request.name.into()),
        }
    }
    let passes: Vec<_> = passes.into_iter().map(Line::finish).filter(|it| !it.is_empty()).collect();
    if passes.is_empty() {
        return Err(fault(requests.first().map_or("", |it| it.name), "it needs no counter".into()));
    }
    notes.extend((passes.len() > lower_bound).then(|| ABOVE_BOUND.into()));
    let names_register = passes.iter().flatten().any(|name| Resolution::of(name).is_some());
    notes.extend(names_register.then(|| NAMES_REGISTER.into()));
    Ok(Plan { passes, lower_bound, fullest_block: fullest_block(&problem, &limits), split, notes })
}

/// Reads the names as profilers' input files have them. One register counts in all of a block's
/// instances, and an accumulating register stands for the level counter before it.
fn respelled(requests: &[impl AsRef<str>], notes: &mut Vec<String>) -> Vec<String> {
    let mut spelled: Vec<String> = Vec::new();
    for request in requests.iter().map(AsRef::as_ref) {
        if request.contains('=') {
            spelled.push(request.into());
            continue;
        }
        for name in request.split([',', ' ', '\t', '\r', '\n']).filter(|name| !name.is_empty()) {
            let name = names::instance(name).map_or(name, |(counter, _)| counter);
            let level = spelled.last().filter(|before| !before.contains('=') && is_level(before));
            match (Resolution::of(name), level) {
                (Some(resolution), Some(level)) => spelled.push(resolution.name_for(level)),
                (Some(_), None) => {
                    notes.push(format!(
                        "{name} follows no level counter, so it is planned as a plain one"
                    ));
                    spelled.push(name.into());
                }
                (None, _) => spelled.push(name.into()),
            }
        }
    }
    notes.dedup();
    spelled
}

fn request<'a>(
    graph: &Graph<'a>,
    definitions: &Definitions,
    name: &'a str,
    root: usize,
) -> Result<Request<'a>, Error> {
    let mut pieces = Vec::new();
    graph.walk(root, |node| {
        let counters = counters(graph, node);
        let (piece, then) = match (&graph.nodes[node], &counters[..]) {
            (Node::Defined(name, _), [_]) => (*name, None),
            (Node::Defined(name, body), _) if accumulates(graph, *body) => (*name, None),
            (Node::Counter(_) | Node::Accumulate(..), &[counter]) => counter,
            _ => return true,
        };
        pieces.push((piece, then, counters));
        false
    });
    let pieces = pieces.into_iter().map(|(piece, then, counters)| {
        let mut events = Vec::new();
        for (counter, resolution) in counters {
            let event =
                event(definitions, counter, resolution).map_err(|cause| fault(name, cause))?;
            events.push(event);
            events.extend(
                then.map(|_| Event::new(BY_REGISTER.block, 0, event.id << 2 | event.flags)),
            );
        }
        Ok(Piece { name: piece, then, events })
    });
    let is_defined = matches!(graph.nodes[root], Node::Defined(defined, _) if defined == name);
    Ok(Request { name, is_defined, pieces: pieces.collect::<Result<_, Error>>()? })
}

type Counter<'a> = (&'a str, Option<Resolution>);

/// The hardware counters that a named node needs. Any other has none of its own.
fn counters<'a>(graph: &Graph<'a>, root: usize) -> Vec<Counter<'a>> {
    let (mut counters, mut seen) = (Vec::new(), HashSet::new());
    if matches!(graph.nodes[root], Node::Defined(..) | Node::Counter(_) | Node::Accumulate(..)) {
        graph.walk(root, |node| {
            counters.extend(counter(&graph.nodes[node]).filter(|&counter| seen.insert(counter)));
            true
        });
    }
    counters
}

fn counter<'a>(node: &Node<'a>) -> Option<Counter<'a>> {
    match *node {
        Node::Counter(DURATION) => None,
        Node::Counter(name) => Some(match Resolution::in_name(name) {
            Some((level, resolution)) => (level, Some(resolution)),
            None => (names::instance(name).map_or(name, |(counter, _)| counter), None),
        }),
        Node::Accumulate(name, resolution) => Some((name, Some(resolution))),
        _ => None,
    }
}

/// Whether an expression's own text accumulates. rocprofv3 then gives only the metric's value.
fn accumulates(graph: &Graph<'_>, body: usize) -> bool {
    let mut found = false;
    graph.walk(body, |node| {
        found |= matches!(counter(&graph.nodes[node]), Some((_, Some(_))));
        !matches!(graph.nodes[node], Node::Defined(..))
    });
    found
}

fn event(
    definitions: &Definitions,
    name: &str,
    resolution: Option<Resolution>,
) -> Result<Event, String> {
    let Some(Definition::Hardware { block, event }) = definitions.by_name.get(name) else {
        return Err(format!("{} has no hardware counter {name}", definitions.target));
    };
    let known = BLOCKS.iter().find(|known| known.0 == block);
    let known =
        known.ok_or_else(|| format!("the limit of block {block}, for {name}, is not known"))?;
    if resolution.is_some() && known.1 != Block::SQ {
        return Err(format!("only SQ accumulates, and {name} is of block {block}"));
    }
    Ok(Event::new(known.1, 0, *event).with_flags(resolution.map_or(0, |it| it as u32)))
}

/// The slots that `pieces` take. An accumulator takes the one before it too.
fn registers<'a>(
    set: &SortedEvents,
    pieces: impl IntoIterator<Item = &'a Piece<'a>>,
) -> Vec<usize> {
    let events = pieces.into_iter().flat_map(|piece| &piece.events);
    let slots = events.filter_map(|&event| Some((set.find(event)?.slot, event.flags != 0)));
    let mut slots: Vec<_> =
        slots.flat_map(|(slot, paired)| slot - usize::from(paired)..=slot).collect();
    slots.sort_unstable();
    slots.dedup();
    slots
}

fn fullest_block(problem: &Problem, limits: &[BlockLimit]) -> Option<String> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    problem.blocks.iter().for_each(|&block| *counts.entry(block).or_default() += 1);
    let passes = |&(block, count): &(usize, usize)| {
        (count.div_ceil(problem.limits[block]), usize::MAX - block)
    };
    let fullest = counts.into_iter().max_by_key(passes).map(|(block, _)| limits[block].block);
    BLOCKS.iter().find(|known| Some(known.1) == fullest).map(|known| known.0.into())
}

/// The names of one pass.
#[derive(Clone, Default)]
struct Line<'a> {
    names: Vec<&'a str>,
    /// A level counter and its accumulating register, which go last and side by side.
    pair: Option<[&'a str; 2]>,
}

impl<'a> Line<'a> {
    fn add(&mut self, name: &'a str, then: Option<Resolution>) {
        match then {
            Some(resolution) => self.pair = Some([name, resolution.register()]),
            None if !self.names.contains(&name) => self.names.push(name),
            None => {}
        }
    }

    fn finish(mut self) -> Vec<String> {
        self.names.retain(|name| !self.pair.is_some_and(|pair| pair.contains(name)));
        self.names.into_iter().chain(self.pair.into_iter().flatten()).map(String::from).collect()
    }
}
