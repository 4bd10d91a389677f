//! Each hot path as a [`Row`]: our code and its peers doing the same checked work. Criterion and
//! `compare` both run these rows.

mod row;
mod rows;

pub use row::{Case, Contender, Goal, Lap, Row};
pub use rows::cases;
