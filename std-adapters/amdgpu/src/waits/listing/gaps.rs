//! Notes for the places where a graph is not the whole story.

use super::{
    Notes, calls,
    flows::{Flows, Transfer},
    graph::{Graph, Point, Terminator},
    scan::{Form, Scan, Statement},
};
use crate::waitcnt::Instruction;

pub(super) fn note(graph: &Graph, scan: &Scan, flows: &Flows, notes: &mut Notes) {
    let mut is_noted = false;
    for point in &graph.points[..graph.own] {
        let at = point.statement as usize;
        let statement = &scan.statements[at];
        if graph.runs(at) {
            is_noted = false;
        } else if point.instruction != Instruction::default()
            && !std::mem::replace(&mut is_noted, true)
        {
            notes.gap(at, "no known branch leads here, so this code is analysed on its own");
        }
        // A code object may keep data between its functions.
        if graph.runs(at) || statement.extent.is_none() {
            note_unread(statement, at, notes);
        }
    }
    for point in
        graph.points.iter().filter(|point| point.is_reached && point.first <= point.statement)
    {
        note_lost_path(graph, point, scan, flows, notes);
    }
}

fn note_unread(statement: &Statement, at: usize, notes: &mut Notes) {
    let what = match (statement.form, statement.word) {
        (Form::Words, Some(_)) => {
            notes.wants_disassembler = true;
            "was not disassembled"
        }
        (Form::Words, None) => {
            notes.wants_assembler = true;
            "is not decoded"
        }
        (Form::Unknown, _) => "is not understood",
        _ => return,
    };
    notes.gap(at, format_args!("`{:.80}` {what}, and counts as nothing", statement.text));
}

fn note_lost_path(graph: &Graph, point: &Point, scan: &Scan, flows: &Flows, notes: &mut Notes) {
    let at = point.statement as usize;
    let (transfer, Statement { text, extent, .. }) = (flows.transfers[at], &scan.statements[at]);
    if matches!(transfer, Transfer::Next | Transfer::End) || point.next[1].is_some() {
        return;
    }
    match (transfer, flows.jump(at)) {
        (Transfer::Call, _) if point.terminator == Terminator::Call => {}
        (Transfer::Call, _) => {
            notes.gap(
                at,
                format_args!("`{text:.80}` is not entered, and is taken to wait for nothing"),
            );
        }
        (Transfer::Computed, jump) | (_, jump @ Some(_))
            if calls::is_proper_exit(graph, jump, text) => {}
        // A compiler leaves an empty block at the end for what cannot happen.
        (_, Some(jump))
            if jump.to == graph.statements.end
                && (scan.is_compiled || jump.to == scan.statements.len()) => {}
        (_, Some(_)) => {
            notes.gap(at, format_args!("`{text:.80}` leaves the function, and is not followed"))
        }
        (_, None) => {
            notes.wants_assembler |= extent.is_none();
            notes.gap(at, format_args!("cannot find where `{text:.80}` goes"));
        }
    }
}
