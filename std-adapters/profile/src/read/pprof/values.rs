//! What a pprof file's values measure, and which of them to show.

use std::ops::RangeInclusive;

use super::{File, Result, invalid};
use crate::{
    Profile, Unit, ValueType,
    model::Column,
    pprof::{self, Header, field},
    read::{ReadError, Weight, complete_times, error::within_limit},
};

const MAX_VALUE_TYPES: u64 = 1000;
/// In nanoseconds. Some writers put a rate or a constant where the period belongs.
const PLAUSIBLE_PERIOD: RangeInclusive<u64> = 1000..=60_000_000_000;

pub struct Values {
    /// What a 1 stands for in each of a sample's values.
    columns: Vec<Weight>,
    has_negative: Vec<bool>,
    /// What lies between two samples.
    period: Option<Weight>,
    default_name: String,
}

impl Values {
    pub fn new(file: &File<'_>, header: &Header, given: Option<&Weight>) -> Result<Self> {
        let weight = |it: &pprof::ValueType| -> Result<Weight> {
            let (name, (unit, scale)) = (file.text(it.kind)?, Unit::parse(&file.text(it.unit)?));
            let is_samples = matches!(&*name, "samples" | "sample") && unit != Unit::Nanoseconds;
            let value_type =
                if is_samples { ValueType::samples() } else { ValueType::new(name, unit) };
            Ok(Weight { value_type, scale })
        };
        let mut columns = Vec::new();
        file.each(field::SAMPLE_TYPE, |it| {
            let column = weight(it)?;
            let is_unknown = column.value_type.unit == Unit::Unknown;
            columns.push(given.filter(|_| is_unknown).cloned().unwrap_or(column));
            within_limit(columns.len() as u64, MAX_VALUE_TYPES, "values in a sample")
        })?;
        if columns.is_empty() {
            return Err(invalid("it does not say what its samples measure"));
        }
        let period = header.period_type.as_ref().map(weight).transpose()?;
        let period =
            period.map(|it| Weight { scale: it.scale.saturating_mul(header.period), ..it });
        let default_name = file.text(header.default_sample_type)?.into();
        Ok(Self { has_negative: vec![false; columns.len()], columns, period, default_name })
    }

    pub fn types(&self) -> impl Iterator<Item = ValueType> {
        self.columns.iter().map(|column| column.value_type.clone())
    }

    /// Puts a sample's values into `scaled`, in our units.
    pub fn scale(&mut self, values: &[u64], scaled: &mut Vec<u64>) -> Result<()> {
        if values.len() < self.columns.len() {
            return Err(invalid("a sample has too few values"));
        }
        scaled.clear();
        for ((value, column), has_negative) in
            values.iter().zip(&self.columns).zip(&mut self.has_negative)
        {
            let is_negative = value.cast_signed() < 0;
            *has_negative |= is_negative;
            scaled.push(if is_negative { 0 } else { value.saturating_mul(column.scale) });
        }
        Ok(())
    }

    /// Drops the values that cannot be shown, derives those that can be, and selects one.
    pub fn complete(self, profile: &mut Profile, given: Option<&Weight>) -> Result<()> {
        self.drop_negative(profile)?;
        let time_period = self.period.as_ref().filter(|it| it.value_type.is_time());
        let mut period = time_period.filter(|it| PLAUSIBLE_PERIOD.contains(&it.scale)).cloned();
        if !profile.value_types().any(ValueType::is_time) {
            let only_counts = profile.columns.len() == 1;
            period = given.filter(|it| only_counts || it.value_type.is_time()).cloned().or(period);
            self.derive_from_counts(profile, period.as_ref());
        }
        if let Some(Weight { value_type, scale }) =
            self.period.as_ref().filter(|it| !it.value_type.is_time())
        {
            let is_measured = |it: &&mut Column| {
                it.value_type == *value_type
                    || [&it.value_type.unit, &value_type.unit] == [&Unit::Bytes; 2]
            };
            profile.columns.iter_mut().filter(is_measured).for_each(|it| it.period = *scale);
        }

        let types: Vec<_> = profile.value_types().collect();
        // Where samples stand for a time, that time says more than their count.
        let is_default =
            |it: &&ValueType| it.name == self.default_name && **it != ValueType::samples();
        profile.selected = (types.iter().position(is_default))
            .or_else(|| types.iter().rposition(|it| it.is_time() && it.name.contains("cpu")))
            .or_else(|| types.iter().rposition(|it| it.is_time()))
            .or_else(|| types.iter().rposition(|it| **it != ValueType::samples()))
            .unwrap_or(0);
        let period = period.filter(|it| it.value_type.is_time()).map(|it| it.scale);
        if *profile.value_type() == ValueType::cpu()
            || profile.column(&ValueType::samples()).is_some()
        {
            complete_times(profile, period);
        }
        profile.update_coverage();
        Ok(())
    }

    /// Go's heap profile of an interval has them in the memory in use, but not in the allocations.
    fn drop_negative(&self, profile: &mut Profile) -> Result<()> {
        let mut has_negative = self.has_negative.iter();
        let dropped: Vec<_> =
            profile.columns.extract_if(.., |_| has_negative.next() == Some(&true)).collect();
        if !dropped.is_empty() && profile.value_types().all(|it| *it == ValueType::samples()) {
            return Err(ReadError::Format(
                "it has negative weights, as a difference of profiles does; give the two to `sigring diff`".into(),
            ));
        }
        let remark = |it: &Column| {
            format!("`{:.40}` is left out, since it has negative values", it.value_type.name)
        };
        profile.coverage.remarks.extend(dropped.iter().map(remark));
        Ok(())
    }

    /// Adds a column of the counts of samples times `period`, or says why there is none.
    fn derive_from_counts(&self, profile: &mut Profile, period: Option<&Weight>) {
        let Some(counts) = profile.column(&ValueType::samples()) else { return };
        if let Some(Weight { value_type, scale }) = period {
            let value_type = match value_type {
                it if it.is_time() && !it.name.contains("wall") => ValueType::cpu(),
                it if profile.column(it).is_some() => return,
                it => it.clone(),
            };
            let values = counts.values.iter().map(|count| count.saturating_mul(*scale)).collect();
            profile.columns.push(Column { value_type, values, period: *scale });
        } else if profile.columns.len() == 1 {
            let cause = match self.period.as_ref().filter(|it| it.scale > 0) {
                Some(it) if !it.value_type.is_time() => return,
                Some(it) => format!("its period of {} s cannot be right", it.scale as f64 / 1e9),
                None => "it gives no period".into(),
            };
            profile.coverage.remarks.push(format!(
                "{cause}, so its samples are shown as counts. For times, give one, as in `--unit 10ms`"
            ));
        }
    }
}
