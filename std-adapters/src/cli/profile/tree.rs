//! The call tree as text.

use std::io::{self, Write};

use sigring::profile::{CallNode, Profile};

use super::{short, tables::share};
use crate::terminal;

/// Of the two shares, and the spaces after them.
const SHARE_COLUMNS: usize = 17;
/// However deep the tree, a name gets so many.
const MIN_NAME_COLUMNS: usize = 40;

/// The nodes whose total is at least `percent` of the whole.
pub fn nodes(profile: &Profile, percent: f64) -> Vec<CallNode<'_>> {
    profile.call_tree((profile.total() as f64 * percent / 100.0).ceil() as u64)
}

/// An only callee stands right under its caller, so that only a branch costs width.
pub fn write(profile: &Profile, percent: f64, out: &mut impl Write) -> io::Result<()> {
    let nodes = nodes(profile, percent);
    writeln!(out, "\nCall tree, down to {percent}%\n  Total    Self  Function")?;
    let width = terminal::width() - SHARE_COLUMNS;
    // By depth, the lines that run on past the node there.
    let mut margins: Vec<&str> = Vec::new();
    let (mut previous_depth, whole) = (None, profile.total());
    for (node, has_next_sibling) in nodes.iter().zip(have_next_sibling(&nodes)) {
        let is_first = previous_depth.replace(node.depth) < Some(node.depth);
        let (branch, margin) = match (has_next_sibling, is_first) {
            (true, _) => ("├ ", "│ "),
            (false, false) => ("└ ", "  "),
            (false, true) => ("", ""),
        };
        margins.truncate(node.depth);
        let lines = margins.concat() + branch;
        margins.push(margin);
        let mark = node.inlined.mark();
        let room = width.saturating_sub(lines.chars().count() + mark.len()).max(MIN_NAME_COLUMNS);
        let [total, own] = [node.total_value, node.self_value].map(|it| share(it, whole));
        writeln!(out, "{total} {own}  {lines}{}{mark}", short::function(node.name, room))?;
    }
    Ok(())
}

fn have_next_sibling(nodes: &[CallNode<'_>]) -> Vec<bool> {
    let (mut result, mut path) = (vec![false; nodes.len()], Vec::<usize>::new());
    for (index, node) in nodes.iter().enumerate() {
        if let Some(&previous) = path.get(node.depth) {
            result[previous] = true;
        }
        path.truncate(node.depth);
        path.push(index);
    }
    result
}
