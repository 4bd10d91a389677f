//! Picks kernels by name.

use super::Error;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    None,
    Part,
    Whole,
}

fn compare(wanted: &str, symbol: &str) -> Match {
    let demangled = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let bare = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let forms =
        demangled.map(|name| [name.demangle().ok(), name.demangle_with_options(&bare).ok()]);
    let forms = forms.iter().flatten().flatten().map(String::as_str).chain([symbol]);
    let compare = |form: &str| match form {
        _ if form == wanted => Match::Whole,
        _ if form.contains(wanted) => Match::Part,
        _ => Match::None,
    };
    forms.map(compare).max().unwrap_or(Match::None)
}

/// The best of `symbols` for `wanted`, as a mangled or a demangled name.
fn best(wanted: &str, symbols: &[&str]) -> Match {
    let wanted = wanted.strip_suffix(".kd").unwrap_or(wanted);
    symbols.iter().map(|symbol| compare(wanted, symbol)).max().unwrap_or(Match::None)
}

/// Keeps the items that have a symbol named `wanted`, or else those with one that contains it.
pub(super) fn pick<T>(
    wanted: &str,
    items: &mut Vec<T>,
    symbols: fn(&T) -> Vec<&str>,
) -> Result<(), Error> {
    let matches: Vec<_> = items.iter().map(|item| best(wanted, &symbols(item))).collect();
    let Some(&best) = matches.iter().max().filter(|best| **best != Match::None) else {
        let named = items.iter().flat_map(symbols).filter(|symbol| !symbol.is_empty());
        let examples = named.take(3).map(str::to_owned).collect();
        return Err(Error::NoKernel { wanted: wanted.into(), examples });
    };
    let mut matches = matches.into_iter();
    items.retain(|_| matches.next() == Some(best));
    Ok(())
}
