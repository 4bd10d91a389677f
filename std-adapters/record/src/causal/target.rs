//! Targets by name, and the code that each name stands for.

use std::fmt;

use sigring_profile::function_name::{ends_with, is_called, without_clone};

/// One function on a stack, and the line that it is at.
#[derive(Clone, Copy, Debug)]
pub struct SourceFrame<'a> {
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

    pub fn holds(&self, frame: &SourceFrame<'_>) -> bool {
        match self {
            Self::Exactly(name) => without_clone(frame.function) == name,
            Self::Function(name) => is_called(frame.function, name),
            Self::Line(file, line) => {
                frame.line.is_some_and(|it| it.1 == *line && ends_with(it.0, file, &["/"]))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(target: &str, function: &str) -> bool {
        let frame =
            SourceFrame { function, line: Some(("/src/shop/cart.cpp", 12)), is_inlined: false };
        TargetName::parse(target).holds(&frame)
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
