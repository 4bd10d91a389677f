//! The gzipped protocol buffer that `go tool pprof` reads. Field numbers are those of its
//! `profile.proto`, where ids start at 1 and strings are indices into one table.

use std::{
    io::{self, Write},
    time::UNIX_EPOCH,
};

use flate2::{Compression, write::GzEncoder};
use hashbrown::HashMap;
use prost::Message;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
    #[prost(uint64, tag = "3")]
    number: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

#[derive(Default)]
struct Builder {
    message: Profile,
    string_ids: HashMap<String, u64>,
    /// pprof gives a function one file, so each pair of them is a function there.
    function_ids: HashMap<(u64, u64), u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        *self.string_ids.entry_ref(text).or_insert_with(|| {
            self.message.strings.push(text.into());
            self.message.strings.len() as u64 - 1
        })
    }

    fn labels(&mut self, thread: &super::Thread) -> Vec<Label> {
        let labels = [
            ("thread", &*thread.name, 0),
            ("process", &thread.process, 0),
            ("pid", "", thread.pid),
            ("tid", "", thread.tid),
        ];
        (labels.into_iter())
            .filter(|(_, text, number)| !text.is_empty() || *number != 0)
            .map(|(key, text, number)| Label {
                key: self.string(key),
                text: self.string(text),
                number: number.into(),
            })
            .collect()
    }

    fn line(&mut self, profile: &super::Profile, frame: &super::Frame) -> Line {
        let name = self.string(&profile.functions[frame.function as usize].name);
        let (file, line) = frame
            .line
            .map_or((0, 0), |(file, line)| (self.string(&profile.files[file as usize]), line));
        let function = *self.function_ids.entry((name, file)).or_insert_with(|| {
            let id = self.message.functions.len() as u64 + 1;
            self.message.functions.push(Function { id, name, file });
            id
        });
        Line { function, line }
    }
}

pub(super) fn write(profile: &super::Profile, out: &mut dyn Write) -> io::Result<()> {
    let id = |index: u32| u64::from(index) + 1;
    let mut builder = Builder::default();
    builder.string("");
    let [count, time] = [("samples", "count"), ("cpu", "nanoseconds")]
        .map(|(kind, unit)| ValueType { kind: builder.string(kind), unit: builder.string(unit) });

    // Addresses are the files' own, so each mapping starts at zero.
    let mut mappings: Vec<_> = (1..)
        .zip(&profile.modules)
        .map(|(id, module)| {
            let (file, build_id) = (builder.string(&module.path), builder.string(&module.build_id));
            Mapping { id, memory_limit: 0, file, build_id, has_functions: true }
        })
        .collect();
    let mut locations = Vec::new();
    for (index, location) in (0..).zip(&profile.locations) {
        let address = location.address;
        if let Some(module) = location.module {
            let limit = &mut mappings[module as usize].memory_limit;
            *limit = address.saturating_add(1).max(*limit);
        }
        let lines =
            location.frames.iter().rev().map(|frame| builder.line(profile, frame)).collect();
        locations.push(Location {
            id: id(index),
            mapping: location.module.map_or(0, id),
            address,
            lines,
        });
    }
    // pprof takes the first mapping for the program.
    mappings.sort_by_key(|mapping| {
        let path = &builder.message.strings[mapping.file as usize];
        path.contains(".so") || path.starts_with('[')
    });

    let labels: Vec<_> = profile.threads.iter().map(|thread| builder.labels(thread)).collect();
    let samples = (profile.totals.iter())
        .map(|total| Sample {
            locations: profile.location_ids(total).map(id).collect(),
            values: vec![total.samples, total.nanos],
            labels: labels[total.thread as usize].clone(),
        })
        .collect();
    let comments = profile.coverage.gaps().iter().map(|gap| builder.string(gap)).collect();

    let message = Profile {
        sample_types: vec![count, time],
        samples,
        mappings,
        locations,
        period_type: Some(time),
        period: 1_000_000_000_u64.checked_div(profile.coverage.hz.into()).unwrap_or(0),
        time_nanos: profile
            .start
            .and_then(|start| start.duration_since(UNIX_EPOCH).ok())
            .map_or(0, super::builder::nanos),
        duration_nanos: profile.wall_time.map_or(0, super::builder::nanos),
        comments,
        ..builder.message
    };
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.finish().map(drop)
}
