//! ROCm's `counter_defs.yaml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    io::Read,
    path::PathBuf,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    counters::{Error, error::excerpt, number},
    rocm,
};

/// Fifty times ROCm's own.
const MAX_BYTES: u64 = 16 << 20;
const MAX_NODES: usize = 1 << 21;

/// The counters and metrics of one GPU target.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub(super) target: String,
    pub(super) by_name: BTreeMap<String, Definition>,
    /// The other targets of each name, for a message.
    pub(super) elsewhere: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub(super) enum Definition {
    /// Only ROCm's own file says which event it is.
    Hardware(Option<HardwareEvent>),
    Derived(String),
}

#[derive(Clone, Debug)]
pub(super) struct HardwareEvent {
    pub block: String,
    pub number: u32,
}

/// From ROCm 7 on.
#[derive(Deserialize)]
struct File {
    #[serde(rename = "rocprofiler-sdk")]
    sdk: Option<Counters>,
}

#[derive(Deserialize)]
struct Counters {
    counters: Vec<Counter>,
}

#[derive(Deserialize)]
struct Counter {
    name: String,
    #[serde(default)]
    definitions: Vec<Entry>,
}

/// Before that, a map of these by name. Their keys are like `gfx90a/gfx942`.
#[derive(Deserialize)]
struct EarlyCounter {
    architectures: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    architectures: Vec<String>,
    block: Option<String>,
    event: Option<String>,
    expression: Option<String>,
}

impl Definitions {
    /// Reads the definitions for `target`, such as `gfx942`. An expression is parsed only when it
    /// is used, so one that this release cannot read spoils no other.
    ///
    /// # Errors
    ///
    /// [`Error::Definitions`] if the file is not one of definitions, is too large, or has none for
    /// `target`. [`Error::Input`] if it cannot be read.
    pub fn read(yaml: impl Read, target: &str) -> Result<Self, Error> {
        let target = Self::plain_target(target);
        let mut by_name = BTreeMap::new();
        let mut elsewhere: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (name, entry) in entries(&text(yaml)?)? {
            if entry.architectures.contains(&target) {
                let definition = entry.definition().ok_or_else(|| {
                    let name = excerpt(&name);
                    Error::Definitions(format!(
                        "{name} needs an expression, or a block and an event"
                    ))
                })?;
                by_name.insert(name, definition);
            } else {
                elsewhere.entry(name).or_default().extend(entry.architectures);
            }
        }
        if by_name.is_empty() {
            let others = listed(&elsewhere.into_values().flatten().collect());
            let cause =
                format!("nothing is defined for {}; its targets: {others}", excerpt(&target));
            return Err(Error::Definitions(cause));
        }
        Ok(Self { target, by_name, elsewhere })
    }

    /// `gfx90a` for `GFX90A:xnack-`.
    pub(super) fn plain_target(target: &str) -> String {
        target.split(':').next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// The file of a ROCm installation: in `$ROCPROFILER_METRICS_PATH`, or under `$ROCM_PATH`,
    /// `$ROCM_HOME`, the `rocprofv3` or `hipcc` on `$PATH`, `/opt/rocm` or the last `/opt/rocm-*`.
    pub fn installed() -> Option<PathBuf> {
        let named = env::var_os("ROCPROFILER_METRICS_PATH").filter(|it| !it.is_empty());
        let shared = rocm::roots().into_iter().map(|root| root.join("share/rocprofiler-sdk"));
        let folders = named.map(PathBuf::from).into_iter().chain(shared);
        let names = ["counter_defs.yaml", "config.yaml"];
        folders.flat_map(|folder| names.map(|name| folder.join(name))).find(|file| file.is_file())
    }
}

impl Entry {
    fn definition(&self) -> Option<Definition> {
        match self.expression.as_ref().filter(|text| !text.trim().is_empty()) {
            Some(text) => Some(Definition::Derived(text.clone())),
            None => Some(Definition::Hardware(Some(HardwareEvent {
                block: self.block.clone()?,
                number: number::integer(self.event.as_ref()?)?.0.try_into().ok()?,
            }))),
        }
    }
}

pub(super) fn listed(targets: &BTreeSet<String>) -> String {
    let targets: Vec<_> = targets.iter().take(100).map(String::as_str).collect();
    if targets.is_empty() { "none".into() } else { targets.join(", ") }
}

fn text(yaml: impl Read) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let yaml = DecodeReaderBytesBuilder::new().strip_bom(true).build(yaml);
    yaml.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(Error::Input)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::Definitions(format!("the file is over {} MiB", MAX_BYTES >> 20)));
    }
    // Names and expressions are ASCII, and descriptions are not used.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn entries(text: &str) -> Result<Vec<(String, Entry)>, Error> {
    let mut entries = Vec::new();
    if let Some(Counters { counters }) = parse::<File>(text)?.sdk {
        for Counter { name, definitions } in counters {
            entries.extend(definitions.into_iter().map(|entry| (name.clone(), entry)));
        }
        return Ok(entries);
    }
    for (name, counter) in parse::<BTreeMap<String, EarlyCounter>>(text)? {
        entries.extend(counter.architectures.into_iter().map(|(targets, entry)| {
            let architectures = targets.split('/').map(|target| target.trim().into()).collect();
            (name.clone(), Entry { architectures, ..entry })
        }));
    }
    Ok(entries)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::FirstWins,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Error::Definitions(format!("not a file of counter definitions: {error}")))
}
