//! Profiles: stacks with typed values and labels, their tables and files, and the difference between
//! two. Nothing here needs the sampler, or any one platform.
//!
//! Each reader and each writer is a feature: `read-pprof`, `read-folded`, `write-pprof`,
//! `write-folded`, `flame-graph` and `timeline`. `diff` compares profiles.
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(feature = "all"),
    allow(dead_code, reason = "the model has fields that only some formats read")
)]

pub mod builder;
mod call_tree;
mod category;
mod clock;
mod coverage;
#[cfg(feature = "diff")]
mod diff;
mod filter;
#[cfg(feature = "timeline")]
mod firefox;
#[cfg(feature = "flame-graph")]
mod flame_graph;
#[cfg(any(
    feature = "diff",
    feature = "flame-graph",
    feature = "read-folded",
    feature = "write-folded"
))]
mod folded;
mod frame;
#[doc(hidden)]
pub mod function_name;
mod hot;
mod interner;
mod labels;
mod missing;
mod model;
mod narrow;
mod output;
#[cfg(any(feature = "diff", feature = "read-pprof", feature = "read-folded"))]
mod period;
#[cfg(any(feature = "read-pprof", feature = "write-pprof"))]
mod pprof;
#[cfg(any(feature = "read-pprof", feature = "read-folded"))]
mod read;
#[doc(hidden)]
pub mod replace;
mod selection;
mod short_name;
mod threads;
mod timeline;
mod value;
mod waiting;

pub use call_tree::CallNode;
pub use clock::Clock;
pub use coverage::Coverage;
#[cfg(feature = "diff")]
pub use diff::{Diff, FunctionChange};
pub use frame::{BLOCKED, FrameKind, Inlined, JIT_MODULE, PYTHON_MODULE, RUNNABLE};
pub use hot::{FunctionTime, LineTime};
pub use labels::LabelTotal;
#[doc(hidden)]
pub use missing::{Evidence, Unsampled};
pub use model::{Profile, Stack};
pub use narrow::Calls;
pub use output::{Format, Output, OutputError};
#[cfg(any(feature = "read-pprof", feature = "read-folded"))]
pub use read::{ReadError, Reader};
pub use selection::UnknownValue;
pub use threads::TaskTime;
pub use value::{Unit, ValueType};
pub use waiting::{ThreadStates, WAIT_LABEL, WaitTime, Waiting};

/// The root of a stack that does not reach its thread's entry point.
pub const TRUNCATED: &str = "[truncated]";

/// A count and its noun: `1 line`, `2 lines`, `3 processes`.
#[doc(hidden)]
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    match count.to_string() {
        one if one == "1" => format!("1 {noun}"),
        count if noun.ends_with('s') || noun.ends_with("ch") => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}

/// The last part of a path.
#[doc(hidden)]
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
