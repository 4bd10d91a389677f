//! Summing profiles. The sum has the types of value that all of them have.

use std::time::{Duration, SystemTime};

use super::{MAX_FRAMES, MAX_TOTAL, ReadError, error::within_limit};
use crate::{Clock, Coverage, Profile, Unit, ValueType, builder::Builder, model::Column};

#[derive(Debug, Default)]
pub struct Sum {
    stacks: Stacks,
    /// The selected type and every column's total, once there are stacks.
    totals: Option<(ValueType, Vec<(ValueType, u64)>)>,
    start: Option<SystemTime>,
    wall_times: Vec<Option<Duration>>,
    /// The lowest that is known.
    hz: Option<u32>,
    has_estimated_counts: bool,
    remarks: Vec<String>,
}

#[derive(Debug, Default)]
enum Stacks {
    #[default]
    None,
    /// Most sums are of one file, which need not be copied.
    One(Box<Profile>),
    Several(Box<Builder>),
}

impl Sum {
    pub fn add(&mut self, profile: Profile) -> Result<(), ReadError> {
        self.start = self.start.into_iter().chain(profile.start).min();
        self.wall_times.push(profile.wall_time);
        self.remarks.extend(profile.coverage.gaps());
        if profile.is_empty() {
            if let Stacks::None = self.stacks {
                self.stacks = Stacks::One(profile.into());
            }
            return Ok(());
        }
        self.hz = self.hz.into_iter().chain(Some(profile.coverage.hz).filter(|hz| *hz > 0)).min();
        self.has_estimated_counts |= profile.has_estimated_counts;
        let is_first = self.totals.is_none();
        self.add_totals(&profile)?;
        let mut builder = match std::mem::take(&mut self.stacks) {
            Stacks::Several(builder) => builder,
            Stacks::One(first) if !is_first => {
                let mut builder = Builder::with_values(first.value_types().cloned());
                add_with_periods(&mut builder, &first);
                builder.into()
            }
            _ => {
                self.stacks = Stacks::One(profile.into());
                return Ok(());
            }
        };
        within_limit(
            (builder.calls.values.len() + profile.calls.len()) as u64,
            MAX_FRAMES,
            "frames",
        )?;
        builder.columns.retain(|column| profile.column(&column.value_type).is_some());
        add_with_periods(&mut builder, &profile);
        self.stacks = Stacks::Several(builder);
        Ok(())
    }

    /// Checks that `profile` measures what the others do, and that the sums stay within the limit.
    fn add_totals(&mut self, profile: &Profile) -> Result<(), ReadError> {
        let (selected, totals) = self.totals.get_or_insert_with(|| {
            (
                profile.value_type().clone(),
                profile.value_types().map(|it| (it.clone(), 0)).collect(),
            )
        });
        totals.retain(|(value_type, _)| profile.column(value_type).is_some());
        let is_shared = |wanted: &ValueType| totals.iter().any(|(it, _)| it == wanted);
        let new = profile.value_type();
        // Counts of samples of different things do not add up.
        let is_one_a_count = (*selected == ValueType::samples()) != (*new == ValueType::samples());
        if is_one_a_count || !is_shared(selected) && !is_shared(new) {
            let is_unknown = [&*selected, new].iter().any(|it| it.unit == Unit::Unknown);
            let advice = if is_unknown { "; give the unit with `--unit`" } else { "" };
            return Err(ReadError::Format(format!(
                "it holds {new}, which cannot be added to the {selected} before it{advice}"
            )));
        }
        if !is_shared(selected) {
            *selected = new.clone();
        }
        totals.iter_mut().try_for_each(|(value_type, total)| {
            *total = total.saturating_add(profile.total_of(value_type).unwrap_or(0));
            let what = if value_type.is_time() { "nanoseconds" } else { "in the sum of a value" };
            within_limit(*total, MAX_TOTAL, what)
        })
    }

    pub fn finish(self) -> Profile {
        let coverage = Coverage::new(Clock::Unknown, 0);
        let mut profile = match self.stacks {
            Stacks::None => Builder::default().finish(coverage),
            Stacks::One(profile) => *profile,
            Stacks::Several(builder) => builder.finish(coverage),
        };
        if let Some((selected, _)) = self.totals {
            let position = profile.value_types().position(|it| *it == selected);
            profile.selected = position.expect("`add_totals` selects a type that all have");
        }
        // Its gaps are among the remarks by now.
        profile.coverage.clock = Clock::Unknown;
        profile.coverage.remarks = self.remarks;
        profile.coverage.hz = self.hz.unwrap_or(profile.coverage.hz);
        let wall_time = self.wall_times.into_iter().sum();
        Profile {
            start: self.start,
            wall_time,
            has_estimated_counts: self.has_estimated_counts,
            ..profile
        }
    }
}

/// The sum is as coarse as its coarsest part.
fn add_with_periods(builder: &mut Builder, profile: &Profile) {
    builder.add_profile(profile);
    for Column { value_type, period, .. } in &mut builder.columns {
        *period = profile.column(value_type).map_or(0, |it| it.period).max(*period);
    }
}
