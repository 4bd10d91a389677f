//! Users' text on a terminal: no control characters, and no wider than its column.

pub use sigring::profile::counted;
use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use sigring::profile::OutputError;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Prints one line on standard error.
pub fn diagnose(message: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "sigring: {}", plain(&message.to_string()));
}

/// Says that a file was written, or why not, and returns whether it was.
pub fn tell_saved(path: &Path, outcome: Result<(), OutputError>) -> bool {
    let outcome =
        outcome.map_err(|error| diagnose(format_args!("{:#}", anyhow::Error::from(error))));
    outcome.map(|()| diagnose(format_args!("wrote {}", path.display()))).is_ok()
}

/// `text` with escapes in place of what would move the cursor or reorder the line.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

/// [`plain`] text in at most `columns` cells. It loses its middle, because long symbols and paths
/// differ at both ends.
pub fn fit(text: &str, columns: usize) -> String {
    let text = plain(text);
    if text.width() <= columns {
        return text;
    }
    let room = columns.saturating_sub(1);
    let head = bytes_within(text.chars(), room - room / 3);
    let tail = bytes_within(text.chars().rev(), room / 3);
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

fn bytes_within(chars: impl Iterator<Item = char>, columns: usize) -> usize {
    let mut used = 0;
    chars
        .take_while(|c| {
            used += c.width().unwrap_or(0);
            used <= columns
        })
        .map(char::len_utf8)
        .sum()
}

/// The width to lay tables out for.
pub fn width() -> usize {
    terminal_size::terminal_size().map_or(120, |(width, _)| usize::from(width.0).max(60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(plain("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn long_text_keeps_both_ends() {
        assert_eq!(fit("abcdefghijklmnop", 10), "abcdef…nop");
        assert_eq!(fit("漢字漢字漢字漢字", 7), "漢字…字");
        assert_eq!(fit("short", 5), "short");
    }
}
