//! What a frame's colour means.

use super::{label::Label, svg::Color};
use crate::{
    FrameKind, Profile,
    frame::{BLOCKED, RUNNABLE},
};

/// The namespaces of standard libraries, which are compiled into a program.
const LIBRARY_NAMESPACES: [&str; 5] = ["std", "core", "alloc", "__gnu_cxx", "boost"];
/// Parts of the paths of libraries' sources.
const LIBRARY_SOURCES: [&str; 6] =
    ["/usr/include/", "/include/c++/", "/rustc/", "/rustlib/", "/.cargo/", "/pkg/mod/"];
/// By how much a colour is lighter at most, so that neighbours differ.
const SHADES: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Program,
    Library,
    /// Native code, in a profile that does not say of which module.
    Native,
    Python,
    Generated,
    Blocked,
    Runnable,
}

impl Category {
    /// By function. A marker such as `[truncated]` has none.
    pub fn of_functions(profile: &Profile) -> Vec<Option<Self>> {
        let is_library = |path: &String| LIBRARY_SOURCES.iter().any(|part| path.contains(part));
        let sources: Vec<_> = profile.strings.iter().map(is_library).collect();
        let mut has_library_source = vec![false; profile.functions.len()];
        for frame in profile.locations.iter().flat_map(|location| &location.frames) {
            has_library_source[frame.function as usize] |=
                frame.line.is_some_and(|(file, _)| sources[file as usize]);
        }
        let functions = profile.functions.iter().zip(has_library_source);
        let categories = functions.map(|(function, has_library_source)| {
            let module = function.module.map(|id| &profile.modules[id as usize]);
            Some(match (profile.kind(function), module) {
                (FrameKind::Interpreted, _) => Self::Python,
                (FrameKind::Generated, _) => Self::Generated,
                (_, Some(module)) if module.is_program() && !has_library_source => Self::Program,
                (_, Some(_)) => Self::Library,
                _ if function.name == BLOCKED => Self::Blocked,
                _ if function.name == RUNNABLE => Self::Runnable,
                _ if function.name.starts_with('[') => return None,
                _ => Self::Native,
            })
        });
        categories.collect()
    }

    /// Without debug data, only its name shows that a function of the program is a library's.
    pub fn given(self, label: &Label) -> Self {
        let is_library = self == Self::Program && LIBRARY_NAMESPACES.contains(&&*label.namespace);
        if is_library { Self::Library } else { self }
    }

    pub fn legend(self) -> (Color, &'static str) {
        match self {
            Self::Program => (Color(245, 160, 70), "the program"),
            Self::Library => (Color(130, 175, 215), "libraries"),
            Self::Native => (Color(225, 190, 95), "native code"),
            Self::Python => (Color(115, 195, 115), "Python"),
            Self::Generated => (Color(185, 150, 215), "generated code"),
            Self::Blocked => (Color(135, 145, 165), "blocked"),
            Self::Runnable => (Color(235, 100, 100), "waiting for a core"),
        }
    }

    /// A function has the same shade in every graph.
    pub fn color(self, label: &Label) -> Color {
        let hash = label
            .own
            .bytes()
            .fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let (Color(red, green, blue), _) = self.legend();
        let [red, green, blue] =
            [red, green, blue].map(|it| it.saturating_add((hash % SHADES) as u8));
        Color(red, green, blue)
    }
}
