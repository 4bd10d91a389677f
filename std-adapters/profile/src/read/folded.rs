//! Reading lines of `name;name;... WEIGHT`.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use hashbrown::HashMap;

use super::{MAX_FRAMES, ReadError, Weight, complete_times, error::within_limit};
use crate::{
    Clock, Coverage, Profile, Unit, ValueType,
    builder::Builder,
    counted,
    folded::{
        declaration,
        origin::{Evidence, Weights},
        unescaped,
    },
    interner::Interner,
    model::Call,
};

const MAX_LINE: u64 = 64 << 20;
/// With so many more lines skipped than read, the rest of the file is not worth reading.
const MAX_EXCESS_SKIPPED: u64 = 1000;
const MICROSECOND: u64 = 1000;
/// In nanoseconds. Nothing samples faster, so a unit this long is a sample.
const MIN_PERIOD: u64 = 20 * MICROSECOND;
/// Fractions of an unknown unit are multiplied by this, since values are whole numbers.
const FRACTION_SCALE: u64 = 1_000_000;

pub(super) fn read(
    input: impl Read,
    given: Option<&Weight>,
    spares_recordings: bool,
) -> Result<Profile, ReadError> {
    let mut input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
    let (mut file, mut bytes, mut line) = (File::default(), Vec::new(), 0);
    while input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.len() as u64 > MAX_LINE {
            let reason = format!("longer than {MAX_LINE} bytes, which is the limit");
            return Err(ReadError::Line { line: line + 1, reason });
        }
        for text in String::from_utf8_lossy(bytes.trim_ascii_end()).split('\r') {
            line += 1;
            file.add_line(line, text.trim_ascii())?;
        }
        file.check_skipped(MAX_EXCESS_SKIPPED)?;
        bytes.clear();
    }
    file.check_skipped(0)?;
    file.finish(given, spares_recordings)
}

#[derive(Clone, Copy)]
enum Number {
    Whole(u64),
    Fraction(f64),
}

impl Number {
    fn parse(word: &str) -> Option<Self> {
        if let Ok(whole) = word.parse() {
            return Some(Self::Whole(whole));
        }
        let number: f64 = word.parse().ok().filter(|_| word.starts_with(is_in_number))?;
        Some(if number.fract() == 0.0 {
            Self::Whole(number as u64)
        } else {
            Self::Fraction(number)
        })
    }

    fn times(self, scale: u64) -> u64 {
        match self {
            Self::Whole(whole) => whole.saturating_mul(scale),
            Self::Fraction(number) => (number * scale as f64).round() as u64,
        }
    }
}

fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// Lines of one unusual kind.
#[derive(Default)]
struct OddLines {
    count: u64,
    first: u64,
    /// The end of the first.
    ending: String,
}

impl OddLines {
    fn add(&mut self, line: u64, text: &str) {
        if self.count == 0 {
            (self.first, self.ending) = (line, ending(text).into());
        }
        self.count += 1;
    }
}

fn ending(line: &str) -> &str {
    &line[line.ceil_char_boundary(line.len().saturating_sub(40))..]
}

fn no_weight(line: u64, ending: &str) -> ReadError {
    let reason = format!(
        "expected `name;name;... WEIGHT`, with a weight of zero or more, but it ends in `{ending}`"
    );
    ReadError::Line { line, reason }
}

struct Stack {
    first_name: u32,
    /// In the file's tree.
    innermost: u32,
    weight: Number,
}

/// The lines so far. Only the whole file shows what the first names and the weights are.
#[derive(Default)]
struct File {
    names: HashMap<String, u32>,
    /// With first names. A call's `location` is its name.
    tree: Interner<Call>,
    stacks: Vec<Stack>,
    frames: u64,
    /// Those with a weight, even of zero.
    lines_read: u64,
    declared: Option<Weight>,
    evidence: Evidence,
    skipped: OddLines,
    two_numbers: OddLines,
}

impl File {
    fn add_line(&mut self, line: u64, text: &str) -> Result<(), ReadError> {
        if let Some((value_type, scale)) = declaration::parse(text) {
            let new = Weight { value_type, scale };
            if let Some(old) = self.declared.replace(new.clone()).filter(|old| *old != new) {
                let reason = format!("{} follows {}", new.value_type, old.value_type);
                return Err(ReadError::Line { line, reason });
            }
        }
        if text.is_empty() || text == "#" || text.starts_with("# ") {
            return Ok(());
        }
        let last_word = |text| str::rsplit_once(text, [' ', '\t']);
        // A sample with no frames is a line with only its weight.
        let (stack, word) = last_word(text).unwrap_or(("", text));
        let stack = stack.trim_ascii_end();
        let Some(weight) = Number::parse(word) else {
            // To skip `-5` or `1,000` would lose a stack that is there.
            let is_numeric = |c| is_in_number(c) || ",'_\u{a0}\u{202f}".contains(c);
            let digits = word.strip_prefix('-').unwrap_or(word);
            if digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(is_numeric) {
                return Err(no_weight(line, ending(text)));
            }
            self.skipped.add(line, text);
            return Ok(());
        };
        self.lines_read += 1;
        if last_word(stack).is_some_and(|(_, it)| it != "." && it.chars().all(is_in_number)) {
            // Only a group of thousands starts with a zero.
            if word.len() == 3 && word.starts_with('0') && !word.contains('.') {
                return Err(no_weight(line, ending(text)));
            }
            self.two_numbers.add(line, text);
        }
        if matches!(weight, Number::Whole(0)) {
            return Ok(());
        }
        self.add_stack(if stack.is_empty() { "[unknown]" } else { stack }, weight)
    }

    fn add_stack(&mut self, stack: &str, weight: Number) -> Result<(), ReadError> {
        self.evidence.add(stack, weight.times(1).max(1));
        let (mut first_name, mut innermost) = (None, None);
        for name in stack.split(';') {
            let new = self.names.len() as u32;
            let name = *self.names.entry_ref(name).or_insert(new);
            first_name.get_or_insert(name);
            innermost = Some(self.tree.call(innermost, name));
            self.frames += 1;
        }
        if let (Some(first_name), Some(innermost)) = (first_name, innermost) {
            self.stacks.push(Stack { first_name, innermost, weight });
        }
        within_limit(self.frames, MAX_FRAMES, "frames")
    }

    /// A file of mostly other lines is no profile.
    fn check_skipped(&self, allowed_excess: u64) -> Result<(), ReadError> {
        if self.skipped.count > self.lines_read + allowed_excess {
            return Err(no_weight(self.skipped.first, &self.skipped.ending));
        }
        Ok(())
    }

    fn finish(
        mut self,
        given: Option<&Weight>,
        spares_recordings: bool,
    ) -> Result<Profile, ReadError> {
        let mut coverage = Coverage::new(Clock::Unknown, 0);
        coverage.remarks = self.remarks_on_odd_lines()?;
        let Weight { value_type, scale } =
            self.weight(given, spares_recordings, &mut coverage.remarks);
        let is_cpu = value_type == ValueType::cpu();
        let mut builder = Builder::with_values([value_type]);
        for (thread, call, weight) in self.move_stacks_to(&mut builder) {
            if let value @ 1.. = weight.times(scale) {
                builder.add_values(thread, call, &[value]);
            }
        }
        let mut profile = builder.finish(coverage);
        if is_cpu {
            complete_times(&mut profile, Some(scale).filter(|scale| *scale >= MIN_PERIOD));
        }
        Ok(profile)
    }

    fn remarks_on_odd_lines(&self) -> Result<Vec<String>, ReadError> {
        let Self { skipped, two_numbers, .. } = self;
        if two_numbers.count > 0 && two_numbers.count == self.lines_read {
            let reason = format!(
                "`{}` seems to have a second weight, as in a difference of profiles; give the two to `sigring diff`",
                two_numbers.ending
            );
            return Err(ReadError::Line { line: two_numbers.first, reason });
        }
        let kinds = [
            (skipped, "skipped", "with no weight"),
            (two_numbers, "took the last of two numbers for the weight of", "ending so"),
        ];
        let remark = |(lines, action, kind): (&OddLines, _, _)| {
            let OddLines { count, first, ending } = lines;
            let lines = counted(*count, "line");
            (*count > 0).then(|| format!("{action} {lines} {kind}, from line {first}: `{ending}`"))
        };
        Ok(kinds.into_iter().filter_map(remark).collect())
    }

    /// What the file declares, or else what the user says, or else what can be told.
    fn weight(
        &mut self,
        given: Option<&Weight>,
        spares_recordings: bool,
        remarks: &mut Vec<String>,
    ) -> Weight {
        let declared = self.declared.as_ref().filter(|it| it.value_type.unit != Unit::Unknown);
        if let Some(weight) = declared {
            return weight.clone();
        }
        let microseconds = Weight { value_type: ValueType::cpu(), scale: MICROSECOND };
        let has_fractions = self.stacks.iter().any(|it| matches!(it.weight, Number::Fraction(_)));
        let is_foreign = has_fractions || self.declared.is_some();
        let weights = if is_foreign { Weights::Unknown } else { self.evidence.weights() };
        match given {
            Some(_) if spares_recordings && weights == Weights::Microseconds => remarks.push(
                "it reads as a sigring recording in microseconds, so `--unit` is not applied to it. If it is \
                 not one, convert it first: `sigring report FILE --unit UNIT -o NEW.folded`".into(),
            ),
            Some(given) => return given.clone(),
            None => {}
        }
        match weights {
            _ if self.stacks.is_empty() => microseconds,
            Weights::Microseconds => microseconds,
            Weights::ProbablyMicroseconds => {
                remarks.push(
                    "it does not say its unit. The weights fit sigring's own microseconds and are \
                     taken so; if they are not, give `--unit`"
                        .into(),
                );
                microseconds
            }
            Weights::Unknown => {
                let shown = if has_fractions { "in millionths" } else { "as they are" };
                remarks.push(format!(
                    "it does not say its unit, so the weights are shown {shown}. Say what a weight \
                     of 1 is, as in `--unit 10ms` for samples at 100 Hz, `--unit 1ns` for perf's \
                     cpu-clock, or `--unit bytes`"
                ));
                let scale = if has_fractions { FRACTION_SCALE } else { 1 };
                Weight { value_type: ValueType::new("weight", Unit::Unknown), scale }
            }
        }
    }

    /// Gives an empty builder the tree of calls, and returns each stack's thread, call and weight.
    fn move_stacks_to(self, builder: &mut Builder) -> Vec<(u32, u32, Number)> {
        let has_threads = self.declared.is_some() || self.evidence.starts_with_thread();
        let mut names = vec![""; self.names.len()];
        self.names.iter().for_each(|(name, id)| names[*id as usize] = name);
        let mut locations = vec![None; names.len()];
        let mut location = |name: u32, builder: &mut Builder| {
            *locations[name as usize]
                .get_or_insert_with(|| builder.marker(&unescaped(names[name as usize])))
        };

        // The tree is most of a large profile, so it is renumbered in place. Threads leave it.
        const THREAD: u32 = u32::MAX;
        let mut calls = self.tree.into_values();
        let (mut new_ids, mut next_id) = (Vec::with_capacity(calls.len()), 0);
        calls.retain_mut(|call| {
            let is_frame = !has_threads || call.caller().is_some();
            if is_frame {
                let caller = call.caller().map(|id| new_ids[id as usize]);
                *call =
                    Call::new(caller.filter(|id| *id != THREAD), location(call.location, builder));
            }
            new_ids.push(if is_frame { next_id } else { THREAD });
            next_id += u32::from(is_frame);
            is_frame
        });
        builder.calls.values = calls;

        let unnamed = builder.thread("", 0, 0, "");
        let mut threads = vec![None; names.len()];
        let resolve = |&Stack { first_name, innermost, weight }: &Stack| {
            let call = new_ids[innermost as usize];
            if call == THREAD {
                let only = location(first_name, builder);
                return (unnamed, builder.stack([only]), weight);
            }
            let thread = threads[first_name as usize].get_or_insert_with(|| {
                let name = unescaped(names[first_name as usize]);
                if has_threads && name != "[unnamed]" {
                    builder.thread(&name, 0, 0, "")
                } else {
                    unnamed
                }
            });
            (*thread, call, weight)
        };
        self.stacks.iter().map(resolve).collect()
    }
}
