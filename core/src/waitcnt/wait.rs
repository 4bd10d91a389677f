//! The operands of the wait instructions.

use super::{
    Counter, DecodeError, Instruction,
    expression::{self, Fault},
    rules::{Field, Rules, SingleWait, all_ones},
    text::{after, after_word, before, split_while, split_word},
};

type Decoded<'a> = Result<Instruction, DecodeError<'a>>;

/// The parts of an instruction.
pub(super) struct Line<'a, 'm> {
    pub whole: &'a str,
    pub lowercase_mnemonic: &'m [u8],
    pub operands: &'a str,
}

impl Fault {
    fn of(self, text: &str) -> DecodeError<'_> {
        match self {
            Self::Malformed => DecodeError::Malformed(text),
            Self::OutOfRange => DecodeError::OutOfRange(text),
            Self::Unevaluated => DecodeError::Unevaluated(text),
        }
    }
}

/// Decodes an instruction that starts with `s_wait`.
pub(super) fn decode<'a>(line: &Line<'a, '_>, rules: &Rules) -> Decoded<'a> {
    let absent = DecodeError::NotOnTarget(before(line.whole, line.operands));
    let split = rules.single_wait == SingleWait::Count;
    let decoded = match line.lowercase_mnemonic {
        b"s_waitcnt_depctr" | b"s_wait_alu" | b"s_wait_event" => Ok(Instruction::OTHER),
        b"s_wait_idle" if rules.has_wait_idle => Ok(Instruction::IDLE),
        b"s_waitcnt" if !rules.waitcnt_fields.is_empty() => {
            let wait = waitcnt(line, rules.waitcnt_fields)?;
            Ok(if rules.waitcnt_is_idle { Instruction::IDLE } else { wait })
        }
        b"s_wait_loadcnt_dscnt" if split => with_dscnt(Counter::Load, line.operands),
        b"s_wait_storecnt_dscnt" if split => with_dscnt(Counter::Store, line.operands),
        _ if rules.single_wait == SingleWait::Absent => return Err(absent),
        mnemonic => {
            let prefix: &[u8] = if split { b"s_wait_" } else { b"s_waitcnt_" };
            let name = mnemonic.strip_prefix(prefix);
            let named = rules.counters.iter().find(|(c, _)| Some(c.name().as_bytes()) == name);
            let &(counter, width) = named.ok_or(absent)?;
            single(counter, all_ones(width), line.operands, rules.single_wait)
        }
    };
    decoded.map_err(|fault| fault.of(line.whole))
}

/// Decodes the wait that is built into `v_interp_*`.
pub(super) fn decode_interp(operands: &str) -> Decoded<'_> {
    let Some(field) = after_word(operands, "wait_exp") else {
        return Ok(Instruction::wait([Some((Counter::Exp, 0))]));
    };
    let count = after(field, ":").ok_or(Fault::Malformed).and_then(|value| {
        let (value, _modifiers) = expression::leading(value)?;
        limit(Counter::Exp, value, 7)
    });
    match count.map_err(|fault| fault.of(operands))? {
        None => Ok(Instruction::OTHER),
        limit => Ok(Instruction::wait([limit])),
    }
}

/// What a wait for `value` asks of a counter. The largest value asks nothing.
fn limit(counter: Counter, value: i64, max: u8) -> Result<Option<(Counter, u8)>, Fault> {
    let count = u8::try_from(value).ok().filter(|count| *count <= max).ok_or(Fault::OutOfRange)?;
    Ok((count < max).then_some((counter, count)))
}

fn unpack(fields: &[Field], immediate: u16) -> Instruction {
    Instruction::wait(fields.iter().map(|field| {
        let count = field.extract(immediate);
        (count < field.max()).then_some((field.counter, count))
    }))
}

fn waitcnt<'a>(line: &Line<'a, '_>, fields: &[Field]) -> Decoded<'a> {
    match line.operands.as_bytes().first() {
        // Up to LLVM 13, a wait for nothing is printed with no operand.
        None => return Ok(Instruction::wait([])),
        Some(first) if first.is_ascii_alphabetic() => return named_counts(line.operands, fields),
        Some(_) => {}
    }
    let immediate = expression::evaluate(line.operands).and_then(|value| {
        let signed = i16::try_from(value).map(i16::cast_unsigned);
        u16::try_from(value).or(signed).map_err(|_| Fault::OutOfRange)
    });
    Ok(unpack(fields, immediate.map_err(|fault| fault.of(line.whole))?))
}

/// Reads `vmcnt(1) & lgkmcnt_sat(20)` and the like.
fn named_counts<'a>(operands: &'a str, fields: &[Field]) -> Decoded<'a> {
    let mut limits = [None; 3];
    let mut item = operands;
    loop {
        let (name, count) = split_word(item);
        let saturating = name.as_bytes().strip_suffix(b"_sat");
        let plain = saturating.unwrap_or(name.as_bytes());
        let mut slots = fields.iter().zip(&mut limits);
        let Some((field, slot)) = slots.find(|(f, _)| f.counter.name().as_bytes() == plain) else {
            return Err(match count.as_bytes().first() {
                Some(b'(') if !name.is_empty() => DecodeError::NotOnTarget(name),
                _ if item.len() == operands.len() => DecodeError::Unevaluated(operands),
                _ => DecodeError::Malformed(operands),
            });
        };
        let (value, rest) = expression::term(count).map_err(|fault| fault.of(item))?;
        let value = if saturating.is_some() { value.min(field.max().into()) } else { value };
        *slot = limit(field.counter, value, field.max()).map_err(|f| f.of(before(item, rest)))?;
        if rest.is_empty() {
            return Ok(Instruction::wait(limits));
        }
        item = after(rest, "&").or(after(rest, ",")).unwrap_or(rest);
    }
}

fn with_dscnt(counter: Counter, operand: &str) -> Result<Instruction, Fault> {
    let value = expression::evaluate(operand)?;
    if value & !0x3f3f != 0 {
        return Err(Fault::OutOfRange);
    }
    Ok(unpack(&[Field::new(counter, 8, 6), Field::new(Counter::Ds, 0, 6)], value as u16))
}

fn single(
    counter: Counter,
    max: u8,
    operands: &str,
    form: SingleWait,
) -> Result<Instruction, Fault> {
    let (first, rest) = split_while(operands, |c| c != b',');
    let (register, count) = match after(rest, ",") {
        Some(count) if form != SingleWait::Count => (first.trim_ascii_end(), count),
        _ => ("null", operands),
    };
    let limit = limit(counter, expression::evaluate(count)?, max)?;
    let is_named = register.as_bytes().first().is_some_and(u8::is_ascii_alphabetic);
    if register.eq_ignore_ascii_case("null") {
        Ok(Instruction::wait([limit]))
    } else if is_named && form == SingleWait::RegisterPlusCount {
        Ok(Instruction::UNKNOWN_COUNT)
    } else {
        Err(Fault::Malformed)
    }
}
