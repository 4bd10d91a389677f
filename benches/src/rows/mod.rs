//! The rows, one module per structure.

#[cfg(feature = "store")]
mod counters;
mod event;
mod harness;
mod long_use;
mod mpsc;
#[cfg(feature = "profile")]
mod profile;
mod pushes;
mod range;
mod record;
mod registry;
#[cfg(feature = "sampler")]
mod sampler;
mod spsc;
mod stack_table;
#[cfg(feature = "store")]
mod store;
mod tally;
#[cfg(feature = "waits")]
mod waits;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod walk;

/// Every row, in the order of the table.
pub fn cases() -> Vec<crate::Case> {
    [
        spsc::cases(),
        mpsc::cases(),
        record::cases(),
        pushes::cases(),
        registry::cases(),
        tally::cases(),
        stack_table::cases(),
        range::cases(),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        walk::cases(),
        long_use::cases(),
        event::cases(),
        #[cfg(feature = "store")]
        store::cases(),
        #[cfg(feature = "store")]
        counters::cases(),
        #[cfg(feature = "waits")]
        waits::cases(),
        #[cfg(feature = "profile")]
        profile::cases(),
        #[cfg(feature = "sampler")]
        sampler::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
