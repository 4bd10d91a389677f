//! From names to the fewest passes.

use std::{fmt, mem::MaybeUninit};

use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use sigring_core::event::{Event, EventSetView, SortedEvents};

use super::{
    Definitions,
    blocks::{Blocks, KNOWN_TARGETS},
    definitions::{Definition, HardwareEvent},
    graph::{Graph, Node, fault},
    packing::{Problem, pass_with},
};
use crate::counters::{
    Device, Error,
    accumulators::{Resolution, is_level},
    duration::DURATION,
    names,
};

/// Ten times what any target has.
const MAX_REGISTERS: usize = 1 << 12;
/// Above the bits of any event's number.
const FORM_SHIFT: u32 = 28;

const ABOVE_BOUND: &str = "a metric that accumulates needs all its counters in one pass, and no \
                           other form of the accumulated one there, which costs the extra passes";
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
    counters: Vec<Counter<'a>>,
    events: Vec<Event>,
}

struct Request<'a> {
    name: &'a str,
    /// The profiler knows it, and can work it out if one pass has all the pieces.
    is_defined: bool,
    pieces: Vec<Piece<'a>>,
}

/// Plans the passes for `requests`: counters, metrics, and `NAME=EXPRESSION`s.
///
/// # Errors
///
/// [`Error::UnknownName`] or [`Error::Metric`] for a request that is unknown, malformed, or that no
/// pass can count. [`Error::Definitions`] if the target's block limits are not known.
pub fn plan(requests: &[impl AsRef<str>], definitions: &Definitions) -> Result<Plan, Error> {
    let target = &definitions.target;
    let mut blocks = Blocks::of(target).ok_or_else(|| {
        let known = format!("only those of {KNOWN_TARGETS}");
        Error::Definitions(format!("the block limits of {target} are not known, {known}"))
    })?;
    let mut notes = Vec::new();
    let spelled = respelled(requests, &mut notes);
    let spelled: Vec<_> = spelled.iter().map(String::as_str).collect();
    let graph = Graph::new(&spelled, definitions, &Device::default(), &HashSet::new())?;
    let requests =
        graph.roots.iter().map(|&(name, root)| request(&graph, definitions, &blocks, name, root));
    let mut requests: Vec<_> = requests.collect::<Result<_, _>>()?;
    add_exclusions(&mut requests, &mut blocks);
    let pieces = || requests.iter().flat_map(|request| &request.pieces);

    let layout = EventSetView::layout(MAX_REGISTERS).expect("a set may have this capacity");
    let mut memory = vec![MaybeUninit::uninit(); layout.size() + layout.align()];
    let start = memory.as_ptr().align_offset(layout.align());
    let set = EventSetView::init(&mut memory[start..], MAX_REGISTERS).expect("it has that layout");
    let events: Vec<_> = pieces().flat_map(|piece| piece.events.iter().copied()).collect();
    let too_many = |_| Error::Definitions(format!("a plan has at most {MAX_REGISTERS} counters"));
    set.insert_slice(&events).map_err(too_many)?;
    let limits = &blocks.limits;
    let lower_bound = set.passes(limits).expect("each piece was checked").len().max(1);

    let problem = Problem {
        blocks: set.slots().iter().map(|slot| slot.event().block.0.into()).collect(),
        limits: limits.iter().map(|limit| limit.registers.into()).collect(),
        required: pieces().map(|piece| registers(set, [piece])).collect(),
        preferred: requests.iter().map(|request| registers(set, &request.pieces)).collect(),
    };
    if let Some((piece, _)) =
        pieces().zip(&problem.required).find(|it| !problem.fits_one_pass(it.1))
    {
        return Err(fault(
            piece.name,
            "it accumulates, and has too many counters, or two forms of one, for one pass".into(),
        ));
    }
    let packing = (lower_bound..).find_map(|passes| problem.solve(passes)).unwrap_or_default();

    let (mut passes, mut split) = (vec![Line::default(); packing.len()], Vec::new());
    for (request, all) in requests.iter().zip(&problem.preferred) {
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
    Ok(Plan { passes, lower_bound, fullest_block: fullest_block(&problem, &blocks), split, notes })
}

/// Adds the events that keep pieces out of one another's passes.
fn add_exclusions(requests: &mut [Request<'_>], blocks: &mut Blocks) {
    let pieces = requests.iter().flat_map(|request| &request.pieces);
    let in_metrics = pieces.filter(|piece| piece.then.is_none()).flat_map(|piece| &piece.counters);
    let accumulated: HashSet<_> = in_metrics.filter_map(|&(name, how)| how.map(|_| name)).collect();
    for piece in requests.iter_mut().flat_map(|request| &mut request.pieces) {
        let mut exclusions = Vec::new();
        for (&(name, resolution), event) in piece.counters.iter().zip(&mut piece.events) {
            // rocprofiler-sdk files results by the counter's id and ignores how it was accumulated
            // (`EvaluateAST::read_pkt`), so it would add up two forms of one counter.
            if accumulated.contains(name) {
                let form = resolution.filter(|_| piece.then.is_none()).map_or(0, |it| it as u32);
                let block = blocks.exclusive(&format!("the forms of {name}"));
                exclusions.push(Event::new(block, 0, form));
                // So each form takes a register of its own for the counter.
                event.id ^= form << FORM_SHIFT;
            }
            // A pass can name the accumulating register only once.
            if piece.then.is_some() {
                let block = blocks.exclusive(Resolution::High.register());
                exclusions.push(Event::new(block, 0, event.id << 2 | event.flags));
            }
        }
        piece.events.append(&mut exclusions);
    }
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
    blocks: &Blocks,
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
        let events = counters.iter().map(|&counter| event(definitions, blocks, counter));
        let events = events.collect::<Result<_, _>>().map_err(|cause| fault(name, cause))?;
        Ok(Piece { name: piece, then, counters, events })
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
    blocks: &Blocks,
    (name, resolution): Counter<'_>,
) -> Result<Event, String> {
    let target = &definitions.target;
    let Some(Definition::Hardware(event)) = definitions.by_name.get(name) else {
        return Err(format!("{target} has no hardware counter {name}"));
    };
    let HardwareEvent { block, number } =
        event.as_ref().ok_or_else(|| format!("the event of {name} is only in ROCm's own file"))?;
    let limit = blocks.find(block);
    let limit =
        limit.ok_or_else(|| format!("the limit of block {block}, for {name}, is not known"))?;
    if resolution.is_some() && !limit.accumulates {
        return Err(match block.as_str() {
            "SQ" => format!("{target} does not accumulate"),
            _ => format!("only SQ accumulates, and {name} is of block {block}"),
        });
    }
    Ok(Event::new(limit.block, 0, *number).with_flags(resolution.map_or(0, |it| it as u32)))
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

fn fullest_block(problem: &Problem, blocks: &Blocks) -> Option<String> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    problem.blocks.iter().for_each(|&block| *counts.entry(block).or_default() += 1);
    let passes = |&(block, count): &(usize, usize)| {
        (count.div_ceil(problem.limits[block]), usize::MAX - block)
    };
    counts.into_iter().max_by_key(passes).map(|(block, _)| blocks.names[block].clone())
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
