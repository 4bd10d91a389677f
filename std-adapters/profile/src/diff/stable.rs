//! Names that are the same in two builds and two runs.

use std::ops::RangeInclusive;

use crate::folded;

/// Without Rust's hashes, load addresses and process ids, and spelled as in any format.
pub fn stable_name(name: &str) -> String {
    let demangled = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    let name = demangled.as_deref().unwrap_or(name);
    let module = name.rsplit_once("+0x").map(|(module, _)| module);
    if module.is_some_and(|it| it == "[jit]" || it.starts_with("perf-") && it.ends_with(".map")) {
        return "[jit]".into();
    }
    if name.strip_prefix("0x").is_some_and(|digits| hex_len(digits) == digits.len()) {
        return "[unknown]".into();
    }
    let (mut stable, mut rest) = (String::new(), name);
    while let Some(c) = rest.chars().next() {
        if let Some(after) = after_volatile(rest, &stable) {
            rest = after;
        } else {
            stable.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    folded::unescaped(&folded::escaped(&stable, false)).into()
}

/// A hash or an address within a name: hexadecimal digits between two texts.
struct Volatile {
    start: &'static str,
    digits: RangeInclusive<usize>,
    end: &'static str,
}

const VOLATILE: [Volatile; 7] = [
    Volatile { start: "::h", digits: 16..=16, end: "" },
    // Cargo's file names.
    Volatile { start: "-", digits: 16..=16, end: "" },
    // A crate in a v0 symbol.
    Volatile { start: "[", digits: 12..=16, end: "]" },
    Volatile { start: " (.llvm.", digits: 1..=20, end: ")" },
    Volatile { start: " [clone .llvm.", digits: 1..=20, end: "]" },
    Volatile { start: ".llvm.", digits: 1..=20, end: "" },
    // An offset follows a `+`. Any other number this long is an address.
    Volatile { start: "0x", digits: 9..=16, end: "" },
];

/// What follows the hash or address at the start of `text`.
fn after_volatile<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    VOLATILE.iter().find_map(|Volatile { start, digits, end }| {
        let rest =
            text.strip_prefix(start).filter(|_| !before.is_empty() && !before.ends_with('+'))?;
        let len = hex_len(rest);
        rest[len..].strip_prefix(end).filter(|_| digits.contains(&len))
    })
}

fn hex_len(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_hexdigit).count()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_differs_between_builds_and_runs_goes() {
        let cases = [
            ("app::parse::h0123456789abcdef", "app::parse"),
            ("app::parse::h0123456789abcdef.llvm.1234567", "app::parse"),
            ("_ZN3app5parse17h0123456789abcdefE", "app::parse"),
            ("<app[3c1c0123456789ab]::T>::f (.llvm.99)", "<app::T>::f"),
            ("librustc_driver-0123456789abcdef.so+0x123456789", "librustc_driver.so+0x123456789"),
            ("A$$Lambda/0x00007f1234567890.run", "A$$Lambda/.run"),
            ("0x7f0012345678", "[unknown]"),
            ("[jit]+0x40", "[jit]"),
            ("perf-812.map+0x40", "[jit]"),
            ("f<[u8; 16]> 2", "f<[u8: 16]> 2"),
            ("f<[u8: 16]>\u{a0}2", "f<[u8: 16]> 2"),
            ("app::head[abc]", "app::head[abc]"),
        ];
        for (name, stable) in cases {
            assert_eq!(super::stable_name(name), stable);
        }
    }
}
