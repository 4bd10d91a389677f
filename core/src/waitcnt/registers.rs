//! Registers, and how operands name them.

use core::{fmt, ops::Range};

use super::{
    DecodeError,
    banks::OperandBanks,
    expression,
    text::{after, after_first, before, split_while},
};

/// Registers that are written with a prefix and a number.
struct File {
    prefix: &'static str,
    first: u16,
    size: u16,
}

const VECTOR: File = File { prefix: "v", first: 0, size: 1024 };
const ACCUMULATOR: File = File { prefix: "a", first: 1024, size: 256 };
const SCALAR: File = File { prefix: "s", first: 1280, size: 128 };
const TRAP: File = File { prefix: "ttmp", first: 1408, size: 16 };

/// The most that one operand holds.
const LONGEST_RUN: u16 = 32;
/// How many vector registers an instruction can name.
const BANK_SIZE: u16 = 256;

/// A run of 32-bit registers, such as `v7`, `s[4:7]` or `vcc`. Half a register counts as the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Registers {
    start: u16,
    end: u16,
}

const NAMED: [(&str, Registers); 11] = [
    ("vcc", Registers::VCC),
    ("vcc_lo", Registers::VCC_LO),
    ("vcc_hi", Registers::run(1425, 1)),
    ("exec", Registers::EXEC),
    ("exec_lo", Registers::run(1426, 1)),
    ("exec_hi", Registers::run(1427, 1)),
    ("flat_scratch", Registers::run(1428, 2)),
    ("flat_scratch_lo", Registers::run(1428, 1)),
    ("flat_scratch_hi", Registers::run(1429, 1)),
    ("m0", Registers::M0),
    ("scc", Registers::SCC),
];

impl Registers {
    /// Every number in [`units`](Self::units) is below this. It may grow with a new target.
    pub const UNITS: usize = 1432;

    /// `exec`, which every vector instruction reads without naming it.
    pub const EXEC: Self = Self::run(1426, 2);

    pub(super) const VCC: Self = Self::run(1424, 2);
    pub(super) const VCC_LO: Self = Self::run(1424, 1);
    pub(super) const M0: Self = Self::run(1430, 1);
    pub(super) const SCC: Self = Self::run(1431, 1);

    const fn run(start: u16, count: u16) -> Self {
        Self { start, end: start + count }
    }

    /// Numbers for these registers that no others have, whatever their kind.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn units(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The registers that both runs hold.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = NAMED.iter().find(|(_, named)| named == self) {
            return f.write_str(name);
        }
        let files = [TRAP, SCALAR, ACCUMULATOR];
        let File { prefix, first, .. } =
            files.into_iter().find(|file| file.first <= self.start).unwrap_or(VECTOR);
        match (self.start - first, self.end - first - 1) {
            (low, high) if low == high => write!(f, "{prefix}{low}"),
            (low, high) => write!(f, "{prefix}[{low}:{high}]"),
        }
    }
}

/// The registers that a list of operands names, in order. An error is the last item.
#[derive(Clone, Debug)]
pub(super) struct Named<'a> {
    rest: &'a str,
    /// Whether `a16` is a modifier unless a comma comes before it.
    is_image: bool,
    follows_comma: bool,
    /// Without these, LLVM's comments name the banks.
    banks: Option<OperandBanks>,
    /// Which operand `rest` starts in, if there are `banks`.
    index: u8,
}

impl<'a> Named<'a> {
    pub fn new(operands: &'a str, is_image: bool) -> Self {
        Self { rest: operands, is_image, follows_comma: true, banks: None, index: 0 }
    }

    pub fn in_banks(self, banks: Option<OperandBanks>) -> Self {
        Self { banks, ..self }
    }

    /// Counts the operands that end in `gap`. Returns whether it opens a comment, which is skipped.
    fn pass(&mut self, gap: &str) -> bool {
        let mut rest = gap.as_bytes();
        while let [first, tail @ ..] = rest {
            match (first, tail) {
                (b',', _) => self.index = self.index.saturating_add(1),
                (b':', [b':', ..]) => self.index = 0,
                _ => {}
            }
            rest = tail;
        }
        let is_comment = gap.as_bytes().ends_with(b"/*");
        if is_comment {
            self.rest = after_first(self.rest, "*/").unwrap_or_default();
        }
        is_comment
    }

    /// Reads a word, and the brackets after it if it names a register file.
    fn word(&mut self) -> Result<Option<Registers>, DecodeError<'a>> {
        let start = self.rest;
        let (word, rest) = split_while(start, is_in_symbol);
        self.rest = rest;
        let (prefix, number) = split_while(word, |c| c.is_ascii_lowercase());
        let file = match prefix.as_bytes() {
            b"v" => VECTOR,
            b"s" => SCALAR,
            b"a" if self.is_image && !self.follows_comma => return Ok(None),
            b"a" | b"acc" => ACCUMULATOR,
            b"ttmp" => TRAP,
            _ => return Ok(by_name(word)),
        };
        let bounds = if let Some(index) = index(number) {
            Some((index, index))
        } else if let ("", Some(inside)) = (number, after(rest.trim_ascii_start(), "[")) {
            let (inside, closing) = split_while(inside, |c| c != b']');
            let rest = after(closing, "]");
            self.rest = rest.unwrap_or_default();
            rest.and_then(|_| bounds(inside))
        } else {
            return Ok(None);
        };
        let run = bounds.and_then(|(low, high)| {
            let (low, high) = (u16::try_from(low).ok()?, u16::try_from(high).ok()?);
            let banks = self.banks.filter(|_| file.first == VECTOR.first && low < BANK_SIZE);
            let offset = banks.map_or(0, |banks| banks.offset(self.index));
            let (low, high) = (low + offset, high.saturating_add(offset));
            let fits = low <= high && high < file.size && high - low < LONGEST_RUN;
            fits.then(|| Registers::run(file.first + low, high - low + 1))
        });
        run.map(Some).ok_or(DecodeError::Register(before(start, self.rest)))
    }
}

impl<'a> Iterator for Named<'a> {
    type Item = Result<Registers, DecodeError<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let gap;
            (gap, self.rest) = split_while(self.rest, |c| !is_in_symbol(c));
            if self.rest.is_empty() {
                return None;
            }
            self.follows_comma |= gap.bytes().any(|c| c == b',');
            if self.banks.is_some() && self.pass(gap) {
                continue;
            }
            let found = self.word();
            self.follows_comma = false;
            match found {
                Ok(Some(_)) if self.banks.is_none() && names_a_bank(self.rest) => {}
                Ok(Some(registers)) => return Some(Ok(registers)),
                Ok(None) => {}
                Err(error) => {
                    self.rest = "";
                    return Some(Err(error));
                }
            }
        }
    }
}

/// LLVM writes `v1 /*v257*/` where `s_set_vgpr_msb` has picked a higher bank.
fn names_a_bank(rest: &str) -> bool {
    let named = after(rest.trim_ascii_start(), "/*").map(|rest| Named::new(rest, false).word());
    matches!(named, Some(Ok(Some(Registers { start: BANK_SIZE..1024, .. }))))
}

fn is_in_symbol(c: u8) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, b'_' | b'.' | b'$' | b'@')
}

fn by_name(word: &str) -> Option<Registers> {
    match word.as_bytes() {
        b"vccz" | b"src_vccz" => Some(Registers::VCC_LO),
        b"src_scc" => Some(Registers::SCC),
        [b'e' | b'f' | b'm' | b's' | b'v', ..] => {
            NAMED.iter().find(|(name, _)| *name == word).map(|(_, registers)| *registers)
        }
        _ => None,
    }
}

/// The 7 of `v7` or `v7.h`.
fn index(text: &str) -> Option<i64> {
    let (digits, half) = split_while(text, |c| c.is_ascii_digit());
    let is_index = !digits.is_empty() && matches!(half.as_bytes(), b"" | b".l" | b".h");
    let add = |value: i64, digit: u8| value.saturating_mul(10).saturating_add((digit & 15).into());
    is_index.then(|| digits.bytes().fold(0, add))
}

/// The ends of `4:7`, or of `4`.
fn bounds(text: &str) -> Option<(i64, i64)> {
    match expression::leading(text).ok()? {
        (only, "") => Some((only, only)),
        (low, rest) => Some((low, expression::evaluate(after(rest, ":")?).ok()?)),
    }
}
