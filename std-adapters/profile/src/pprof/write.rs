//! Writing a gzipped pprof file.

use std::{
    io::{self, BufWriter, Write},
    time::UNIX_EPOCH,
};

use flate2::{Compression, write::GzEncoder};
use prost::Message;

use super::{
    Function, Header, Label, Line, Location, Mapping, Sample, ValueType, field, mappings::Mappings,
};
use crate::{
    Profile,
    builder::nanos,
    interner::Interner,
    model::{self, Frame, Thread},
};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let gaps = profile.coverage.gaps();
    let mut writer = Writer {
        profile,
        out: BufWriter::new(GzEncoder::new(out, Compression::default())),
        strings: Interner::default(),
        functions: Interner::default(),
    };
    writer.string("");
    for value_type in profile.value_types() {
        let value_type = writer.value_type(value_type);
        writer.message(field::SAMPLE_TYPE, &value_type)?;
    }
    writer.samples()?;
    let mappings = Mappings::new(profile);
    writer.mappings(&mappings)?;
    writer.locations(&mappings)?;

    let start = profile.start.and_then(|start| start.duration_since(UNIX_EPOCH).ok());
    let (period_type, period) = period(profile);
    let header = Header {
        time_nanos: start.map_or(0, nanos),
        duration_nanos: profile.wall_time.map_or(0, nanos),
        period_type: Some(writer.value_type(period_type)),
        period,
        comments: gaps.iter().map(|gap| writer.string(gap)).collect(),
        default_sample_type: writer.string(&profile.value_type().name),
    };
    for text in std::mem::take(&mut writer.strings.values) {
        writer.bytes(field::STRING, text.as_bytes())?;
    }
    writer.out.write_all(&header.encode_to_vec())?;
    writer.out.into_inner()?.finish().map(drop)
}

/// What lies between two samples: a type, and how much of it, or zero.
fn period(profile: &Profile) -> (&crate::ValueType, u64) {
    if let Some(time) = profile.value_types().find(|it| it.is_time()) {
        return (time, 1_000_000_000_u64.checked_div(profile.coverage.hz.into()).unwrap_or(0));
    }
    let selected = profile.value_type();
    let known = profile.columns.iter().find(|column| column.period > 0);
    let is_count = *selected == crate::ValueType::samples();
    known.map_or((selected, is_count.into()), |column| (&column.value_type, column.period))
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

    fn value_type(&mut self, value_type: &'a crate::ValueType) -> ValueType {
        ValueType { kind: self.string(&value_type.name), unit: self.string(value_type.unit.name()) }
    }

    fn samples(&mut self) -> io::Result<()> {
        let profile = self.profile;
        let labels: Vec<_> = profile.threads.iter().map(|thread| self.labels(thread)).collect();
        profile.rows.iter().enumerate().try_for_each(|(index, row)| {
            let sample = Sample {
                locations: profile.location_ids(row.call).map(id).collect(),
                values: profile.columns.iter().map(|column| column.values[index]).collect(),
                labels: labels[row.thread as usize].clone(),
            };
            self.message(field::SAMPLE, &sample)
        })
    }

    fn labels(&mut self, thread: &'a Thread) -> Vec<Label> {
        let mut labels = Vec::new();
        for (key, text) in [("thread", &*thread.name), ("process", &thread.process)] {
            if !text.is_empty() {
                labels.push(Label {
                    key: self.string(key),
                    text: self.string(text),
                    ..Label::default()
                });
            }
        }
        for (key, id) in [("pid", thread.pid), ("tid", thread.tid)] {
            if id != 0 {
                labels.push(Label { key: self.string(key), number: id.into(), ..Label::default() });
            }
        }
        labels.extend(thread.labels.iter().map(|label| self.label(label)));
        labels
    }

    fn label(&mut self, label: &model::Label) -> Label {
        let profile = self.profile;
        let (key, value) = (self.string(profile.string(label.key)), profile.string(label.value));
        match label.unit.zip(value.parse().ok()) {
            Some((unit, number)) => {
                Label { key, text: 0, number, unit: self.string(profile.string(unit)) }
            }
            None => Label { key, text: self.string(value), ..Label::default() },
        }
    }

    fn mappings(&mut self, mappings: &Mappings) -> io::Result<()> {
        mappings.in_order().into_iter().try_for_each(|it| {
            let module = &self.profile.modules[it.module as usize];
            let addresses = it.addresses(self.profile);
            let mapping = Mapping {
                id: it.id,
                memory_start: addresses.start,
                memory_limit: addresses.end,
                file_offset: it.segment.offset,
                file: self.string(&module.path),
                build_id: self.string(&module.build_id),
                has_functions: it.has_functions,
            };
            self.message(field::MAPPING, &mapping)
        })
    }

    /// With the functions that they refer to.
    fn locations(&mut self, mappings: &Mappings) -> io::Result<()> {
        for (index, location) in (0..).zip(&self.profile.locations) {
            let mapping = mappings.of(self.profile, location);
            let location = Location {
                id: id(index),
                mapping: mapping.map_or(0, |it| it.id),
                address: location.address.wrapping_add(mapping.map_or(0, |it| it.bias)),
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
            .map_or((0, 0), |(file, line)| (self.string(self.profile.string(file)), line));
        Line { function: id(self.functions.intern((name, file))), line }
    }
}
