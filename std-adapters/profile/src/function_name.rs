//! Whether a user's words name a function.

/// Whether `name` is the function's, with any of its namespaces, template arguments and parameters
/// left out.
pub fn is_called(function: &str, name: &str) -> bool {
    let function = without_clone(function);
    // Most functions are ruled out without an allocation.
    function.contains(name.rsplit("::").next().unwrap_or(name))
        && [function, &bare(function)].iter().any(|it| ends_with(it, name, &["::", " "]))
}

/// Whether `end` is all of `text`, or follows one of the separators at its end.
pub fn ends_with(text: &str, end: &str, separators: &[&str]) -> bool {
    text.strip_suffix(end)
        .is_some_and(|rest| rest.is_empty() || separators.iter().any(|it| rest.ends_with(it)))
}

/// A compiler's copies and cold parts of a function are that function.
pub fn without_clone(function: &str) -> &str {
    let function = function.strip_suffix(".cold").unwrap_or(function);
    let marks = [" [clone ", ".cold.", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."];
    marks
        .iter()
        .filter_map(|mark| function.find(mark))
        .min()
        .map_or(function, |end| &function[..end])
}

/// Without what stands in brackets, and without what follows the parameters.
fn bare(function: &str) -> String {
    let function = function
        .rfind(')')
        .filter(|end| !function[*end..].contains("::"))
        .map_or(function, |end| &function[..=end]);
    let mut depth = 0u32;
    let outside = function.chars().filter(|c| {
        let was_outside = depth == 0;
        depth = depth
            .saturating_add_signed(i32::from("<(".contains(*c)) - i32::from(">)".contains(*c)));
        was_outside && depth == 0
    });
    outside.collect::<String>().trim_end_matches("::").into()
}
