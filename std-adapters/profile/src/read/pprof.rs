//! Reading an unpacked pprof file.

use std::{
    borrow::Cow,
    cell::Cell,
    fmt::Display,
    io::Read,
    time::{Duration, UNIX_EPOCH},
};

use hashbrown::HashMap;
use prost::Message;

use super::{Facts, ReadError, Reader, error::within_limit, estimate_period};
use crate::{
    Frame,
    builder::Builder,
    pprof::{Function, Header, Label, Location, Mapping, Sample, ValueType, field},
};

type Result<T> = std::result::Result<T, ReadError>;

/// The format's own limit.
const MOST_BYTES: u64 = 2 << 30;
const MOST_COLUMNS: u64 = 1000;
/// A few bytes can refer to a long name or to many inlined frames. A file may use this many bytes
/// of names, and frames, and as many again as `USES_PER_BYTE` times its size.
const FREE_USES: u64 = 32 << 20;
const USES_PER_BYTE: u64 = 8;

pub(super) fn read(reader: &mut Reader, input: impl Read) -> Result<Facts> {
    let mut bytes = Vec::new();
    input.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    within_limit(bytes.len() as u64, MOST_BYTES, "bytes in a pprof file")?;
    let file = File::open(&bytes)?;
    let header = Header::decode(&*bytes).map_err(|cause| damaged("in its header", cause))?;
    let mut facts = Facts {
        start: UNIX_EPOCH
            .checked_add(Duration::from_nanos(header.time_nanos))
            .filter(|it| *it != UNIX_EPOCH),
        wall_time: (header.duration_nanos > 0).then(|| Duration::from_nanos(header.duration_nanos)),
        ..Facts::default()
    };
    for comment in header.comments {
        file.spend(size_of::<String>() as u64)?;
        facts.remarks.push(file.text(comment)?.into());
    }
    if let Some(period) = header.period_type {
        let unit = nanos_in(&file.text(period.unit)?).unwrap_or(0);
        facts.period = header.period.saturating_mul(unit).min(i64::MAX as u64);
    }
    let columns = file.columns(&mut facts, reader.unit)?;
    let locations = file.locations(&mut reader.builder)?;

    let (mut threads, mut stack, mut uncounted) = (HashMap::new(), Vec::new(), Vec::new());
    file.each(field::SAMPLE, |sample: &Sample| {
        let value = |column: usize| match sample.values.get(column) {
            None => Err(invalid("a sample has too few values")),
            Some(value) if value.cast_signed() < 0 => Err(ReadError::Format(
                "it has negative weights, as a difference of profiles does; give the two to `sigring diff`".into(),
            )),
            Some(value) => Ok(*value),
        };
        let nanos = value(columns.time)?.saturating_mul(columns.unit);
        if nanos == 0 {
            return Ok(());
        }
        let mut frames = 0;
        stack.clear();
        for id in sample.locations.iter().rev() {
            let (location, inlined) = locations.get(id).ok_or_else(|| invalid(format!("there is no location {id}")))?;
            stack.push(*location);
            frames += u64::from(*inlined);
        }
        file.spend(frames)?;
        reader.admit(frames, nanos)?;
        let thread = file.thread(&sample.labels, &mut threads, &mut reader.builder)?;
        let call = reader.builder.stack(stack.iter().copied());
        match columns.count {
            Some(column) => reader.builder.add(thread, call, value(column)?.max(1), nanos),
            None => uncounted.push((thread, call, nanos)),
        }
        Ok(())
    })?;
    if facts.period == 0 && columns.count.is_none() {
        (facts.period, facts.is_estimate) = (estimate_period(&uncounted), true);
    }
    reader.add_uncounted(&uncounted, facts.period);
    Ok(facts)
}

fn damaged(place: impl Display, cause: impl Display) -> ReadError {
    ReadError::Format(format!("not a pprof or folded profile, or damaged {place}: {cause}"))
}

fn invalid(cause: impl Display) -> ReadError {
    ReadError::Format(format!("not a whole pprof profile: {cause}"))
}

fn nanos_in(unit: &str) -> Option<u64> {
    match &*unit.to_ascii_lowercase() {
        "nanoseconds" | "nanosecond" | "ns" => Some(1),
        "microseconds" | "microsecond" | "us" => Some(1000),
        "milliseconds" | "millisecond" | "ms" => Some(1_000_000),
        "seconds" | "second" | "s" => Some(1_000_000_000),
        _ => None,
    }
}

/// Which of a sample's values matter.
struct Columns {
    time: usize,
    /// Nanoseconds in one of `time`.
    unit: u64,
    count: Option<usize>,
}

struct File<'a> {
    bytes: &'a [u8],
    strings: Vec<&'a [u8]>,
    uses: Cell<u64>,
}

impl<'a> File<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut file = Self { bytes, strings: Vec::new(), uses: Cell::new(0) };
        let mut strings = Vec::new();
        file.each_field(field::STRING, |text, _| {
            strings.push(text);
            file.spend(size_of::<&[u8]>() as u64)
        })?;
        file.strings = strings;
        Ok(file)
    }

    fn spend(&self, uses: u64) -> Result<()> {
        self.uses.set(self.uses.get() + uses);
        let limit = FREE_USES + USES_PER_BYTE * self.bytes.len() as u64;
        within_limit(self.uses.get(), limit, "frames and bytes of names from a file of this size")
    }

    /// Visits the content and the offset of each outermost field with that number.
    fn each_field(
        &self,
        number: u64,
        mut visit: impl FnMut(&'a [u8], usize) -> Result<()>,
    ) -> Result<()> {
        let mut rest = self.bytes;
        while !rest.is_empty() {
            let offset = self.bytes.len() - rest.len();
            let (found, content) = next_field(&mut rest).ok_or_else(|| {
                damaged(format_args!("at byte {offset}"), "a field is cut off or of no known type")
            })?;
            if found == number {
                visit(content, offset)?;
            }
        }
        Ok(())
    }

    fn each<M: Message + Default>(
        &self,
        number: u64,
        mut visit: impl FnMut(&M) -> Result<()>,
    ) -> Result<()> {
        let mut message = M::default();
        self.each_field(number, |content, offset| {
            message.clear();
            message
                .merge(content)
                .map_err(|cause| damaged(format_args!("at byte {offset}"), cause))?;
            visit(&message)
        })
    }

    fn bytes(&self, index: u64) -> Result<&'a [u8]> {
        let found = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        found.copied().ok_or_else(|| invalid(format!("there is no string {index}")))
    }

    fn text(&self, index: u64) -> Result<Cow<'a, str>> {
        let bytes = self.bytes(index)?;
        self.spend(bytes.len() as u64).map(|()| String::from_utf8_lossy(bytes))
    }

    fn columns(&self, facts: &mut Facts, given_unit: Option<u64>) -> Result<Columns> {
        let mut types = Vec::new();
        self.each(field::SAMPLE_TYPE, |it: &ValueType| {
            types.push((self.text(it.kind)?, self.text(it.unit)?));
            within_limit(types.len() as u64, MOST_COLUMNS, "values in a sample")
        })?;
        let count = types.iter().position(|(kind, _)| matches!(&**kind, "samples" | "sample"));
        let times =
            (0..types.len()).filter_map(|column| Some((column, nanos_in(&types[column].1)?)));
        if let Some((time, unit)) = times.max_by_key(|(column, _)| types[*column].0.contains("cpu"))
        {
            let kind = &types[time].0;
            if !kind.contains("cpu") {
                facts.remarks.push(format!("its time is `{kind:.40}`, which may not be CPU time"));
            }
            return Ok(Columns { time, unit, count });
        }
        let period = Some(facts.period).filter(|period| *period > 0).or(given_unit);
        if let (Some(time), Some(unit)) = (count, period) {
            facts.period = unit;
            return Ok(Columns { time, unit, count });
        }
        let names: Vec<_> =
            types.iter().take(8).map(|(kind, unit)| format!("{kind:.40} in {unit:.40}")).collect();
        Err(match (names.is_empty(), count) {
            (true, _) => invalid("it does not say what its samples measure"),
            (_, Some(_)) => ReadError::Format(
                "it counts samples and gives no period; give one, as in `--unit 10ms`".into(),
            ),
            _ => ReadError::Format(format!("it holds no time, only {}", names.join(", "))),
        })
    }

    /// By the file's id: the builder's, and the number of frames.
    fn locations(&self, builder: &mut Builder) -> Result<HashMap<u64, (u32, u32)>> {
        let mut mappings = HashMap::new();
        self.each(field::MAPPING, |it: &Mapping| {
            let (path, build_id) = (self.text(it.file)?, self.text(it.build_id)?);
            if !path.is_empty() {
                let shift = it.file_offset.wrapping_sub(it.memory_start);
                mappings.insert(it.id, (builder.module(&path, &build_id), shift, path.len()));
            }
            Ok(())
        })?;
        let mut functions = HashMap::new();
        self.each(field::FUNCTION, |it: &Function| {
            let name = if self.bytes(it.name)?.is_empty() { it.system_name } else { it.name };
            functions.insert(it.id, (name, it.file));
            Ok(())
        })?;

        let (mut names, mut files, mut locations) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        self.each(field::LOCATION, |it: &Location| {
            let mapping = mappings.get(&it.mapping);
            let module = mapping.map(|mapping| mapping.0);
            let mut frames = Vec::new();
            for line in it.lines.iter().rev().filter(|line| line.function != 0) {
                let missing = || invalid(format!("there is no function {}", line.function));
                let (name, file) = *functions.get(&line.function).ok_or_else(missing)?;
                if self.bytes(name)?.is_empty() {
                    continue;
                }
                let function = cached(&mut names, (name, module), || {
                    Ok(builder.function(&self.text(name)?, module))
                })?;
                let file = (line.line != 0 && !self.bytes(file)?.is_empty())
                    .then(|| cached(&mut files, file, || Ok(builder.file(&self.text(file)?))))
                    .transpose()?;
                frames.push(Frame { function, line: file.map(|file| (file, line.line)) });
            }
            if frames.is_empty() {
                // It will be named after its module.
                self.spend(mapping.map_or(0, |mapping| mapping.2 as u64))?;
            }
            let count = frames.len().max(1) as u32;
            let address = it.address.wrapping_add(mapping.map_or(0, |mapping| mapping.1));
            locations.insert(it.id, (builder.location_of_frames(module, address, frames), count));
            Ok(())
        })?;
        Ok(locations)
    }

    fn thread(
        &self,
        labels: &[Label],
        known: &mut HashMap<[u64; 4], u32>,
        builder: &mut Builder,
    ) -> Result<u32> {
        let [mut name, mut process, mut tid, mut pid] = [0; 4];
        for label in labels {
            let number = || -> Result<u64> {
                Ok(if label.text == 0 {
                    label.number
                } else {
                    self.text(label.text)?.parse().unwrap_or(0)
                })
            };
            match self.bytes(label.key)? {
                b"thread" | b"thread_name" | b"thread name" | b"thread_comm" => name = label.text,
                b"process" | b"comm" => process = label.text,
                b"tid" | b"thread_id" | b"thread id" => tid = number()?,
                b"pid" => pid = number()?,
                _ => {}
            }
        }
        cached(known, [name, process, tid, pid], || {
            let [tid, pid] = [tid, pid].map(|id| id.try_into().unwrap_or(0));
            Ok(builder.thread(&self.text(name)?, tid, pid, &self.text(process)?))
        })
    }
}

fn cached<K: std::hash::Hash + Eq>(
    known: &mut HashMap<K, u32>,
    key: K,
    new: impl FnOnce() -> Result<u32>,
) -> Result<u32> {
    match known.get(&key) {
        Some(id) => Ok(*id),
        None => new().inspect(|id| _ = known.insert(key, *id)),
    }
}

/// The number of the field at the start of `rest`, and its content unless that is a number.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let key = prost::decode_length_delimiter(&mut *rest).ok()? as u64;
    let len = match key & 7 {
        0 => rest.iter().position(|byte| *byte < 0x80)? + 1,
        1 => 8,
        2 => prost::decode_length_delimiter(&mut *rest).ok()?,
        5 => 4,
        _ => return None,
    };
    let content = rest.split_off(..len)?;
    (key >> 3 != 0).then_some((key >> 3, if key & 7 == 2 { content } else { &[] }))
}
