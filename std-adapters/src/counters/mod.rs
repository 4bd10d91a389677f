//! GPU counter CSV files, into and out of a [`Store`].
//!
//! [`Import`] adds files to a kept store, all or nothing; [`read_csv`] appends one to a store that
//! is already open. Both take what rocprofv3, rocprof, rocprofiler-compute and [`export`] write.
//!
//! ```
//! use sigring::{counters, store::Store};
//!
//! let csv = "Index,KernelName,SQ_WAVES\n0,add,64\n1,add,32\n";
//! let store = Store::temporary()?;
//! counters::read_csv(&store, csv.as_bytes(), 0)?;
//!
//! let summary = counters::summarize(&store, &counters::Filter::default())?;
//! assert_eq!(summary.kernels[0].counters[0].mean, 48.0);
//! # Ok::<(), counters::Error>(())
//! ```

mod columns;
mod error;
mod export;
mod import;
mod lines;
mod names;
mod number;
mod reader;
mod summary;

pub use error::Error;
pub use export::export;
pub use import::{Import, Outcome, Source, sources};
pub use reader::{Counts, read_csv};
pub use summary::{CounterSummary, Filter, KernelSummary, Summary, summarize};

use crate::store::{self, Record, Store};

/// Visits the records that damage has left readable. [`Store::condition`] has the damage, so only
/// what came about since the store was opened is an error here.
fn for_each_record(
    store: &Store,
    mut visit: impl FnMut(Record) -> Result<(), Error>,
) -> Result<(), Error> {
    let known = &store.condition().damage;
    let is_known = |offset| {
        let span = known.get(known.partition_point(|span| span.end <= offset));
        span.is_some_and(|span| span.contains(&offset))
    };
    store.scan().try_for_each(|item| match item {
        Ok((_, record)) => visit(record),
        Err(store::Error::Damaged { offset, .. }) if is_known(offset) => Ok(()),
        Err(error) => Err(error.into()),
    })
}
