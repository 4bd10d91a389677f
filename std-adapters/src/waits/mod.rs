//! Which memory operation an AMD GPU kernel waits for.
//!
//! [`analyze_listing`] follows every branch of an assembly listing. [`analyze_trace`] replays the
//! waves of a rocprofv3 thread trace and charges each stall to the operations that its wait
//! retired. Both apply the rule of [`waitcnt`](crate::waitcnt).
//!
//! ```
//! use sigring::{waitcnt::Target, waits};
//!
//! let listing = "\
//! top: s_waitcnt vmcnt(0)
//!      global_load_dword v1, v0, s[0:1]
//!      s_cbranch_scc1 top";
//! let report = waits::analyze_listing_text(listing, Some(Target::Gfx9))?;
//! assert_eq!(report.functions[0].waits[0].operation_lines(), [2]);
//! # Ok::<(), waits::Error>(())
//! ```

mod error;
mod file;
mod json;
mod listing;
mod report;
mod trace;

pub use error::{Error, parse_target};
pub use listing::{analyze_listing, analyze_listing_text};
pub use report::{
    Blame, Dependency, Function, LeftOut, Line, ListingReport, Payment, SourceBlame, TraceReport,
    TracedWait, Wait,
};
pub use trace::{ExecutedWait, Trace, analyze_trace};
