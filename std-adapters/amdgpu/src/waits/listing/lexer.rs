//! The pieces of one line of assembly.

use std::borrow::Cow;

use crate::waits::Error;

/// `text` with each `/* */` comment replaced by spaces, and every line where it was. A comment that
/// names a register stays.
pub(in crate::waits) fn without_block_comments(text: &str) -> Result<Cow<'_, str>, Error> {
    if !text.contains("/*") {
        return Ok(Cow::Borrowed(text));
    }
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['/', ';', '#', '"']) {
        let (plain, special) = rest.split_at(start);
        clean.push_str(plain);
        let line_end = || special.find('\n').unwrap_or(special.len());
        let kept = match special.as_bytes() {
            [b'/', b'*', ..] if names_a_bank(special) => 2,
            [b'/', b'*', ..] => {
                let Some((comment, after)) = special[2..].split_once("*/") else {
                    let line = clean.matches('\n').count() as u32 + 1;
                    return Err(Error::Line { line, reason: "a `/*` comment never ends".into() });
                };
                clean.push(' ');
                clean.extend(comment.matches('\n'));
                rest = after;
                continue;
            }
            [b';' | b'#', ..] | [b'/', b'/', ..] => line_end(),
            [b'"', ..] => quoted(special).map_or_else(line_end, |(inside, _)| inside.len() + 2),
            _ => 1,
        };
        clean.push_str(&special[..kept]);
        rest = &special[kept..];
    }
    clean.push_str(rest);
    Ok(Cow::Owned(clean))
}

/// Whether `text` starts with the `/*v257*/` that LLVM puts after a register of a higher bank.
fn names_a_bank(text: &str) -> bool {
    let Some(rest) = text.strip_prefix("/*v") else { return false };
    let rest = rest.strip_prefix('[').unwrap_or(rest);
    let (first, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let rest = rest.trim_start_matches(|c| matches!(c, '0'..='9' | ':' | ']' | '.' | 'l' | 'h'));
    first.parse::<u16>().is_ok_and(|first| first >= 256) && rest.starts_with("*/")
}

/// The inside of the string that `text` starts with, still escaped, and what follows it.
pub(in crate::waits) fn quoted(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('"')?;
    let mut escaped = false;
    let end = inside.find(|c| {
        let ends = c == '\n' || (c == '"' && !escaped);
        escaped = c == '\\' && !escaped;
        ends
    })?;
    Some((&inside[..end], inside[end..].strip_prefix('"')?.trim_start()))
}

/// Undoes the escapes that compilers write in file names: `\\`, `\"` and three octal digits.
pub(in crate::waits) fn unescape(text: &str) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [b'\\', byte @ (b'\\' | b'"'), rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
    }
}

/// The symbol or number that `text` starts with, and what follows it.
pub(in crate::waits) fn name(text: &str) -> (&str, &str) {
    quoted(text).unwrap_or_else(|| {
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '$');
        let (name, rest) = text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()));
        (name, rest.trim_start())
    })
}

/// The code of a line and its comment.
pub(in crate::waits) fn split_comment(line: &str) -> (&str, &str) {
    let bytes = line.as_bytes();
    // llvm-objdump leaves no space in `v1 /*v257*/// 0010: ...`.
    let starts = |&at: &usize| {
        bytes[at] == b';' || (bytes[at..].starts_with(b"//") && !bytes[..at].ends_with(b"*"))
    };
    let (code, comment) = line.split_at((0..bytes.len()).find(starts).unwrap_or(bytes.len()));
    (code.trim_end(), comment)
}

/// The name in llvm-objdump's `0000000000001900 <name>:`. Up to LLVM 10 it has no brackets.
pub(in crate::waits) fn disassembled_symbol(line: &str) -> Option<&str> {
    let line = line.strip_suffix(':')?;
    let (address, name) = match line.strip_suffix('>') {
        Some(line) => line.split_once('<')?,
        None => line.split_once(' ').filter(|(address, _)| address.len() == 16)?,
    };
    address.trim_end().bytes().all(|c| c.is_ascii_hexdigit()).then_some(name)
}

/// Where an instruction starts and ends, and its first word, from llvm-objdump's
/// `// 000000001904: BF8C0070`.
pub(in crate::waits) fn encoding(comment: &str) -> Option<((u64, u64), u32)> {
    let (address, encoding) = comment.strip_prefix("//")?.split_once(':')?;
    let start = u64::from_str_radix(address.trim(), 16).ok()?;
    let mut words = words(encoding);
    let first = words.next()?;
    Some(((start, start.checked_add(4 + 4 * words.count() as u64)?), first))
}

/// The words that an encoding such as `DC508000 02000000` starts with.
pub(in crate::waits) fn words(encoding: &str) -> impl Iterator<Item = u32> {
    let word = |word: &str| u32::from_str_radix(word, 16).ok().filter(|_| word.len() == 8);
    encoding.split_ascii_whitespace().map_while(word)
}

pub(in crate::waits) fn last_operand(operands: &str) -> &str {
    operands.rsplit(',').next().unwrap_or(operands).trim()
}

/// A decimal or hexadecimal number, which llvm-objdump may wrap in `lit()` or `lit64()`.
pub(in crate::waits) fn number(text: &str) -> Option<i64> {
    let wrapped = text.strip_prefix("lit(").or(text.strip_prefix("lit64("));
    let text = wrapped.and_then(|inside| inside.strip_suffix(')')).unwrap_or(text);
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(u64::cast_signed),
        None => text.parse().ok(),
    }
}

pub(in crate::waits) fn starts_with_ignoring_case(text: &str, prefix: &str) -> bool {
    let start = text.as_bytes().get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}
