//! Folded stacks: `thread;root;...;leaf WEIGHT`.

#[cfg(any(feature = "read-folded", feature = "write-folded"))]
pub mod declaration;
#[cfg(any(feature = "read-folded", feature = "write-folded"))]
pub mod origin;
#[cfg(feature = "write-folded")]
mod write;

#[cfg(feature = "write-folded")]
pub use write::write;

const NO_BREAK_SPACE: char = '\u{a0}';

/// A name that readers of the format, and XML, take as one name. A thread's only starts a line.
#[cfg(any(feature = "diff", feature = "flame-graph", feature = "write-folded"))]
pub fn escaped(name: &str, is_thread: bool) -> String {
    let mut line = String::with_capacity(name.len());
    let name = Some(name.trim_matches(' ')).filter(|name| !name.is_empty()).unwrap_or("[unnamed]");
    // A number at the end of a line would read as a second count, and "# " at its start as a comment.
    let before_number = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    for (index, c) in name.char_indices() {
        match c {
            ';' => line.push(':'),
            ' ' if !is_thread && index + 1 == before_number => line.push(NO_BREAK_SPACE),
            ' ' if index == 1 && &name[..index] == "#" => line.push(NO_BREAK_SPACE),
            _ if is_unprintable(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

/// Whether it would end or reorder a line, or has no place in XML.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// With the spaces back that `escaped` had to hide. Its other changes cannot be told from names.
#[cfg(any(feature = "diff", feature = "read-folded"))]
pub fn unescaped(name: &str) -> std::borrow::Cow<'_, str> {
    match name.trim_matches(' ') {
        "" => "[unnamed]".into(),
        name if name.contains(NO_BREAK_SPACE) => name.replace(NO_BREAK_SPACE, " ").into(),
        name => name.into(),
    }
}

#[cfg(all(test, feature = "write-folded"))]
mod tests {
    #[test]
    fn names_cannot_change_the_shape_of_a_line() {
        let folded = |start: &str, name| start.to_owned() + &super::escaped(name, start.is_empty());
        assert_eq!(folded("t;", "[u8; 4]\n\u{ffff}"), r"t;[u8: 4]\n\u{ffff}");
        assert_eq!(folded("t;", "stage 1.5"), "t;stage\u{a0}1.5");
        assert_eq!(folded("", "worker 1"), "worker 1");
        assert_eq!(folded("", "# not a comment"), "#\u{a0}not a comment");
        assert_eq!(folded("", " "), "[unnamed]");
    }
}
