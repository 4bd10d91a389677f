//! Scanning that cannot panic. The pattern searches of `str` keep bounds checks in the binary.

/// Splits `text` before the first byte that `keep` refuses.
pub(super) fn split_while(text: &str, keep: impl Fn(u8) -> bool) -> (&str, &str) {
    let end = text.bytes().position(|c| !keep(c)).unwrap_or(text.len());
    text.split_at_checked(end).unwrap_or(("", text))
}

/// The name or number that `text` starts with, and the rest without leading space.
pub(super) fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = split_while(text, |c| c.is_ascii_alphanumeric() || c == b'_');
    (word, rest.trim_ascii_start())
}

/// What follows `token` and any space, if `text` starts with `token`.
pub(super) fn after<'a>(text: &'a str, token: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(token.len())?;
    (head == token).then(|| rest.trim_ascii_start())
}

/// What follows the first `token` in `text`, without leading space.
pub(super) fn after_first<'a>(text: &'a str, token: &str) -> Option<&'a str> {
    (0..text.len()).find_map(|start| after(text.get(start..)?, token))
}

/// The part of `text` that was read to leave `rest`.
pub(super) fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    text.get(..text.len().saturating_sub(rest.len())).unwrap_or(text).trim_ascii_end()
}

/// `line` without its comment and the space around it.
pub(super) fn code(line: &str) -> &str {
    let mut rest = line.as_bytes();
    while let [first, tail @ ..] = rest
        && *first != b';'
        && !rest.starts_with(b"//")
    {
        rest = tail;
    }
    line.get(..line.len() - rest.len()).unwrap_or(line).trim_ascii()
}

/// What follows the first whole word `name`, in any letter case.
pub(super) fn after_word<'a>(mut text: &'a str, name: &str) -> Option<&'a str> {
    loop {
        let (_, start) = split_while(text, |c| !c.is_ascii_alphanumeric() && c != b'_');
        let (word, rest) = split_word(start);
        if word.is_empty() {
            return None;
        } else if word.eq_ignore_ascii_case(name) {
            return Some(rest);
        }
        text = rest;
    }
}

/// The start of a word, in lower case. It is longer than any name that it is compared with.
pub(super) struct Lowercase {
    bytes: [u8; 48],
    len: usize,
}

impl Lowercase {
    pub(super) fn new(word: &str) -> Self {
        let mut bytes = [0; 48];
        for (lower, c) in bytes.iter_mut().zip(word.bytes()) {
            *lower = c.to_ascii_lowercase();
        }
        Self { bytes, len: word.len() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&self.bytes)
    }
}
