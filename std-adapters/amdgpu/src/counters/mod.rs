//! GPU profilers' counters and kernel times, into and out of a [`Store`](crate::store::Store), and
//! what they say.
//!
//! [`Import`] adds files to a kept store, all or nothing: rocprofv3's database (with the feature
//! `rocpd`) and JSON, and the CSV files of rocprofv3, rocprof, rocprofiler-compute and [`export`].
//! [`read_csv`] appends a CSV file to a store that is already open.
//! [`summarize`], [`kernels`], [`metrics`] and [`diff`] each read a store once. [`plan`] splits
//! counters into passes.
//!
//! ```
//! use sigring_amdgpu::counters;
//! use sigring_store::Store;
//!
//! let csv = "Index,KernelName,SQ_WAVES\n0,add,64\n1,add,32\n";
//! let store = Store::temporary()?;
//! counters::read_csv(&store, csv.as_bytes(), 0)?;
//!
//! let summary = counters::summarize(&store, &counters::Filter::default())?;
//! assert_eq!(summary.kernels[0].counters[0].mean, 48.0);
//! # Ok::<(), counters::Error>(())
//! ```

mod accumulators;
mod appender;
pub(crate) mod columns;
mod derived;
mod device;
mod diff;
mod dispatches;
mod duration;
pub(crate) mod error;
mod export;
mod fingerprint;
pub(crate) mod format;
mod import;
mod inputs;
mod joined;
mod kernels;
pub(crate) mod lines;
mod means;
pub(crate) mod names;
pub(crate) mod number;
mod reader;
mod records;
pub(crate) mod rocprofv3;
pub(crate) mod runs;
pub(crate) mod source;
mod summary;

pub use appender::Counts;
pub use derived::{Definitions, KernelMetrics, MetricValue, Metrics, Plan, metrics, plan};
pub use device::Device;
pub use diff::{CounterChange, Diff, KernelChange, diff};
pub use error::Error;
pub use export::export;
pub use import::{Import, Outcome};
pub use inputs::Inputs;
pub use kernels::{KernelTime, Kernels, kernels};
pub use reader::read_csv;
pub use source::{Source, sources};
pub use summary::{CounterSummary, Filter, KernelSummary, Summary, summarize};
