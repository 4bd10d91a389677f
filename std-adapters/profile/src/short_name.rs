//! The parts of a function's name that say most: its own name, and that of its type or module.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShortName {
    /// With its separator, or empty.
    pub owner: String,
    pub own: String,
    /// The outermost namespace, or empty.
    pub namespace: String,
}

/// Characters. No box is wider.
const MAX_LEN: usize = 80;
/// How often to look into `<Type as Trait>` for the type.
const MAX_NESTING: usize = 4;

impl ShortName {
    pub fn whole(name: &str) -> Self {
        Self { own: name.chars().take(MAX_LEN).collect(), ..Self::default() }
    }

    pub fn of(name: &str) -> Self {
        let is_scoped = name.contains("::") || name.contains(">(") || name.starts_with("operator");
        let has_arguments = name.split_once(['(', '<']).is_some_and(|(before, _)| {
            !before.is_empty() && before.chars().all(|c| c.is_alphanumeric() || c == '_')
        });
        let label =
            if is_scoped || has_arguments { scoped(name, MAX_NESTING) } else { dotted(name) };
        match label.filter(|label| !label.own.is_empty()) {
            Some(Self { owner, own, namespace }) => {
                Self { owner: Self::whole(&owner).own, namespace, ..Self::whole(&own) }
            }
            None => Self::whole(name),
        }
    }
}

/// Python's `Type.method (file.py)`, Go's `path/package.(*Type).Method` and Java's `a/b/Type.method`.
fn dotted(name: &str) -> Option<ShortName> {
    let name = match name.split_once(" (") {
        // `<module>` alone would not say which.
        Some(("<module>", file)) => {
            return Some(ShortName::whole(crate::file_name(file).trim_end_matches(')')));
        }
        Some((function, _)) => function,
        None => name,
    };
    let name = name.split('[').next()?;
    if name.contains([' ', ':', '+']) {
        return None;
    }
    let name = crate::file_name(name);
    // After a dot, C has a compiler's suffix and Go a closure's number, which say nothing alone.
    let is_name = |own: &str| {
        own.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !["cold", "func"].contains(&own.trim_end_matches(char::is_numeric))
    };
    let at = name.rfind('.').map(|dot| dot + 1).filter(|at| is_name(&name[*at..])).unwrap_or(0);
    Some(ShortName { owner: name[..at].into(), own: name[at..].into(), ..ShortName::default() })
}

/// C++ and Rust.
fn scoped(name: &str, nesting: usize) -> Option<ShortName> {
    let mut parts = path(name, nesting)?;
    let namespace = parts.first().filter(|_| parts.len() > 1).cloned().unwrap_or_default();
    // A closure or a call operator is known by what it belongs to.
    let is_anonymous = |part: &String| part.starts_with(['{', '$', '\'']) || part == "operator()";
    let last_named = parts.iter().rposition(|part| !is_anonymous(part))?;
    let anonymous = parts.split_off(last_named + 1);
    let own = parts.pop()?;
    let own = match anonymous.first().map(String::as_str) {
        None => own,
        Some("operator()") => own + "::operator()",
        Some(_) => own + "::{closure}",
    };
    let owner = parts.pop().filter(|it| !is_anonymous(it)).map_or(String::new(), |it| it + "::");
    Some(ShortName { owner, own, namespace })
}

/// The names between `::`, without a return type, arguments and qualifiers. `None` if brackets do not
/// pair up.
fn path(name: &str, nesting: usize) -> Option<Vec<String>> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let (mut rest, mut is_after_parameters) = (name, false);
    while let Some(c) = rest.chars().next() {
        let mut len = c.len_utf8();
        match c {
            ':' if rest.starts_with("::") => {
                parts.extend((!part.is_empty()).then(|| std::mem::take(&mut part)));
                (len, is_after_parameters) = (2, false);
            }
            '<' | '(' | '[' | '{' => {
                len = group_len(rest)?;
                let inside = &rest[1..len - 1];
                match c {
                    '{' if part.is_empty() => part.push('{'),
                    '(' => is_after_parameters = !part.is_empty() && part != "decltype",
                    '<' if part.is_empty() && nesting > 0 => {
                        if let Some(owner) = rust_owner(inside, parts.is_empty()) {
                            parts = path(owner, nesting - 1)?;
                        }
                    }
                    _ => {}
                }
            }
            _ if is_after_parameters => {}
            // What came before was the return type.
            ' ' => (parts, part) = Default::default(),
            'o' if part.is_empty() && is_operator(rest) => {
                len = operator_len(rest);
                part = rest[..len].trim_end().into();
            }
            '&' | '*' => {}
            _ => part.push(c),
        }
        rest = &rest[len..];
    }
    parts.extend((!part.is_empty()).then_some(part));
    Some(parts)
}

/// The type in `<Type as Trait>` at the start of a name, or in `<impl Trait for Type>`.
fn rust_owner(inside: &str, is_at_start: bool) -> Option<&str> {
    match inside.strip_prefix("impl ") {
        Some(rest) => rest.rsplit(" for ").next(),
        None if is_at_start => {
            let is_outside = |at: &usize| {
                inside[..*at].matches('<').count() + inside[..*at].matches("->").count()
                    == inside[..*at].matches('>').count()
            };
            let end = inside.match_indices(" as ").map(|(at, _)| at).take(MAX_LEN).find(is_outside);
            Some(&inside[..end.unwrap_or(inside.len())])
        }
        None => None,
    }
}

fn is_operator(text: &str) -> bool {
    let after = text.strip_prefix("operator");
    after.is_some_and(|it| it.starts_with(|c: char| !c.is_alphanumeric() && !"_:".contains(c)))
}

/// Of `operator<<`, `operator()` or `operator new[]`, with the spaces after it.
fn operator_len(text: &str) -> usize {
    const SYMBOLS: [&str; 12] =
        ["()", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let after = &text["operator".len()..];
    let len = match SYMBOLS.iter().find(|symbol| after.starts_with(**symbol)) {
        Some(symbol) => symbol.len(),
        None => after.find(['(', '<']).unwrap_or(after.len()),
    };
    text.len() - after[len..].trim_start().len()
}

/// The bytes from the bracket that `text` starts with to the one that closes it.
fn group_len(text: &str) -> Option<usize> {
    let (mut open, mut at) = (Vec::new(), 0);
    while let Some(byte) = text.as_bytes().get(at) {
        // Within parentheses, `<` and `>` may compare.
        let takes_angles = open.last().is_none_or(|it| *it == b'<');
        match byte {
            b'o' if is_operator(&text[at..]) => at += operator_len(&text[at..]) - 1,
            b'-' if text[at..].starts_with("->") => at += 1,
            b'<' if takes_angles && !text[..at].ends_with(')') => open.push(b'<'),
            b'>' if takes_angles => _ = open.pop(),
            b'(' | b'[' | b'{' => open.push(*byte),
            b')' | b']' | b'}' => _ = open.pop(),
            _ => {}
        }
        at += 1;
        if open.is_empty() {
            return Some(at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::ShortName;

    #[test]
    fn a_label_is_the_functions_own_name() {
        let cases = [
            (
                "void std::vector<int, std::allocator<int> >::grow<int>(int&&) const",
                "vector::|grow",
            ),
            ("decltype (((f)>(g))) std::__invoke<F>(F&&)", "std::|__invoke"),
            ("std::enable_if<(N)<(3), int>::type* app::pick<2>(int) [clone .isra.0]", "app::|pick"),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::|operator<<"),
            ("bool app::Key::operator<(app::Key const&) const", "Key::|operator<"),
            ("operator new(unsigned long)", "|operator new"),
            ("app::run(int) const::{lambda(int)#1}::operator()(int) const", "app::|run::{closure}"),
            ("(anonymous namespace)::Less::operator()(int)", "|Less::operator()"),
            ("_M_invoke<0, std::pair<int, int> >", "|_M_invoke"),
            ("parse[abi:cxx11](int)", "|parse"),
            ("void sort<int>(int*)", "|sort"),
            (
                "<alloc::vec::Vec<fn() -> u8> as alloc::vec::SpecFromIter<T,I>>::from_iter",
                "Vec::|from_iter",
            ),
            ("core::iter::range::<impl Iterator for core::ops::Range<A>>::next", "Range::|next"),
            ("app::run::<(), u8>::{closure#1}", "app::|run::{closure}"),
            (
                "<&mut serde_json::Deserializer<R> as serde::Deserializer>::any",
                "Deserializer::|any",
            ),
            ("JSONEncoder.encode (json/encoder.py)", "JSONEncoder.|encode"),
            ("<module> (jobs/train.py)", "|train.py"),
            ("github.com/a/store.(*Table).Lookup", "store.(*Table).|Lookup"),
            ("main.run.func1", "|main.run.func1"),
            ("inflate.part.0", "|inflate.part.0"),
            ("libc.so.6+0x1234", "|libc.so.6+0x1234"),
            ("[truncated]", "|[truncated]"),
            ("s_waitcnt vmcnt(0)", "|s_waitcnt vmcnt(0)"),
            ("a::b<c", "|a::b<c"),
        ];
        for (name, expected) in cases {
            let ShortName { owner, own, .. } = ShortName::of(name);
            assert_eq!(format!("{owner}|{own}"), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn every_name_has_a_label(name in r"(::|operator|impl | as |->|[aé <>(){}\[\].&]){1,14}") {
            prop_assert!(!ShortName::of(&name).own.is_empty());
        }
    }
}
