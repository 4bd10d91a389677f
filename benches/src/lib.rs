//! Each hot path as a [`Row`]: our code and its peers doing the same checked work. Criterion and
//! `compare` both run these rows. They pin threads and use the sampler, so they need Linux.

#[cfg(all(target_os = "linux", feature = "sampler"))]
pub mod budgets;
#[cfg(target_os = "linux")]
mod placement;
#[cfg(all(target_os = "linux", feature = "sampler"))]
pub mod profilers;
#[cfg(all(target_os = "linux", feature = "profile"))]
pub mod profiles;
#[cfg(target_os = "linux")]
mod row;
#[cfg(target_os = "linux")]
mod rows;
#[cfg(target_os = "linux")]
mod statistics;

#[cfg(target_os = "linux")]
pub use placement::Placement;
#[cfg(target_os = "linux")]
pub use row::{Case, Contender, Goal, Lap, Row};
#[cfg(target_os = "linux")]
pub use rows::cases;
#[cfg(target_os = "linux")]
pub use statistics::{median, quantiles};

/// Whether a benchmark is only to show that it works, in one round whose figures mean nothing.
/// `.ci/benches --once` asks for that.
pub fn runs_once() -> bool {
    std::env::var_os("SIGRING_BENCH_ONCE").is_some()
}

/// Takes a program's `main` from its module `linux`. Elsewhere the program only says that it needs Linux.
#[macro_export]
macro_rules! main_on_linux {
    () => {
        #[cfg(target_os = "linux")]
        mod linux;
        #[cfg(target_os = "linux")]
        use linux::main;

        #[cfg(not(target_os = "linux"))]
        fn main() -> Result<(), &'static str> {
            Err("the benchmarks need Linux")
        }
    };
}
