//! Sets of 32-bit values, as a few intervals.

/// Past this many, the two highest intervals become one.
const MAX_INTERVALS: usize = 4;

/// Inclusive intervals that rise and do not touch. Every operation may give a superset.
#[derive(Clone, PartialEq)]
pub(super) struct Values(Vec<(u32, u32)>);

impl Values {
    pub fn any() -> Self {
        Self::between(0, u32::MAX)
    }

    pub fn only(value: u32) -> Self {
        Self::between(value, value)
    }

    /// From `low` up to `high`, wrapping round if that is less.
    pub fn between(low: u32, high: u32) -> Self {
        Self::of([(low, high)])
    }

    fn of(wrapping: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let mut intervals = Vec::new();
        for (low, high) in wrapping {
            match low <= high {
                true => intervals.push((low, high)),
                false => intervals.extend([(0, high), (low, u32::MAX)]),
            }
        }
        intervals.sort_unstable();
        intervals.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1.saturating_add(1);
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        if let Some(&(_, high)) = intervals.get(MAX_INTERVALS..).and_then(<[_]>::last) {
            intervals.truncate(MAX_INTERVALS);
            intervals[MAX_INTERVALS - 1].1 = high;
        }
        Self(intervals)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_any(&self) -> bool {
        self.0 == [(0, u32::MAX)]
    }

    pub fn single(&self) -> Option<u32> {
        match self.0[..] {
            [(low, high)] if low == high => Some(low),
            _ => None,
        }
    }

    pub fn min(&self) -> u32 {
        self.0.first().map_or(0, |(low, _)| *low)
    }

    pub fn max(&self) -> u32 {
        self.0.last().map_or(u32::MAX, |(_, high)| *high)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.0.iter().chain(&other.0).copied())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let pairs =
            self.0.iter().flat_map(|a| other.0.iter().map(|b| (a.0.max(b.0), a.1.min(b.1))));
        Self::of(pairs.filter(|(low, high)| low <= high))
    }

    /// Each value plus `amount`, wrapping round.
    pub fn plus(&self, amount: u32) -> Self {
        let moved =
            |(low, high): &(u32, u32)| (low.wrapping_add(amount), high.wrapping_add(amount));
        Self::of(self.0.iter().map(moved))
    }
}
