//! The assembler's integer expressions.

use super::text::{after, split_word};

const MAX_NESTING: u8 = 16;

/// Why an expression has no value.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Malformed,
    OutOfRange,
    Unevaluated,
}

/// A value and the text after it.
type Parsed<'a> = Result<(i64, &'a str), Fault>;

/// The value of `text`, all of which must be one expression.
pub(super) fn evaluate(text: &str) -> Result<i64, Fault> {
    match leading(text)? {
        (value, "") => Ok(value),
        _ => Err(Fault::Malformed),
    }
}

/// Reads an expression from the start of `text`.
pub(super) fn leading(text: &str) -> Parsed<'_> {
    binary(text, 0, 0)
}

/// Reads a number or an expression in parentheses from the start of `text`.
pub(super) fn term(text: &str) -> Parsed<'_> {
    unary(text, 0)
}

fn binary(text: &str, min_precedence: u8, nesting: u8) -> Parsed<'_> {
    let (mut left, mut rest) = unary(text, nesting)?;
    loop {
        // As in GNU as and LLVM, and unlike C, the bitwise operators bind tighter than `+`.
        let (operator, width, precedence) = match *rest.as_bytes() {
            [b'&', b'&', ..] | [b'|', b'|', ..] => return Err(Fault::Unevaluated),
            [c @ (b'+' | b'-'), ..] => (c, 1, 0),
            [c @ (b'&' | b'|' | b'^'), ..] => (c, 1, 1),
            [c @ (b'*' | b'/' | b'%'), ..] => (c, 1, 2),
            [c @ b'<', b'<', ..] | [c @ b'>', b'>', ..] => (c, 2, 2),
            [b'<' | b'>' | b'=' | b'!', ..] => return Err(Fault::Unevaluated),
            _ => return Ok((left, rest)),
        };
        if precedence < min_precedence {
            return Ok((left, rest));
        }
        let operand = rest.get(width..).unwrap_or_default().trim_ascii_start();
        let right;
        (right, rest) = binary(operand, precedence + 1, nesting)?;
        left = apply(operator, left, right)?;
    }
}

fn apply(operator: u8, left: i64, right: i64) -> Result<i64, Fault> {
    let shift = u32::try_from(right).ok().filter(|shift| *shift < 63);
    let value = match operator {
        b'/' | b'%' if right == 0 => return Err(Fault::Unevaluated),
        b'+' => left.checked_add(right),
        b'-' => left.checked_sub(right),
        b'*' => left.checked_mul(right),
        b'/' => left.checked_div(right),
        b'%' => left.checked_rem(right),
        b'&' => Some(left & right),
        b'|' => Some(left | right),
        b'^' => Some(left ^ right),
        b'<' => shift.and_then(|shift| left.checked_mul(1 << shift)),
        _ => shift.map(|shift| (left.cast_unsigned() >> shift).cast_signed()),
    };
    value.ok_or(Fault::OutOfRange)
}

fn unary(text: &str, nesting: u8) -> Parsed<'_> {
    if nesting > MAX_NESTING {
        return Err(Fault::Unevaluated);
    }
    let inner = text.get(1..).unwrap_or_default().trim_ascii_start();
    let prefixed = |operator: fn(i64) -> i64| {
        unary(inner, nesting + 1).map(|(value, rest)| (operator(value), rest))
    };
    match text.as_bytes().first() {
        Some(b'(') => {
            let (value, rest) = binary(inner, 0, nesting + 1)?;
            Ok((value, after(rest, ")").ok_or(Fault::Malformed)?))
        }
        Some(b'+') => prefixed(|value| value),
        Some(b'-') => prefixed(i64::wrapping_neg),
        Some(b'~') => prefixed(|value| !value),
        Some(b'!') => prefixed(|value| i64::from(value == 0)),
        Some(b'0'..=b'9') => number(text),
        Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.' | b'$' | b'\\') => Err(Fault::Unevaluated),
        _ => Err(Fault::Malformed),
    }
}

fn number(text: &str) -> Parsed<'_> {
    let (word, rest) = split_word(text);
    let (radix, digits) = match word.as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] if !digits.is_empty() => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] if !digits.is_empty() => (2, digits),
        [b'0', digits @ ..] => (8, digits),
        digits => (10, digits),
    };
    let mut value = 0_i64;
    for &c in digits {
        let digit = char::from(c).to_digit(16).map(i64::from).filter(|digit| *digit < radix);
        let digit = digit.ok_or(Fault::Malformed)?;
        let next = value.checked_mul(radix).and_then(|value| value.checked_add(digit));
        value = next.ok_or(Fault::OutOfRange)?;
    }
    Ok((value, rest))
}
