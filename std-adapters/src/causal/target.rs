//! Targets by name, and the code that each name stands for.

use std::fmt;

/// One function on a stack, and the line that it is at.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub function: &'a str,
    pub line: Option<(&'a str, u32)>,
    pub is_inlined: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetName {
    /// As a user writes it.
    Function(String),
    /// As the symbols have it.
    Exactly(String),
    Line(String, u32),
}

impl TargetName {
    pub fn parse(text: &str) -> Self {
        match text.rsplit_once(':').map(|(file, line)| (file, line.parse())) {
            Some((file, Ok(line))) => {
                Self::Line(file.strip_prefix("./").unwrap_or(file).into(), line)
            }
            _ => Self::Function(text.into()),
        }
    }

    pub fn holds(&self, place: &Place<'_>) -> bool {
        match self {
            Self::Exactly(name) => without_clone(place.function) == name,
            Self::Function(name) => {
                let function = without_clone(place.function);
                // Most places are ruled out without an allocation.
                function.contains(name.rsplit("::").next().unwrap_or(name))
                    && [function, &bare(function)]
                        .iter()
                        .any(|it| ends_with(it, name, &["::", " "]))
            }
            Self::Line(file, line) => {
                place.line.is_some_and(|it| it.1 == *line && ends_with(it.0, file, &["/"]))
            }
        }
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(name) | Self::Exactly(name) => f.write_str(name),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
        }
    }
}

/// Whether `end` is all of `text`, or follows one of the separators at its end.
fn ends_with(text: &str, end: &str, separators: &[&str]) -> bool {
    text.strip_suffix(end)
        .is_some_and(|rest| rest.is_empty() || separators.iter().any(|it| rest.ends_with(it)))
}

/// A compiler's copies and cold parts of a function are that function.
pub fn without_clone(function: &str) -> &str {
    let marks = [" [clone ", ".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."];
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

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(target: &str, function: &str) -> bool {
        let place = Place { function, line: Some(("/src/shop/cart.cpp", 12)), is_inlined: false };
        TargetName::parse(target).holds(&place)
    }

    #[test]
    fn a_function_may_be_named_in_part_but_only_by_whole_words() {
        let total = "long shop::Cart<int>::total(int) const [clone .cold]";
        for target in
            ["total", "Cart::total", "shop::Cart::total", "long shop::Cart<int>::total(int) const"]
        {
            assert!(holds(target, total), "{target}");
        }
        assert!(
            holds("hot", "hot.constprop.0")
                && holds("hot", "queue::hot")
                && holds("sum", "a::sum::<u8>")
        );
        for target in ["otal", "Cart", "int", "shop::total"] {
            assert!(!holds(target, total), "{target}");
        }
        assert!(!holds("hot", "not_hot") && !holds("hot", "queue::hot::{{closure}}"));
    }

    #[test]
    fn a_line_needs_its_number_and_the_end_of_its_path() {
        assert!(holds("cart.cpp:12", "f") && holds("./shop/cart.cpp:12", "f"));
        assert!(!holds("cart.cpp:13", "f") && !holds("art.cpp:12", "f"));
    }
}
