//! What each column of a counter file means.

use csv::{ByteRecord, StringRecord};

use super::{error::excerpt, names};
use crate::store::Detail;

const MAX_COLUMNS: usize = 100_000;

// Names are compared in lower case, without punctuation. In each list the first that is found wins.
const DISPATCH: &[&str] = &["dispatchid", "index"];
const KERNEL: &[&str] = &["kernelname"];
const COUNTER_NAME: &[&str] = &["countername"];
const COUNTER_VALUE: &[&str] = &["countervalue"];

/// Each detail, its column in an export, and its names on import.
pub(super) const DETAILS: [(Detail, &str, &[&str]); 16] = [
    (Detail::Start, "Start_Timestamp", &["starttimestamp", "beginns"]),
    (Detail::End, "End_Timestamp", &["endtimestamp", "endns"]),
    (Detail::Agent, "Agent_Id", &["agentid", "gpuid"]),
    (Detail::Queue, "Queue_Id", &["queueid"]),
    (Detail::Process, "Process_Id", &["processid", "pid"]),
    (Detail::Thread, "Thread_Id", &["threadid", "tid"]),
    (Detail::Correlation, "Correlation_Id", &["correlationid"]),
    (Detail::GridSize, "Grid_Size", &["gridsize", "grd"]),
    (Detail::WorkgroupSize, "Workgroup_Size", &["workgroupsize", "wgr"]),
    (
        Detail::LdsSize,
        "LDS_Block_Size",
        &["ldsblocksize", "ldsperworkgroup", "lds", "groupsegmentsize"],
    ),
    (
        Detail::ScratchSize,
        "Scratch_Size",
        &["scratchsize", "scratchperworkitem", "scr", "privatesegmentsize"],
    ),
    (Detail::Vgprs, "VGPR_Count", &["vgprcount", "archvgpr", "vgpr"]),
    (Detail::AccumVgprs, "Accum_VGPR_Count", &["accumvgprcount", "accumvgpr"]),
    (Detail::Sgprs, "SGPR_Count", &["sgprcount", "sgpr"]),
    (Detail::WaveSize, "Wave_Size", &["wavesize"]),
    (Detail::Handle, "Request_Handle", &["requesthandle"]),
];

/// Columns that are neither counters nor kept. pandas calls a nameless column `Unnamed: 0`.
#[rustfmt::skip]
const PASSED_OVER: &[&str] = &[
    "", "unnamed", "obj", "sig", "fbar", "queueindex", "xccindex", "kernelid", "streamid", "kind",
    "guid", "node", "dispatchns", "completens", "durationns",
];

/// The details that a trace has as a column for each dimension.
const VOLUMES: [(Detail, [&str; 3]); 2] = [
    (Detail::GridSize, ["gridsizex", "gridsizey", "gridsizez"]),
    (Detail::WorkgroupSize, ["workgroupsizex", "workgroupsizey", "workgroupsizez"]),
];

/// Columns that a kernel trace has and a counter file does not.
const OF_A_TRACE: &[&str] = &["kind", "gridsizex", "workgroupsizex", "privatesegmentsize"];

pub(super) const NO_COUNTERS: &str =
    "the header has no counter columns, nor a kernel trace's Start_Timestamp and End_Timestamp";

pub(super) enum Shape {
    /// A row for each value.
    Long { name: usize, value: usize },
    /// A row for each dispatch, and a column for each counter.
    Wide { counters: Vec<usize> },
    /// A row for each dispatch, and no counters.
    Trace,
}

/// Indices of columns.
pub(super) struct Columns {
    pub dispatch: usize,
    pub kernel: usize,
    pub guid: Option<usize>,
    pub details: Vec<(Detail, usize)>,
    /// The factors of the details that have no column of their own.
    pub factors: Vec<(Detail, usize)>,
    pub shape: Shape,
    /// The cells that a row must have. Any beyond are nameless.
    pub named: usize,
}

struct Name<'a> {
    /// Without the number of a repeat.
    stem: &'a str,
    key: String,
    /// Joining passes repeats their columns, as `obj_1` or `obj.1`.
    repeat: bool,
}

/// A column's name in lower case, without punctuation.
pub(crate) fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

impl<'a> Name<'a> {
    fn new(cell: &'a str) -> Self {
        let cell = cell.trim();
        let repeated = names::without_repeat(cell);
        let stem = repeated.unwrap_or(cell);
        Self { stem, key: key(stem), repeat: repeated.is_some() }
    }

    fn is_in(&self, keys: &[&str]) -> bool {
        keys.contains(&self.key.as_str())
    }

    fn is_counter(&self) -> bool {
        let lists = DETAILS.iter().map(|detail| detail.2).chain(VOLUMES.iter().map(|it| &it.1[..]));
        let is_id = ["_id", " id", "-id"].iter().any(|id| self.stem.to_lowercase().ends_with(id));
        let is_listed = lists.chain([DISPATCH, KERNEL, PASSED_OVER]).any(|keys| self.is_in(keys));
        !is_listed && !is_id && !self.is_time()
    }

    /// `Duration`, `Kernel_Time_us` and `End (ns)`, but not the metric `WaveDuration`.
    fn is_time(&self) -> bool {
        const OF: &[&str] = &["", "kernel", "dispatch", "gpu", "total", "queue", "submit"];
        const WHAT: &[&str] = &[
            "",
            "dur",
            "duration",
            "elapsed",
            "exec",
            "execution",
            "run",
            "start",
            "begin",
            "end",
        ];
        const TIME: &[&str] = &["", "time", "timestamp"];
        const UNIT: &[&str] =
            &["", "s", "ms", "us", "µs", "μs", "ns", "sec", "msec", "usec", "nsec"];
        fn spells(key: &str, parts: &[&[&str]]) -> bool {
            let Some((words, later)) = parts.split_first() else { return key.is_empty() };
            words.iter().filter_map(|word| key.strip_prefix(word)).any(|rest| spells(rest, later))
        }
        spells(&self.key, &[OF, WHAT, TIME, UNIT]) && !spells(&self.key, &[OF, UNIT])
    }

    /// AMD's counters have capitals inside a word, as `SQ_WAVES` and `FetchSize` do. The columns
    /// of its traces do not.
    fn is_spelled_as_a_counter(&self) -> bool {
        let mut pairs = self.stem.as_bytes().windows(2);
        pairs.any(|pair| pair[0].is_ascii_alphanumeric() && pair[1].is_ascii_uppercase())
            || self.key == "wavefronts"
    }
}

pub(super) fn is_header(cells: &ByteRecord) -> bool {
    let cells: Vec<_> = cells.iter().take(MAX_COLUMNS).map(String::from_utf8_lossy).collect();
    let names: Vec<_> = cells.iter().map(|cell| Name::new(cell)).collect();
    [KERNEL, DISPATCH].iter().all(|keys| find(&names, keys).is_some())
}

fn find(names: &[Name], keys: &[&str]) -> Option<usize> {
    let with = |key, repeat| names.iter().position(|name| name.key == key && name.repeat == repeat);
    keys.iter().find_map(|&key| with(key, false).or_else(|| with(key, true)))
}

impl Columns {
    pub fn new(header: &StringRecord) -> Result<Self, String> {
        if header.len() > MAX_COLUMNS {
            return Err(format!("the header has over {MAX_COLUMNS} columns"));
        }
        let names: Vec<_> = header.iter().map(Name::new).collect();
        let only = |keys| {
            let mut found = (0..names.len()).filter(|&column| names[column].is_in(keys));
            match (found.next(), found.next()) {
                (_, Some(twin)) => Err(format!("the header has {} twice", excerpt(&header[twin]))),
                (first, None) => Ok(first),
            }
        };
        let details =
            DETAILS.iter().filter_map(|&(detail, _, keys)| Some((detail, find(&names, keys)?)));
        let details: Vec<_> = details.collect();
        let has = |wanted| details.iter().any(|&(detail, _)| detail == wanted);
        let volumes = VOLUMES.iter().filter(|&&(detail, _)| !has(detail));
        let factors = volumes.flat_map(|&(detail, keys)| keys.map(|key| (detail, key)));
        let factors = factors.filter_map(|(detail, key)| Some((detail, find(&names, &[key])?)));
        let shape = match (only(COUNTER_NAME)?, only(COUNTER_VALUE)?) {
            (Some(name), Some(value)) => Shape::Long { name, value },
            (Some(_), None) => return Err("the header has no Counter_Value column".into()),
            (None, Some(_)) => return Err("the header has no Counter_Name column".into()),
            (None, None) => {
                let counters: Vec<_> =
                    (0..names.len()).filter(|&c| names[c].is_counter()).collect();
                let is_trace = names.iter().any(|name| name.is_in(OF_A_TRACE));
                if counters.iter().any(|&c| !is_trace || names[c].is_spelled_as_a_counter()) {
                    Shape::Wide { counters }
                } else if has(Detail::Start) && has(Detail::End) {
                    Shape::Trace
                } else {
                    return Err(NO_COUNTERS.into());
                }
            }
        };
        Ok(Self {
            dispatch: find(&names, DISPATCH).ok_or("the header has no Dispatch_Id column")?,
            kernel: find(&names, KERNEL).ok_or("the header has no Kernel_Name column")?,
            guid: find(&names, &["guid"]),
            factors: factors.collect(),
            details,
            shape,
            named: names.iter().rposition(|name| !name.key.is_empty()).map_or(0, |last| last + 1),
        })
    }

    /// The columns that say which dispatch a row is about.
    pub fn of_dispatch(&self) -> impl Iterator<Item = usize> {
        self.details
            .iter()
            .map(|detail| detail.1)
            .chain([self.dispatch, self.kernel])
            .chain(self.guid)
    }
}
