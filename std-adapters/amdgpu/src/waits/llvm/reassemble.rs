//! Has a newer LLVM read a disassembly in which an older one left words that it did not know.

use std::{fmt::Write, path::Path};

use hashbrown::{HashMap, HashSet};

use super::{Llvm, analyze_source};
use crate::waits::{ListingReport, Options, listing::lexer};

/// `functions` names all of those in `text`. `None` if it cannot be assembled.
pub(in crate::waits) fn analyze_again(
    llvm: &Llvm,
    path: &Path,
    text: &str,
    functions: &[String],
    options: &Options,
) -> Option<ListingReport> {
    let mut names = HashSet::new();
    // An assembler cannot give two functions one name.
    if !functions.iter().all(|name| names.insert(name.as_str())) {
        return None;
    }
    let (mut source, mut sources, mut current) = (String::new(), HashMap::new(), None);
    let addresses: Vec<_> =
        text.lines().map(|line| lexer::encoding(lexer::split_comment(line).1)).collect();
    let mut end = None;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if let Some(((_, next), _)) = addresses[index] {
            let words = lexer::split_comment(line).1.split_once(':').unwrap_or_default().1;
            let words: Vec<_> = lexer::words(words).map(|word| word.to_string()).collect();
            let _cannot_fail = write!(source, ".long {}", words.join(", "));
            sources.extend(current.map(|current| (index as u32 + 1, current)));
            end = Some(next);
        } else if let Some(name) =
            lexer::disassembled_symbol(line).filter(|name| names.remove(name))
        {
            let _cannot_fail = write!(source, "{name:?}: .type {name:?},@function");
            current = None;
        } else if let Some((place, number)) =
            line.strip_prefix("; ").and_then(|place| Some((place, place.rsplit_once(':')?.1)))
        {
            current =
                number.parse::<u32>().map_or(current, |number| (number != 0).then_some(place));
        } else if let ("...", Some(end)) = (line, end.take_if(|_| line == "...")) {
            let next =
                addresses[index..].iter().flatten().next().map_or(end, |((start, _), _)| *start);
            let _cannot_fail = write!(source, ".zero {}", next.saturating_sub(end).min(1 << 16));
        }
        source.push('\n');
    }
    let mut report = analyze_source(llvm, path, &source, options).ok()?;
    report.for_each_line(|line| {
        line.source = sources.get(&line.number).map(|place| place.to_string())
    });
    Some(report)
}
