//! Recognizing one execution of a process in the several formats that rocprofv3 writes it in.
//!
//! Two executions never have the same timestamps, so a hash of those identifies one.

use serde::{Deserialize, Serialize};

use super::{dispatches::mix, duration::duration, format::Format};
use crate::store::{CounterId, Detail, Dispatch};

/// One process in one file. The hashes do not depend on the order of the dispatches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fingerprint {
    pub format: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guid: Option<String>,
    /// Of the id and timestamps of every dispatch.
    dispatches: u64,
    /// Of those and the counters' ids, for the dispatches that have counters.
    counters: u64,
    #[serde(skip)]
    has_timestamps: bool,
    #[serde(skip)]
    has_dispatches_without_counters: bool,
    #[serde(skip)]
    last: Option<u64>,
}

/// What a store has already of a process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Known {
    Everything,
    /// Its counter values, and not all of its dispatches.
    Counters,
}

impl Fingerprint {
    /// `id` is the file's own.
    pub fn add(&mut self, id: u64, dispatch: &Dispatch, counters: &[(CounterId, f64)]) {
        let times = [Detail::Start, Detail::End].map(|detail| dispatch.get(detail).unwrap_or(0));
        let hash = times.into_iter().fold(mix(id), |hash, time| mix(hash ^ time));
        if self.last.replace(hash) != Some(hash) {
            self.dispatches = self.dispatches.wrapping_add(hash);
        }
        for instances in counters.chunk_by(|a, b| a.0 == b.0) {
            self.counters = self.counters.wrapping_add(mix(hash ^ u64::from(instances[0].0.0)));
        }
        self.has_timestamps |= duration(dispatch).is_some();
        self.has_dispatches_without_counters |= counters.is_empty();
    }

    /// Without timestamps, any two runs of a program look alike.
    pub fn is_distinctive(&self) -> bool {
        self.has_timestamps
    }

    /// Whether this process may be in a file of `format` too, which has these GUIDs if it has any.
    pub fn may_be_in(&self, format: Format, guids: &[String]) -> bool {
        match &self.guid {
            Some(guid) if !guids.is_empty() => guids.contains(guid),
            _ => self.format != format.name(),
        }
    }

    /// What `earlier` holds of this process, and the name of a file that has it.
    pub fn known<'a>(
        &self,
        format: Format,
        earlier: impl Iterator<Item = (&'a Self, &'a str)> + Clone,
    ) -> Option<(Known, &'a str)> {
        let mut earlier = earlier.filter(|(old, _)| old.may_be_in(format, self.guid.as_slice()));
        let dispatches = earlier.clone().find(|(old, _)| old.dispatches == self.dispatches);
        if self.counters == 0 {
            return dispatches.map(|(_, name)| (Known::Everything, name));
        }
        let (_, name) = earlier.find(|(old, _)| old.counters == self.counters)?;
        let has_more = self.has_dispatches_without_counters && dispatches.is_none();
        Some((if has_more { Known::Counters } else { Known::Everything }, name))
    }
}
