//! The GPU, from rocprofv3's `agent_info.csv` or rocprofiler-compute's `sysinfo.csv`.

use std::{collections::BTreeMap, io::Read};

use csv::{ByteRecord, StringRecord};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::{Error, columns::key, lines::Rows, number};
use crate::store::Store;

/// What is known of a GPU.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Device {
    /// Such as `gfx942`.
    pub target: Option<String>,
    /// By their names in counter definitions, such as `simd_count`. One with the name of a
    /// definition, such as `CU_NUM`, takes its place.
    pub constants: BTreeMap<String, f64>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(with = "Stored")]
    device: Device,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Device")]
struct Stored {
    target: Option<String>,
    constants: BTreeMap<String, f64>,
}

impl Device {
    /// All that the GPUs whose files were imported into `store` agree on.
    pub fn of(store: &Store) -> Self {
        noted(store).reduce(Self::common).unwrap_or_default()
    }

    pub(super) fn into_note(mut self) -> String {
        complete(&mut self);
        serde_json::json!(Note { device: self }).to_string()
    }

    fn common(mut self, other: Self) -> Self {
        self.constants.retain(|name, value| other.constants.get(name) == Some(value));
        self.target.take_if(|target| other.target.as_ref() != Some(target));
        self
    }
}

pub(super) fn noted(store: &Store) -> impl Iterator<Item = Device> {
    let notes = store.notes().into_iter();
    notes.filter_map(|note| Some(serde_json::from_str::<Note>(&note).ok()?.device))
}

/// Each constant, and its columns in lower case without punctuation.
const CONSTANTS: [(&str, &[&str]); 15] = [
    ("array_count", &["arraycount"]),
    ("cu_count", &["cucount", "cupergpu", "numcu"]),
    ("cu_per_simd_array", &["cupersimdarray"]),
    ("gds_size_in_kb", &["gdssizeinkb"]),
    ("lds_size_in_kb", &["ldssizeinkb"]),
    ("max_engine_clk_fcompute", &["maxengineclkfcompute", "maxsclk", "sclk"]),
    ("max_slots_scratch_cu", &["maxslotsscratchcu"]),
    ("max_waves_per_cu", &["maxwavespercu"]),
    ("max_waves_per_simd", &["maxwavespersimd"]),
    ("num_shader_banks", &["numshaderbanks", "sepergpu", "numse"]),
    ("num_xcc", &["numxcc", "numxcd"]),
    ("simd_arrays_per_engine", &["simdarraysperengine"]),
    ("simd_count", &["simdcount"]),
    ("simd_per_cu", &["simdpercu", "numsimd"]),
    ("wave_front_size", &["wavefrontsize", "wavesize"]),
];
const TARGET: &[&str] = &["gpuarch", "gpusoc", "name"];

pub(super) fn is_constant(name: &str) -> bool {
    CONSTANTS.iter().any(|constant| constant.0 == name)
}

pub(super) fn is_header(cells: &ByteRecord) -> bool {
    let mut keys = cells.iter().map(|cell| key(&String::from_utf8_lossy(cell)));
    keys.any(|key| ["agenttype", "simdcount", "gpuarch", "gpusoc"].contains(&key.as_str()))
}

/// What a store keeps of the GPUs in a file: of those among `agents`, if any are.
pub(super) fn note(csv: impl Read, agents: &HashSet<u64>) -> Result<Option<String>, Error> {
    let (mut rows, mut row) = (Rows::new(csv, is_header)?, StringRecord::new());
    rows.next(&mut row)?;
    let header: Vec<_> = row.iter().map(key).collect();
    let column = |keys: &[&str]| keys.iter().find_map(|key| header.iter().position(|it| it == key));
    let (mut used, mut all) = (None, None);
    while rows.next(&mut row)?.is_some() {
        let cell = |keys| row.get(column(keys)?).map(str::trim).filter(|it| !number::is_blank(it));
        let target = TARGET.chunks(1).filter_map(cell).map(str::to_ascii_lowercase).next();
        let target = target.filter(|target| target.starts_with("gfx"));
        if target.is_none()
            && !cell(&["agenttype"]).is_some_and(|it| it.eq_ignore_ascii_case("gpu"))
        {
            continue;
        }
        let mut device = Device { target, constants: BTreeMap::new() };
        for (name, cell) in CONSTANTS.iter().filter_map(|&(name, keys)| Some((name, cell(keys)?))) {
            // One that cannot be read is asked for by the metric that needs it, if there is one.
            if let Some((value, true)) = number::integer(cell) {
                device.constants.insert(name.into(), value as f64);
            }
        }
        complete(&mut device);
        let agent = cell(&["logicalnodeid", "nodeid"]).and_then(number::integer);
        let is_used = agent.is_some_and(|(agent, _)| agents.contains(&agent));
        for known in [&mut all].into_iter().chain(is_used.then_some(&mut used)) {
            *known = known.take().into_iter().chain([device.clone()]).reduce(Device::common);
        }
    }
    Ok(used.or(all).map(Device::into_note))
}

/// Adds what `sysinfo.csv` leaves to be worked out.
fn complete(Device { target, constants }: &mut Device) {
    let get = |name| constants.get(name).copied();
    let simds = get("cu_count").zip(get("simd_per_cu")).map(|(cus, each)| cus * each);
    let arrays_each =
        if target.as_ref().is_some_and(|it| it.starts_with("gfx9")) { 1.0 } else { 2.0 };
    let arrays_each = get("simd_arrays_per_engine").unwrap_or(arrays_each);
    let arrays = get("num_shader_banks").map(|engines| engines * arrays_each);
    for (name, value) in [
        ("simd_count", simds),
        ("array_count", arrays),
        ("simd_arrays_per_engine", arrays.map(|_| arrays_each)),
    ] {
        if let Some(value) = value {
            constants.entry(name.into()).or_insert(value);
        }
    }
}
