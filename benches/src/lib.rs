//! Each hot path as a [`Row`]: our code and its peers doing the same checked work. Criterion and
//! `compare` both run these rows.

#[cfg(feature = "sampler")]
pub mod budgets;
mod placement;
#[cfg(feature = "sampler")]
pub mod profilers;
#[cfg(feature = "profile")]
pub mod profiles;
mod row;
mod rows;
mod statistics;

pub use placement::Placement;
pub use row::{Case, Contender, Goal, Lap, Row};
pub use rows::cases;
pub use statistics::{median, quantiles};
