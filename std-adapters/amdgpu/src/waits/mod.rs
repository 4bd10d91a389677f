//! Which memory operation an AMD GPU kernel waits for, and which waits it lacks.
//!
//! [`analyze_file`] follows every branch of a listing, a source or a code object, and a [`Batch`]
//! does so for a folder of them. [`analyze_trace`] replays the waves of a rocprofv3 thread trace and
//! charges each stall to the operations that its wait retired. All apply the rule of
//! [`waitcnt`](crate::waitcnt).
//!
//! ```
//! use sigring_amdgpu::waits::{self, Options};
//!
//! let listing = "\
//! top: s_waitcnt vmcnt(0)
//!      global_load_dword v1, v0, s[0:1]
//!      s_cbranch_scc1 top";
//! let mut options = Options::default();
//! options.target = Some("gfx942".into());
//! let report = waits::analyze_text(listing, &options)?;
//! assert_eq!(report.functions[0].waits[0].operation_lines(), [2]);
//! # Ok::<(), waits::Error>(())
//! ```

mod baseline;
mod batch;
mod elf;
mod error;
mod file;
mod findings;
mod input;
mod json;
mod kernel;
mod line;
mod listing;
mod llvm;
mod object;
mod options;
mod parallel;
mod processor;
mod report;
mod trace;

pub use baseline::Baseline;
pub use batch::{Batch, Summary};
pub use error::{Error, parse_target};
pub use findings::{Check, Hazard, Missing};
pub use input::{analyze_file, analyze_text};
pub use line::Line;
pub use options::Options;
pub use report::{
    Blame, Dependency, Function, LeftOut, ListingReport, Payment, Samples, SourceBlame,
    TraceReport, TracedWait, Wait, WaveTime,
};
pub use trace::{ExecutedWait, Trace, analyze_trace, check_trace};
