//! Which of a profile's values the tables and graphs show.

use crate::{Profile, ValueType};

/// A profile has no value of the name that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("there is no value `{name}`, only `{}`", available.join("`, `"))]
#[non_exhaustive]
pub struct UnknownValue {
    /// The name.
    pub name: String,
    /// The names that the profile has.
    pub available: Vec<String>,
}

impl Profile {
    /// Everything that it measures.
    pub fn value_types(&self) -> impl Iterator<Item = &ValueType> {
        self.columns.iter().map(|column| &column.value_type)
    }

    /// The selected type, which the tables, flame graphs and folded stacks show. pprof holds all.
    pub fn value_type(&self) -> &ValueType {
        &self.columns[self.selected].value_type
    }

    /// Selects the type of that name.
    ///
    /// # Errors
    /// If there is none.
    pub fn select(&mut self, name: &str) -> Result<(), UnknownValue> {
        let found = self.value_types().position(|it| it.name == name);
        self.selected = found.ok_or_else(|| UnknownValue {
            name: name.into(),
            available: self.value_types().map(|it| it.name.clone()).collect(),
        })?;
        Ok(())
    }

    /// The sum of the selected value over all stacks.
    pub fn total(&self) -> u64 {
        self.columns[self.selected].total()
    }

    /// The sum of any of its values, or `None` if it has none of that type.
    pub fn total_of(&self, value_type: &ValueType) -> Option<u64> {
        self.column(value_type).map(|column| column.total())
    }
}
