//! The definitions that rocprofv3's database and JSON carry, as a store's notes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::definitions::{Definition, Definitions};
use crate::store::{MAX_NAME_BYTES, Store};

/// JSON may take six bytes for one.
const MAX_TEXT_IN_NOTE: usize = MAX_NAME_BYTES / 8;

#[derive(Serialize, Deserialize)]
struct Note {
    definitions: Carried,
}

#[derive(Serialize, Deserialize)]
struct Carried {
    target: String,
    /// Empty for a hardware counter.
    expressions: BTreeMap<String, String>,
}

/// As many notes as the names and their expressions need.
pub(in crate::counters) fn notes<'a>(
    target: &str,
    expressions: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<String> {
    let (mut parts, mut bytes): (Vec<BTreeMap<_, _>>, _) = (Vec::new(), 0);
    for (name, expression) in expressions.collect::<BTreeMap<_, _>>() {
        let size = name.len() + expression.len() + 1;
        if parts.is_empty() || bytes + size > MAX_TEXT_IN_NOTE {
            parts.push(BTreeMap::new());
            bytes = 0;
        }
        bytes += size;
        parts.last_mut().and_then(|part| part.insert(name.into(), expression.into()));
    }
    let note = |expressions| Note { definitions: Carried { target: target.into(), expressions } };
    parts.into_iter().map(|part| serde_json::json!(note(part)).to_string()).collect()
}

impl Definitions {
    /// Those that the files imported into `store` carried for `target`, without any on which two
    /// files disagree. They lack the events' numbers, so they serve
    /// [`metrics`](super::metrics) and not [`plan`](super::plan).
    pub fn of(store: &Store, target: &str) -> Self {
        let target = Self::plain_target(target);
        let notes = store.notes().into_iter();
        let notes = notes.filter_map(|note| serde_json::from_str::<Note>(&note).ok());
        let mut variants: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for note in notes.filter(|note| note.definitions.target == target) {
            for (name, expression) in note.definitions.expressions {
                variants.entry(name).or_default().insert(expression);
            }
        }
        let agreed = variants.into_iter().filter(|(_, variants)| variants.len() == 1);
        let by_name = agreed.filter_map(|(name, mut variants)| {
            let text = Some(variants.pop_first()?).filter(|text| !text.is_empty());
            Some((name, text.map_or(Definition::Hardware(None), Definition::Derived)))
        });
        Self { by_name: by_name.collect(), target, elsewhere: BTreeMap::new() }
    }

    /// These, and those of `others` whose names these lack.
    #[must_use]
    pub fn or(mut self, others: Self) -> Self {
        for (name, definition) in others.by_name {
            self.by_name.entry(name).or_insert(definition);
        }
        self.elsewhere.extend(others.elsewhere);
        self.target = if self.target.is_empty() { others.target } else { self.target };
        self
    }
}
