//! Writing a gzipped pprof file.

use std::{
    io::{self, BufWriter, Write},
    time::UNIX_EPOCH,
};

use flate2::{Compression, write::GzEncoder};
use prost::Message;

use super::{Function, Header, Label, Line, Location, Mapping, Sample, ValueType, field};
use crate::{Frame, Profile, Thread, builder::nanos, interner::Interner};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let gaps = profile.coverage.gaps();
    let mut writer = Writer {
        profile,
        out: BufWriter::new(GzEncoder::new(out, Compression::default())),
        strings: Interner::default(),
        functions: Interner::default(),
    };
    writer.string("");
    let [count, time] = [("samples", "count"), ("cpu", "nanoseconds")]
        .map(|(kind, unit)| ValueType { kind: writer.string(kind), unit: writer.string(unit) });
    writer.message(field::SAMPLE_TYPE, &count)?;
    writer.message(field::SAMPLE_TYPE, &time)?;
    writer.samples()?;
    writer.mappings()?;
    writer.locations()?;

    let start = profile.start.and_then(|start| start.duration_since(UNIX_EPOCH).ok());
    let header = Header {
        time_nanos: start.map_or(0, nanos),
        duration_nanos: profile.wall_time.map_or(0, nanos),
        period_type: Some(time),
        period: 1_000_000_000_u64.checked_div(profile.coverage.hz.into()).unwrap_or(0),
        comments: gaps.iter().map(|gap| writer.string(gap)).collect(),
    };
    for text in std::mem::take(&mut writer.strings.values) {
        writer.bytes(field::STRING, text.as_bytes())?;
    }
    writer.out.write_all(&header.encode_to_vec())?;
    writer.out.into_inner()?.finish().map(drop)
}

fn id(index: u32) -> u64 {
    u64::from(index) + 1
}

struct Writer<'a, W: Write> {
    profile: &'a Profile,
    out: W,
    strings: Interner<&'a str>,
    /// pprof gives a function one file, so each pair of them is a function there.
    functions: Interner<(u64, u64)>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn bytes(&mut self, field: u64, bytes: &[u8]) -> io::Result<()> {
        const WITH_LENGTH: u8 = 2;
        let mut head = vec![(field as u8) << 3 | WITH_LENGTH];
        prost::encode_length_delimiter(bytes.len(), &mut head)?;
        self.out.write_all(&head)?;
        self.out.write_all(bytes)
    }

    fn message(&mut self, field: u64, message: &impl Message) -> io::Result<()> {
        self.bytes(field, &message.encode_to_vec())
    }

    fn string(&mut self, text: &'a str) -> u64 {
        self.strings.intern(text).into()
    }

    fn samples(&mut self) -> io::Result<()> {
        let profile = self.profile;
        let labels: Vec<_> = profile.threads.iter().map(|thread| self.labels(thread)).collect();
        profile.totals.iter().try_for_each(|total| {
            let sample = Sample {
                locations: profile.location_ids(total).map(id).collect(),
                values: vec![total.samples, total.nanos],
                labels: labels[total.thread as usize].clone(),
            };
            self.message(field::SAMPLE, &sample)
        })
    }

    fn labels(&mut self, thread: &'a Thread) -> Vec<Label> {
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

    fn mappings(&mut self) -> io::Result<()> {
        let profile = self.profile;
        // Addresses are the files' own, so each mapping starts at zero.
        let mut limits = vec![0; profile.modules.len()];
        for location in &profile.locations {
            if let Some(module) = location.module {
                let limit = &mut limits[module as usize];
                *limit = location.address.saturating_add(1).max(*limit);
            }
        }
        let mut modules: Vec<_> = (1..).zip(&profile.modules).zip(limits).collect();
        // pprof takes the first mapping for the program.
        modules.sort_by_key(|((_, it), _)| it.path.contains(".so") || it.path.starts_with('['));
        modules.into_iter().try_for_each(|((id, module), memory_limit)| {
            let (file, build_id) = (self.string(&module.path), self.string(&module.build_id));
            let mapping = Mapping {
                id,
                memory_limit,
                file,
                build_id,
                has_functions: true,
                ..Mapping::default()
            };
            self.message(field::MAPPING, &mapping)
        })
    }

    /// With the functions that they refer to.
    fn locations(&mut self) -> io::Result<()> {
        for (index, location) in (0..).zip(&self.profile.locations) {
            let location = Location {
                id: id(index),
                mapping: location.module.map_or(0, id),
                address: location.address,
                lines: location.frames.iter().rev().map(|frame| self.line(frame)).collect(),
            };
            self.message(field::LOCATION, &location)?;
        }
        for (id, (name, file)) in (1..).zip(std::mem::take(&mut self.functions.values)) {
            self.message(field::FUNCTION, &Function { id, name, system_name: 0, file })?;
        }
        Ok(())
    }

    fn line(&mut self, frame: &Frame) -> Line {
        let name = self.string(self.profile.name(frame.function));
        let (file, line) = (frame.line)
            .map_or((0, 0), |(file, line)| (self.string(&self.profile.files[file as usize]), line));
        Line { function: id(self.functions.intern((name, file))), line }
    }
}
