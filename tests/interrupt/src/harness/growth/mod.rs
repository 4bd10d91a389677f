//! The sixth promise: an operation's worst case grows no faster than the logarithm of the capacity.
//!
//! Each operation's instructions are counted at two capacities, from each [`Fill`]. Operations that
//! are documented to visit everything are not listed.

mod controls;
mod flight;
mod measure;
mod mpsc;
mod range;
mod record;
mod registry;
mod rules;
mod spsc;
mod tables;

use measure::{convict, hold};

/// One for each structure that has a capacity.
const CHECKS: &[fn() -> bool] = &[
    hold::<spsc::Spsc>,
    hold::<record::LongLanes>,
    hold::<record::ManyLanes>,
    hold::<mpsc::Mpsc>,
    hold::<flight::Flight>,
    hold::<registry::Objects>,
    hold::<tables::Counts>,
    hold::<tables::Stacks>,
    hold::<range::Ranges>,
    hold::<rules::Rules>,
    // The check itself has to be able to fail.
    convict::<controls::Scans>,
];

pub fn run() -> bool {
    CHECKS.iter().filter(|holds| !holds()).count() == 0
}

/// A structure that can be built in any capacity.
trait Scalable: Sized + 'static {
    const NAME: &str;
    /// A small one and a large one. With the square of the small one, a worst case may double.
    const CAPACITIES: [usize; 2] = [1 << 8, 1 << 16];
    const OPERATIONS: &[Operation<Self>];

    /// What room is left should be where it is hardest to find.
    fn build(capacity: usize, fill: Fill) -> Self;
}

/// A name, and a function that gets a fresh structure. Its longest
/// [`stepped`](super::step::stepped) call counts, so it may try many arguments.
type Operation<S> = (&'static str, fn(&'static S));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fill {
    Empty,
    NearlyFull,
    Full,
}

impl Fill {
    const ALL: [Self; 3] = [Self::Empty, Self::NearlyFull, Self::Full];

    /// How much of `capacity` is in use.
    fn of(self, capacity: usize) -> usize {
        match self {
            Self::Empty => 0,
            Self::NearlyFull => capacity - 1,
            Self::Full => capacity,
        }
    }
}
