//! Long C++ and Rust names, shortened so that the function's own name stays.

use unicode_width::UnicodeWidthStr;

use crate::terminal::{fit, plain};

/// Brackets nested deeper than this go at once.
const DEEPEST: usize = 3;

/// At most `columns` cells. Arguments go first, the innermost before the others, and then the
/// leading namespaces.
pub fn function(name: &str, columns: usize) -> String {
    let mut name = plain(name);
    for depth in (0..=DEEPEST).rev() {
        if name.width() <= columns {
            return name;
        }
        name = without_arguments(&name, depth);
    }
    path(&name, columns)
}

/// At most `columns` cells of a file's or a function's path, which loses its leading parts.
pub fn path(name: &str, columns: usize) -> String {
    let name = plain(name);
    if name.width() <= columns {
        return name;
    }
    let near_end = name.ceil_char_boundary(name.len().saturating_sub(8 * columns));
    let last = name.rfind("::").or(name.rfind('/'));
    let mut cuts = (near_end..=last.unwrap_or(0))
        .filter(|at| name.as_bytes()[*at..].starts_with(b"::") || name.as_bytes()[*at] == b'/');
    match (cuts.find(|at| name[*at..].width() < columns), last) {
        (Some(at), _) => format!("…{}", &name[at..]),
        (None, Some(at)) => fit(name[at..].trim_start_matches([':', '/']), columns),
        (None, None) => fit(&name, columns),
    }
}

/// With `…` for what is inside more than `kept` pairs of brackets.
fn without_arguments(name: &str, kept: usize) -> String {
    let mut short = String::new();
    // For each open bracket, whether it holds arguments.
    let (mut open, mut depth) = (Vec::new(), 0);
    for (at, c) in name.char_indices() {
        let (before, after) = (&name[..at], &name[at + c.len_utf8()..]);
        let is_operator = ["operator", "operator<", "operator>", "operator<=", "-"]
            .iter()
            .any(|it| before.ends_with(it));
        let was_shown = depth <= kept;
        match c {
            '<' | '(' | '[' if c != '<' || !is_operator => {
                // Rust's `<Type as Trait>::f` and Go's `(*Type).f` name the function's owner.
                let is_owner = at == 0 || before.ends_with('.') || after.starts_with("impl ");
                open.push(!is_owner);
                depth += usize::from(!is_owner);
            }
            '>' | ')' | ']' if c != '>' || !is_operator => {
                depth -= usize::from(open.pop() == Some(true))
            }
            _ => {}
        }
        if was_shown || depth <= kept {
            short.push(c);
        }
        if was_shown && depth > kept && !after.starts_with([')', '>', ']']) {
            short.push('…');
        }
    }
    // Brackets that never close were not brackets.
    if open.is_empty() { short } else { name.into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_functions_own_name_stays() {
        let vector = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >";
        let cases = [
            (format!("void {vector}::grow<int>({vector}&, int) const"), "void std::vector<…>::grow<…>(…) const"),
            (format!("bool app::operator<({vector} const&)"), "bool app::operator<(std::vector<…> const&)"),
            (format!("{vector}::operator()({vector}) const"), "std::vector<…>::operator()(…) const"),
            (format!("{vector}::operator->({vector}) const"), "std::vector<…>::operator->(…) const"),
            (
                "<alloc::vec::Vec<fn() -> u8> as alloc::vec::spec_from_iter::SpecFromIter<T,I>>::from_iter".into(),
                "…::SpecFromIter<…>>::from_iter",
            ),
            (
                "rustc_interface::interface::run_compiler::<(), driver::run::{closure#0}>::{closure#1}".into(),
                "…::run_compiler::<…>::{closure#1}",
            ),
            (
                "github.com/someone/something/internal/store.(*Table).Lookup".into(),
                "…/something/internal/store.(*Table).Lookup",
            ),
            (format!("app::{}_end", "x".repeat(60)), "xxxxxxxxxxxxxxxxxxxxxxxxxxxx…xxxxxxxxx_end"),
            ("slices.partition[go.shape.struct { encoding/json.v int }]".into(), "slices.partition[…]"),
            ("short<int>(int)".into(), "short<int>(int)"),
        ];
        for (name, short) in cases {
            assert_eq!(super::function(&name, 42), short);
        }
    }
}
