//! Reading lines of `thread;root;...;leaf WEIGHT`.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use hashbrown::HashMap;

use super::{Facts, ReadError, Reader, estimate_period};
use crate::folded::unescaped;

const LONGEST_LINE: u64 = 64 << 20;
const MICROSECOND: u64 = 1000;
/// Nothing samples faster, so a unit this long is a sample, and a stack this short is no time.
const SHORTEST_PERIOD: u64 = 20 * MICROSECOND;

pub(super) fn read(reader: &mut Reader, input: impl Read) -> Result<Facts, ReadError> {
    let mut input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
    let unit = reader.unit.unwrap_or(MICROSECOND);
    let (mut threads, mut locations) =
        (HashMap::<String, u32>::new(), HashMap::<String, u32>::new());
    let (mut bytes, mut frames, mut stacks) = (Vec::new(), Vec::new(), Vec::new());
    let mut line = 0;
    while input.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.len() as u64 > LONGEST_LINE {
            let reason = format!("longer than {LONGEST_LINE} bytes, which is the limit");
            return Err(ReadError::Line { line: line + 1, reason });
        }
        for text in String::from_utf8_lossy(bytes.trim_ascii_end()).split('\r') {
            line += 1;
            let parsed = parse(text, unit).map_err(|reason| ReadError::Line { line, reason })?;
            let Some((stack, nanos @ 1..)) = parsed else { continue };
            let (thread, stack) = stack.split_once(';').unwrap_or(("", stack));
            let builder = &mut reader.builder;
            let thread = *(threads.entry_ref(thread)).or_insert_with(|| {
                let name = unescaped(thread);
                builder.thread(if name == "[unnamed]" { "" } else { &name }, 0, 0, "")
            });
            frames.clear();
            frames.extend(stack.split(';').map(|name| {
                *locations.entry_ref(name).or_insert_with(|| builder.marker(&unescaped(name)))
            }));
            reader.admit(frames.len() as u64, nanos)?;
            stacks.push((thread, reader.builder.stack(frames.iter().copied()), nanos));
        }
        bytes.clear();
    }

    let is_estimate = unit < SHORTEST_PERIOD;
    let period = if is_estimate { estimate_period(&stacks) } else { unit };
    reader.add_uncounted(&stacks, period);
    let mut facts = Facts { period, is_estimate, ..Facts::default() };
    if reader.unit.is_none() && !(SHORTEST_PERIOD..=200_000 * MICROSECOND).contains(&period) {
        facts.remarks.push(
            "the weights do not look like microseconds, so trust the shares and not the times. Say \
             what a weight of 1 stands for, as in `--unit 10ms`"
                .into(),
        );
    }
    Ok(facts)
}

/// A line's stack and nanoseconds, or `None` for a blank line or a comment.
fn parse(line: &str, unit: u64) -> Result<Option<(&str, u64)>, String> {
    let line = line.trim_ascii();
    let last_word = |text| str::rsplit_once(text, [' ', '\t']);
    if line.is_empty() || line == "#" || line.starts_with("# ") {
        return Ok(None);
    }
    let parts = last_word(line).and_then(|(stack, weight)| Some((stack, nanos(weight, unit)?)));
    let Some((stack, nanos)) = parts else {
        let ending = &line[line.ceil_char_boundary(line.len().saturating_sub(40))..];
        return Err(format!(
            "expected `name;name;... WEIGHT`, with a weight of zero or more, but it ends in `{ending}`"
        ));
    };
    let stack = stack.trim_ascii_end();
    // The writer keeps a name from ending in just these.
    let is_number =
        |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.') && word != ".";
    match last_word(stack).filter(|(_, word)| is_number(word)) {
        Some((_, word)) => Err(format!(
            "`{word:.40}` could be part of a name or of the weight, or a second weight; a line has one"
        )),
        None => Ok(Some((stack, nanos))),
    }
}

fn nanos(weight: &str, unit: u64) -> Option<u64> {
    match weight.parse::<u64>() {
        Ok(whole) => Some(whole.saturating_mul(unit)),
        Err(_) if !weight.starts_with(|c: char| c.is_ascii_digit() || c == '.') => None,
        Err(_) => weight.parse::<f64>().ok().map(|weight| (weight * unit as f64).round() as u64),
    }
}
