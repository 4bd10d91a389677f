//! Calls and returns.
//!
//! LLVM's functions wait for everything as they start and before they return, so they need not be
//! entered. A routine inside a hand-written kernel promises nothing, so each call gets a copy of it.

use std::ops::Range;

use hashbrown::HashMap;

use super::{
    flows::{Flows, Jump, Reach, Transfer},
    graph::{Graph, MAX_POINTS, Point, Terminator, within},
    lexer::{self, last_operand},
    scan::Scan,
};
use crate::waitcnt::{Counter, Instruction, Target};

/// Where LLVM's convention keeps the return address.
const RETURN_ADDRESS: &str = "s[30:31]";
/// How deep routines may call routines.
const MAX_DEPTH: u8 = 4;
/// How many statements the copies may hold, for each of the function's own.
const MAX_GROWTH: usize = 64;

fn first_operand(text: &str) -> &str {
    lexer::name(text).1.split(',').next().unwrap_or_default().trim()
}

fn returns_through(pair: &str, point: &Point, scan: &Scan, flows: &Flows) -> bool {
    let at = point.statement as usize;
    flows.transfers[at] == Transfer::Computed
        && point.next == [None; 2]
        && first_operand(scan.statements[at].text) == pair
}

fn drains(text: &str, target: Target) -> bool {
    let wait = Instruction::decode(text, target).unwrap_or_default();
    let both = |counters: [Counter; 2]| counters.iter().all(|c| wait.count(*c) == Some(0));
    both([Counter::Vm, Counter::Lgkm]) || both([Counter::Load, Counter::Ds])
}

/// Whether a function follows the convention: it calls or leaves by a register, and it either
/// starts by waiting or is a compiler's and no kernel.
pub(super) fn is_callable(
    scan: &Scan,
    flows: &Flows,
    function: &Range<usize>,
    target: Target,
) -> bool {
    let has_call = || flows.transfers[function.clone()].contains(&Transfer::Call);
    let ends_the_wave =
        || scan.statements[function.clone()].iter().any(|s| s.starts_with("s_endpgm"));
    let is_exit = |at: usize| {
        flows.transfers[at] == Transfer::Computed
            && flows.jump(at).is_none_or(|jump| !function.contains(&jump.to))
    };
    match drains(scan.statements[function.start].text, target) {
        true => function.clone().any(is_exit) || (has_call() && !ends_the_wave()),
        false => scan.is_compiled && function.clone().any(is_exit) && !ends_the_wave(),
    }
}

/// Whether a jump that leads nowhere in its function is a return or a tail call.
pub(super) fn is_proper_exit(graph: &Graph, jump: Option<Jump>, text: &str) -> bool {
    match jump {
        Some(jump) => graph.is_callable && jump.reach == Reach::Anywhere,
        None => graph.is_callable || first_operand(text) == RETURN_ADDRESS,
    }
}

/// Makes each call of a routine in the function lead through a copy of it, by its second successor.
pub(super) fn enter_routines(graph: &mut Graph, scan: &Scan, flows: &Flows) {
    let mut taken = HashMap::<&str, Vec<usize>>::new();
    for address in within(&flows.taken, &graph.statements, |taken| taken.statement) {
        taken.entry(address.pair).or_default().push(address.jump.to);
    }
    for routines in taken.values_mut() {
        routines.sort_unstable();
        routines.dedup();
        routines.retain(|to| *to != graph.statements.start && graph.statements.contains(to));
    }
    let mut open = Vec::new();
    for (index, point) in graph.points.iter_mut().enumerate() {
        let at = point.statement as usize;
        if flows.transfers[at] == Transfer::Call {
            open.push((index, 0));
        } else if graph.is_callable && returns_through(RETURN_ADDRESS, point, scan, flows) {
            point.terminator = Terminator::Return;
        }
    }
    if open.is_empty() {
        return;
    }
    let room = MAX_GROWTH * graph.statements.len().max(1000);
    let mut copier = Copier { scan, flows, own: graph.points.clone(), room, open };
    while let Some((call, depth)) = copier.open.pop() {
        let at = graph.points[call].statement as usize;
        let (text, known) = (scan.statements[at].text, flows.jump(at).map(|jump| jump.to));
        let routines = match &known {
            Some(to) if *to == graph.statements.start || !graph.statements.contains(to) => &[],
            Some(to) => std::slice::from_ref(to),
            None => taken.get(last_operand(text)).map_or(&[][..], Vec::as_slice),
        };
        if !routines.is_empty() {
            copier.enter(graph, call, routines, depth);
        } else if first_operand(text) == RETURN_ADDRESS {
            let callee = known.and_then(|to| scan.statements.get(to));
            if scan.is_compiled || callee.is_none_or(|callee| drains(callee.text, graph.target)) {
                graph.points[call].terminator = Terminator::Call;
            }
        }
    }
}

struct Copier<'s, 'a> {
    scan: &'s Scan<'a>,
    flows: &'s Flows<'a>,
    /// The function's points before any call was changed.
    own: Vec<Point>,
    /// How many more statements may be copied.
    room: usize,
    /// Calls still to be looked at, with how many routines they are inside.
    open: Vec<(usize, u8)>,
}

impl Copier<'_, '_> {
    /// Leaves the call as it is if that would pass a limit.
    fn enter(
        &mut self,
        graph: &mut Graph,
        call: usize,
        routines: &[usize],
        depth: u8,
    ) -> Option<()> {
        let site = graph.points[call];
        let mut entry = None;
        for &routine in routines.iter().filter(|_| depth < MAX_DEPTH) {
            let copy = Some(self.copy(graph, graph.point_at(routine)?, site, depth)?);
            let next = [entry, copy];
            entry = Some(graph.points.len() as u32);
            graph.points.push(Point { first: site.statement + 1, next, ..site });
        }
        graph.points[call].next = [None, Some(entry?)];
        Some(())
    }

    fn copy(&mut self, graph: &mut Graph, start: u32, site: Point, depth: u8) -> Option<u32> {
        let link = first_operand(self.scan.statements[site.statement as usize].text);
        let base = graph.points.len() as u32;
        let (mut order, mut copies) = (vec![start], HashMap::<_, _>::from([(start, base)]));
        let (mut points, mut calls) = (Vec::new(), Vec::new());
        while let Some(&original) = order.get(points.len()) {
            let mut point = self.own[original as usize];
            let at = point.statement as usize;
            let room = self.room.checked_sub(at + 1 - point.first as usize);
            self.room =
                room.filter(|_| graph.points.len() + points.len() < MAX_POINTS).unwrap_or(0);
            if self.room == 0 {
                return None;
            }
            point.next = point.next.map(|next| {
                let next = next?;
                Some(*copies.entry(next).or_insert_with(|| {
                    order.push(next);
                    base + order.len() as u32 - 1
                }))
            });
            if self.flows.transfers[at] == Transfer::Call {
                calls.push((base as usize + points.len(), depth + 1));
            } else if returns_through(link, &point, self.scan, self.flows) {
                (point.next[1], point.terminator) = (site.next[0], Terminator::Uncertain);
            }
            points.push(point);
        }
        graph.points.extend(points);
        self.open.extend(calls);
        Some(base)
    }
}
