//! Recognising a module as CPython.

use core::{fmt, ops::Range};

use sigring_core::stack::Memory;

use super::{at, layout::Layout};

/// The release level of a candidate, from which on a version's structures stay as they are.
const RELEASE_CANDIDATE: u64 = 0xc;

/// A build of CPython that can be read, and where it is loaded. Any bytes are a harmless one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Interpreter {
    /// `_PyRuntime`.
    pub(super) runtime: u64,
    /// The start and the end of `_PyEval_EvalFrameDefault`.
    pub(super) evaluator: [u64; 2],
    pub(super) layout: Layout,
}

/// Why a CPython cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unknown {
    /// It is 3.8 or older.
    TooOld,
    /// It has this `PY_VERSION_HEX`, which is of a later version, an alpha or a beta.
    Version(u32),
    /// Its objects are not laid out as its version's are, or it lacks a symbol.
    Build,
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooOld => write!(f, "it is older than CPython 3.9"),
            Self::Version(version) => {
                let [major, minor, _, release] = version.to_be_bytes();
                let is_early = u64::from(release >> 4) < RELEASE_CANDIDATE;
                let stage = if is_early { "an alpha or beta of " } else { "" };
                write!(
                    f,
                    "it is {stage}CPython {major}.{minor}, and the releases of 3.9 to 3.15 are known"
                )
            }
            Self::Build => write!(f, "its build is not laid out as a standard CPython's"),
        }
    }
}

impl core::error::Error for Unknown {}

impl Interpreter {
    /// A symbol that every CPython defines, and no other module.
    pub const SYMBOL: &str = "PyEval_EvalCode";

    /// Examines a module that defines [`SYMBOL`](Self::SYMBOL). `symbol` gives the addresses of what it
    /// defines under a name. Only initialized data is read, so `memory` may be the module's file, at
    /// the file's own addresses. **Handler-safe**, if both arguments are.
    ///
    /// # Errors
    /// If the version or the build is not known. Nothing is guessed.
    pub fn new(
        memory: &mut impl Memory,
        mut symbol: impl FnMut(&str) -> Option<Range<u64>>,
    ) -> Result<Self, Unknown> {
        let minor = match symbol("Py_Version") {
            Some(version) => match memory.word(version.start).ok_or(Unknown::Build)? {
                version @ 0x030b_0000..0x0310_0000 if version >> 4 & 15 >= RELEASE_CANDIDATE => {
                    (version >> 16 & 0xff) as u32
                }
                version => return Err(Unknown::Version(version as u32)),
            },
            // Before 3.11, a function that came with the version tells.
            None if symbol("PyFrame_GetLasti").is_some() => return Err(Unknown::Build),
            None if symbol("PyCodec_Unregister").is_some() => 10,
            None if symbol("PyCMethod_New").is_some() => 9,
            None => return Err(Unknown::TooOld),
        };
        let mut examine = || {
            let (runtime, evaluator) = (symbol("_PyRuntime")?, symbol("_PyEval_EvalFrameDefault")?);
            let layout = Layout::of(minor, runtime.start, memory)?;
            // A fork of CPython, or `Py_TRACE_REFS`, changes it.
            let code_size = memory.word(at(symbol("PyCode_Type")?.start, layout.type_name + 8))?;
            let evaluator = [evaluator.start, evaluator.end];
            (code_size == layout.code_size.into()).then_some(Self {
                runtime: runtime.start,
                evaluator,
                layout,
            })
        };
        examine().ok_or(Unknown::Build)
    }

    /// The same build, loaded `bias` bytes higher. **Handler-safe.**
    #[must_use]
    pub fn moved_by(self, bias: u64) -> Self {
        let evaluator = self.evaluator.map(|address| address.wrapping_add(bias));
        Self { runtime: self.runtime.wrapping_add(bias), evaluator, ..self }
    }

    /// For the test against CPython's headers.
    #[doc(hidden)]
    pub fn offsets(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        self.layout.fields()
    }

    /// Whether `address` is in the evaluation loop, apart from what the compiler has moved out as cold.
    pub(super) fn evaluates_at(&self, address: u64) -> bool {
        (self.evaluator[0]..self.evaluator[1]).contains(&address)
    }
}
