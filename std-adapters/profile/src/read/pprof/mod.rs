//! Reading an unpacked pprof file.

mod labels;
mod values;

use std::{
    borrow::Cow,
    cell::Cell,
    fmt::Display,
    io::Read,
    time::{Duration, UNIX_EPOCH},
};

use hashbrown::HashMap;
use prost::Message;

use super::{MAX_FRAMES, ReadError, Weight, error::within_limit};
use crate::{
    Clock, Coverage, Profile,
    builder::{Builder, Segment},
    model::Frame,
    pprof::{Function, Header, Location, Mapping, Sample, field},
};

type Result<T> = std::result::Result<T, ReadError>;

/// The format's own limit.
const MAX_BYTES: u64 = 2 << 30;
/// A few bytes can refer to a long name or to many inlined frames. A file may use this many bytes
/// of names, and frames, and as many again as `USES_PER_BYTE` times its size.
const FREE_USES: u64 = 32 << 20;
const USES_PER_BYTE: u64 = 8;

pub(super) fn read(input: impl Read, given: Option<&Weight>) -> Result<Profile> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    within_limit(bytes.len() as u64, MAX_BYTES, "bytes in a pprof file")?;
    let file = File::open(&bytes)?;
    let header = Header::decode(&*bytes).map_err(|cause| damaged("in its header", cause))?;
    let mut coverage = Coverage::new(Clock::Unknown, 0);
    for comment in &header.comments {
        file.spend(size_of::<String>() as u64)?;
        coverage.remarks.push(file.text(*comment)?.into());
    }
    let mut values = values::Values::new(&file, &header, given)?;
    let mut builder = Builder::with_values(values.types());
    let locations = file.locations(&mut builder)?;

    let mut labels = labels::Labels::default();
    let (mut stack, mut scaled, mut all_frames) = (Vec::new(), Vec::new(), 0);
    file.each(field::SAMPLE, |sample: &Sample| {
        values.scale(&sample.values, &mut scaled)?;
        if scaled.iter().all(|value| *value == 0) {
            return Ok(());
        }
        let mut frames = 0;
        stack.clear();
        for id in sample.locations.iter().rev() {
            let (location, inlined) =
                locations.get(id).ok_or_else(|| invalid(format!("there is no location {id}")))?;
            stack.push(*location);
            frames += u64::from(*inlined);
        }
        file.spend(frames)?;
        all_frames += frames;
        within_limit(all_frames, MAX_FRAMES, "frames")?;
        let thread = labels.thread(&file, &sample.labels, &mut builder)?;
        let call = builder.stack(stack.iter().copied());
        builder.add_values(thread, call, &scaled);
        Ok(())
    })?;
    drop(bytes);

    let mut profile = builder.finish(coverage);
    values.complete(&mut profile, given)?;
    let since_epoch = Some(header.time_nanos).filter(|it| *it > 0).map(Duration::from_nanos);
    profile.start = since_epoch.and_then(|it| UNIX_EPOCH.checked_add(it));
    profile.wall_time = Some(header.duration_nanos).filter(|it| *it > 0).map(Duration::from_nanos);
    Ok(profile)
}

fn damaged(place: impl Display, cause: impl Display) -> ReadError {
    ReadError::Format(format!("not a pprof or folded profile, or damaged {place}: {cause}"))
}

fn invalid(cause: impl Display) -> ReadError {
    ReadError::Format(format!("not a whole pprof profile: {cause}"))
}

/// A module, as one of the file's mappings shows it.
struct Mapped {
    module: u32,
    /// Added to an address, it gives the offset in the module's file.
    to_offset: u64,
    path_len: u64,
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

    /// By the file's id: the builder's, and the number of frames.
    fn locations(&self, builder: &mut Builder) -> Result<HashMap<u64, (u32, u32)>> {
        let mut mappings = HashMap::new();
        self.each(field::MAPPING, |it: &Mapping| {
            let (path, build_id) = (self.text(it.file)?, self.text(it.build_id)?);
            if !path.is_empty() {
                let (module, offset) = (builder.module(&path, &build_id), it.file_offset);
                let size = it.memory_limit.saturating_sub(it.memory_start);
                builder.add_segment(module, Segment { address: offset, offset, size });
                let to_offset = offset.wrapping_sub(it.memory_start);
                mappings.insert(it.id, Mapped { module, to_offset, path_len: path.len() as u64 });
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
            let module = mapping.map(|mapping| mapping.module);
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
                    .then(|| cached(&mut files, file, || Ok(builder.string(&self.text(file)?))))
                    .transpose()?;
                let line = file.map(|file| (file, line.line));
                frames.push(Frame { function, line, is_inlined: !frames.is_empty() });
            }
            if frames.is_empty() {
                // It will be named after its module.
                self.spend(mapping.map_or(0, |mapping| mapping.path_len))?;
            }
            let count = frames.len().max(1) as u32;
            let address = it.address.wrapping_add(mapping.map_or(0, |mapping| mapping.to_offset));
            locations.insert(it.id, (builder.location_of_frames(module, address, frames), count));
            Ok(())
        })?;
        Ok(locations)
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
