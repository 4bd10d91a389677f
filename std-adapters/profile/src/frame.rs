//! What sort of frame a function has.

use crate::{
    Profile,
    model::{Frame, Function},
};

/// The path of the module that generated code belongs to.
pub const JIT_MODULE: &str = "[jit]";
/// The path of the module that Python's functions belong to.
pub const PYTHON_MODULE: &str = "[python]";

/// The innermost frame of a thread that waits for an event.
pub const BLOCKED: &str = "[blocked]";
/// The innermost frame of a thread that waits for a core.
pub const RUNNABLE: &str = "[runnable]";

/// Where a function's code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameKind {
    /// A program or a library, as far as the profile says.
    Native,
    /// A JIT compiler.
    Generated,
    /// An interpreter runs it.
    Interpreted,
}

/// Whether the compiler put a function into its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlined {
    /// In no sample, as far as the profile says.
    Never,
    /// In some samples.
    Partly,
    /// In every sample.
    Always,
}

impl Inlined {
    pub(crate) fn of(frame: &Frame) -> Self {
        if frame.is_inlined { Self::Always } else { Self::Never }
    }

    /// For two sets of samples together.
    pub(crate) fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Partly }
    }

    /// What pprof puts after such a function's name.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Never => "",
            Self::Partly => " (partial-inline)",
            Self::Always => " (inline)",
        }
    }
}

impl Profile {
    /// The module tells, or in folded stacks, which have none, the name.
    pub(crate) fn kind(&self, Function { name, module }: &Function) -> FrameKind {
        match module.map(|id| &*self.modules[id as usize].path) {
            Some(JIT_MODULE) => FrameKind::Generated,
            Some(PYTHON_MODULE) => FrameKind::Interpreted,
            _ if is_python(name) => FrameKind::Interpreted,
            // perf's scripts and async-profiler mark it so.
            None if name.starts_with(JIT_MODULE) || name.ends_with("_[j]") => FrameKind::Generated,
            _ => FrameKind::Native,
        }
    }
}

/// `name (file.py)`, `name (file.py:12)` or `name (<frozen os>)`.
fn is_python(name: &str) -> bool {
    let Some((_, file)) = name.strip_suffix(')').and_then(|it| it.split_once(" (")) else {
        return false;
    };
    let file = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
    file.ends_with(".py") || file.starts_with('<') && file.ends_with('>')
}
