//! Folded stacks: `thread;root;...;leaf MICROSECONDS`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use super::Profile;

pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    lines(profile).try_for_each(|line| writeln!(out, "{line}"))
}

/// Sorted, with each stack once.
pub(super) fn lines(profile: &Profile) -> impl Iterator<Item = String> {
    let mut times = BTreeMap::<String, Duration>::new();
    for stack in profile.stacks() {
        let mut key = String::new();
        push_name(&mut key, stack.thread);
        for frame in stack.frames {
            key.push(';');
            push_name(&mut key, frame);
        }
        *times.entry(key).or_default() += stack.time;
    }
    times.into_iter().map(|(stack, time)| format!("{stack} {}", (time.as_nanos() + 500) / 1000))
}

/// Appends a name so that readers of the format, and XML, take it as one name.
fn push_name(line: &mut String, name: &str) {
    const NO_BREAK_SPACE: char = '\u{a0}';
    let name = Some(name.trim_matches(' ')).filter(|name| !name.is_empty()).unwrap_or("[unnamed]");
    // A number at the end of a line would read as a second count, and "# " at its start as a comment.
    let before_number = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    let starts_line = line.is_empty();
    for (index, c) in name.char_indices() {
        match c {
            ';' => line.push(':'),
            ' ' if !starts_line && index + 1 == before_number => line.push(NO_BREAK_SPACE),
            ' ' if starts_line && &name[..index] == "#" => line.push(NO_BREAK_SPACE),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                line.extend(c.escape_default())
            }
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_cannot_change_the_shape_of_a_line() {
        let folded = |start: &str, name| {
            let mut line = start.to_owned();
            super::push_name(&mut line, name);
            line
        };
        assert_eq!(folded("t;", "[u8; 4]\n\u{ffff}"), r"t;[u8: 4]\n\u{ffff}");
        assert_eq!(folded("t;", "stage 1.5"), "t;stage\u{a0}1.5");
        assert_eq!(folded("", "worker 1"), "worker 1");
        assert_eq!(folded("", "# not a comment"), "#\u{a0}not a comment");
        assert_eq!(folded("", " "), "[unnamed]");
    }
}
