//! `*_pc_sampling_*.csv`, which has a row for each sample, and neither addresses nor kernel names.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use csv::{ByteRecord, StringRecord};
use hashbrown::HashMap;

use super::stacks::{Site, Stacks, State};
use crate::{
    counters::{
        Error,
        columns::key,
        error::excerpt,
        lines::{self, Rows},
        number,
        runs::ENDINGS,
        source,
    },
    store::KernelId,
};

fn is_header(cells: &ByteRecord) -> bool {
    let has = |wanted| cells.iter().any(|cell| key(&String::from_utf8_lossy(cell)) == wanted);
    has("instruction") && has("sampletimestamp")
}

pub(super) fn has_header(csv: impl Read) -> bool {
    Rows::new(csv, is_header).is_ok()
}

/// The kernel of each dispatch.
#[derive(Default)]
pub(super) struct KernelNames {
    kernels: HashMap<u64, KernelId>,
    names: HashMap<KernelId, Arc<str>>,
}

impl KernelNames {
    /// A file of the same process, in any format that `counters` imports, and that format's rank.
    pub fn file(samples: &Path) -> Option<(usize, PathBuf)> {
        let prefix = super::Kind::Csv.prefix(samples).unwrap_or_default();
        ENDINGS.iter().rev().enumerate().find_map(|(rank, end)| {
            let paths = ["", ".gz"].map(|gz| samples.with_file_name([&prefix, *end, gz].concat()));
            Some((rank, paths.into_iter().find(|it| it.is_file())?))
        })
    }

    pub fn beside(samples: &Path) -> Result<Self, super::Error> {
        let Some((_, trace)) = Self::file(samples) else { return Ok(Self::default()) };
        let mut kernels = HashMap::new();
        let store = source::for_each_dispatch(&trace, |it| _ = kernels.insert(it.id, it.kernel));
        let store = store.map_err(|error| super::Error::of_reader(error).within(&trace))?;
        let names = kernels.values().filter_map(|&id| Some((id, store.kernel_name(id)?))).collect();
        Ok(Self { kernels, names })
    }
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    kernel: Option<KernelId>,
    instruction: String,
    comment: String,
    state: State,
}

pub(super) fn add(csv: impl Read, names: &KernelNames, stacks: &mut Stacks) -> Result<(), Error> {
    let mut rows = Rows::new(csv, is_header)?;
    let (mut header, mut row) = (StringRecord::new(), StringRecord::new());
    rows.next(&mut header)?;
    let keys: Vec<_> = header.iter().map(key).collect();
    let named = keys.iter().rposition(|key| !key.is_empty()).map_or(0, |last| last + 1);
    let [timestamp, dispatch, instruction, comment, issued, reason] = [
        "sampletimestamp",
        "dispatchid",
        "instruction",
        "instructioncomment",
        "waveissuedinstruction",
        "stallreason",
    ]
    .map(|wanted| keys.iter().position(|key| key == wanted));

    let mut counts: HashMap<Key, u64> = HashMap::new();
    while let Some(line) = rows.next(&mut row)? {
        if lines::repeats(&header, &row) || !lines::is_data(&row, named, line)? {
            continue;
        }
        let cell = |column: Option<usize>| {
            Some(row[column?].trim()).filter(|cell| !number::is_blank(cell) || *cell == "NONE")
        };
        let whole = |column: Option<usize>| {
            let Some((column, text)) = column.zip(cell(column)) else { return Ok(None) };
            let flag = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
            let value = flag.map(|flag| flag as u64).or(number::integer(text).map(|it| it.0));
            value.map(Some).ok_or_else(|| {
                let (text, name) = (excerpt(text), excerpt(&header[column]));
                Error::Row { line, cause: format!("{text} in column {name} is not a whole number") }
            })
        };
        // A row of totals or a remark must not pass for a sample.
        if whole(timestamp)?.is_none() {
            return Err(Error::Row { line, cause: "the sample has no Sample_Timestamp".into() });
        }
        let state = match whole(issued)? {
            None => State::Unknown,
            Some(0) => State::stalled(cell(reason).unwrap_or_default()),
            // Its row has a reason all the same.
            Some(_) => State::Issued,
        };
        let key = Key {
            kernel: whole(dispatch)?.and_then(|id| names.kernels.get(&id).copied()),
            instruction: cell(instruction).unwrap_or_default().into(),
            comment: cell(comment).unwrap_or_default().into(),
            state,
        };
        *counts.entry(key).or_default() += 1;
    }

    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    for (Key { kernel, instruction, comment, state }, count) in &counts {
        let kernel = kernel.and_then(|id| names.names.get(&id)).map_or("", |name| name);
        stacks.add(Site { kernel, address: None, instruction, comment }, state, *count);
    }
    Ok(())
}
