//! Whose code a function is.

use crate::{
    FrameKind, Profile,
    frame::{BLOCKED, RUNNABLE},
    short_name::ShortName,
};

/// The namespaces of standard libraries, which are compiled into a program.
const LIBRARY_NAMESPACES: [&str; 5] = ["std", "core", "alloc", "__gnu_cxx", "boost"];
/// Parts of the paths of libraries' sources.
const LIBRARY_SOURCES: [&str; 6] =
    ["/usr/include/", "/include/c++/", "/rustc/", "/rustlib/", "/.cargo/", "/pkg/mod/"];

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
    pub fn given(self, label: &ShortName) -> Self {
        let is_library = self == Self::Program && LIBRARY_NAMESPACES.contains(&&*label.namespace);
        if is_library { Self::Library } else { self }
    }
}
