//! Folded stacks: `thread;root;...;leaf MICROSECONDS`.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use super::Profile;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Sorted, with each stack once.
pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let threads: Vec<_> = profile.threads.iter().map(|it| escaped(&it.name, true)).collect();
    let functions: Vec<_> = profile.functions.iter().map(|it| escaped(&it.name, false)).collect();
    let mut times = BTreeMap::<String, Duration>::new();
    for total in &profile.totals {
        let mut names: Vec<_> =
            profile.frames(total).map(|it| &*functions[it.function as usize]).collect();
        names.push(&threads[total.thread as usize]);
        names.reverse();
        *times.entry(names.join(";")).or_default() += total.time();
    }
    (times.into_iter())
        .try_for_each(|(stack, time)| writeln!(out, "{stack} {}", (time.as_nanos() + 500) / 1000))
}

/// A name that readers of the format, and XML, take as one name. A thread's only starts a line.
pub(super) fn escaped(name: &str, is_thread: bool) -> String {
    let mut line = String::with_capacity(name.len());
    let name = Some(name.trim_matches(' ')).filter(|name| !name.is_empty()).unwrap_or("[unnamed]");
    // A number at the end of a line would read as a second count, and "# " at its start as a comment.
    let before_number = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    for (index, c) in name.char_indices() {
        match c {
            ';' => line.push(':'),
            ' ' if !is_thread && index + 1 == before_number => line.push(NO_BREAK_SPACE),
            ' ' if index == 1 && &name[..index] == "#" => line.push(NO_BREAK_SPACE),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                line.extend(c.escape_default())
            }
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

/// With the spaces back that [`escaped`] had to hide. Its other changes cannot be told from names.
pub(super) fn unescaped(name: &str) -> Cow<'_, str> {
    match name.trim_matches(' ') {
        "" => "[unnamed]".into(),
        name if name.contains(NO_BREAK_SPACE) => name.replace(NO_BREAK_SPACE, " ").into(),
        name => name.into(),
    }
}

#[cfg(test)]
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
