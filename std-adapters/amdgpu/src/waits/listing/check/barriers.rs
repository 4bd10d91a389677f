//! Writes to LDS that are still pending at a barrier, after which other waves may read them.
//!
//! Addresses are unknown, and a pipelined kernel leaves the copies for a later tile in flight on
//! purpose. So a copy counts only where the code around the barrier is no such pipeline.

use super::{
    Checker, Finding,
    walk::{self, Event},
};
use crate::waits::{
    Error, Hazard,
    listing::{graph::Point, lexer, reachability::Edges, scan::Scan},
};

/// How the names of the LDS instructions that change it start.
const WRITES: [&str; 16] = [
    "ds_wr",
    "ds_store",
    "ds_add",
    "ds_sub",
    "ds_rsub",
    "ds_inc",
    "ds_dec",
    "ds_min",
    "ds_max",
    "ds_and",
    "ds_or",
    "ds_xor",
    "ds_mskor",
    "ds_cmpst",
    "ds_pk_add",
    "ds_cond",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Other,
    /// `s_barrier`, or the signal of a split barrier.
    Barrier,
    Read,
    /// From registers.
    Store,
    /// From memory.
    Copy,
}

fn role(point: &Point, scan: &Scan) -> Role {
    let statement = &scan.statements[point.statement as usize];
    if !statement.is_read() || !(point.instruction.is_operation() || statement.starts_with("s_bar"))
    {
        return Role::Other;
    }
    let (mnemonic, operands) = lexer::name(statement.text);
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| statement.starts_with(prefix));
    let has = |part: &str| mnemonic.to_ascii_lowercase().contains(part);
    let has_modifier = |name| operands.split([' ', '\t', ',']).any(|word| word == name);
    if mnemonic.eq_ignore_ascii_case("s_barrier") || is(&["s_barrier_signal"]) {
        Role::Barrier
    } else if has_modifier("gds") || has("barrier") {
        Role::Other
    } else if is(&["ds_read", "ds_load"]) || has("_from_lds") {
        Role::Read
    } else if is(&WRITES) {
        Role::Store
    } else if has("_load_lds_") || has("_to_lds") || (is(&["buffer_load"]) && has_modifier("lds")) {
        Role::Copy
    } else {
        Role::Other
    }
}

impl Checker<'_, '_> {
    pub(super) fn check_barriers(&mut self) -> Result<(), Error> {
        let (graph, scan) = (self.graph, self.describer.scan);
        let statements = &scan.statements[graph.statements.clone()];
        if !statements.iter().any(|statement| statement.starts_with("s_barrier")) {
            return Ok(());
        }
        let roles = Vec::from_iter(graph.points.iter().map(|point| role(point, scan)));
        let events = Vec::from_iter(roles.iter().map(|role| match role {
            Role::Store | Role::Copy => Event::LdsWrite,
            _ => Event::None,
        }));
        let edges = Edges::of(graph);
        let leads_to_a_read =
            edges.reaching(|at| roles[at] == Role::Read, |at| roles[at] != Role::Barrier);
        let is_racy = |at: usize| {
            roles[at] == Role::Barrier
                && graph.successors(&graph.points[at]).any(|next| leads_to_a_read[next])
        };
        let point_of = |statement: u32| graph.point_at(statement as usize).unwrap_or(0) as usize;
        let pipelines = Pipelines::new(&edges, &roles, self.waits_for_copies(&roles)?);
        self.search(&events, |checker, at, pending| {
            if !is_racy(at) {
                return Ok(());
            }
            let racing = pending.all().iter().filter(|write| {
                let own = point_of(write.statement);
                roles[own] == Role::Store || !pipelines.explain(at, own)
            });
            // The wait for the youngest on a counter cures the others.
            let mut youngest = Vec::from_iter(racing);
            youngest.sort_by_key(|write| (write.lane, write.age, write.distance));
            youngest.dedup_by_key(|write| write.lane);
            let point = &graph.points[at];
            let found = |write| Finding::new(Hazard::Barrier, point, point.statement, write);
            checker.findings.extend(youngest.into_iter().map(found));
            Ok(())
        })
    }

    /// For each point, whether it is a wait that retires a copy on some path.
    fn waits_for_copies(&self, roles: &[Role]) -> Result<Vec<bool>, Error> {
        let event =
            |role: &Role| if *role == Role::Copy { Event::LdsWrite } else { Event::Observe };
        let mut retires = vec![false; roles.len()];
        if roles.contains(&Role::Copy) {
            let events = Vec::from_iter(roles.iter().map(event));
            walk::walk(self.graph, &events, None, |at, pending| {
                let wait = &self.graph.points[at].instruction;
                retires[at] =
                    wait.is_wait() && pending.all().iter().any(|it| it.finishes_before(wait));
                Ok(())
            })?;
        }
        Ok(retires)
    }
}

/// Where the code shows that it means to leave copies in flight.
struct Pipelines {
    /// By point: something else may have been written, for the reads to be of.
    follows_a_write: Vec<bool>,
    /// By point: a wait for copies and then a barrier can follow.
    precedes_a_release: Vec<bool>,
    /// By point: its loop, if a wave can go round it with no wait for copies.
    loop_without_wait: Vec<Option<u32>>,
}

impl Pipelines {
    fn new(edges: &Edges, roles: &[Role], waits: Vec<bool>) -> Self {
        let precedes_a_barrier = edges.reaching(|at| roles[at] == Role::Barrier, |_| true);
        Self {
            follows_a_write: edges.reached_from(|at| waits[at] || roles[at] == Role::Store),
            precedes_a_release: edges.reaching(|at| waits[at] && precedes_a_barrier[at], |_| true),
            loop_without_wait: edges.loops(|at| !waits[at]),
        }
    }

    fn explain(&self, barrier: usize, copy: usize) -> bool {
        let unwaited = self.loop_without_wait[barrier];
        self.follows_a_write[barrier]
            && self.precedes_a_release[barrier]
            && (unwaited.is_none() || unwaited != self.loop_without_wait[copy])
    }
}
