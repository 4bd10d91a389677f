//! Recognising CPython among the modules, and naming its functions.

use std::{fs::File, ops::Range, path::Path};

use hashbrown::HashSet;
use object::{
    LittleEndian, Object, ObjectSegment, ReadCache, ReadRef,
    read::elf::{ElfFile64, ProgramHeader, SectionHeader, Sym},
};
use sigring_core::stack::Memory;
use sigring_probe::{
    python::{Interpreter, Name, Unknown},
    shm::{Channel, python::MAX_BUILDS},
};

use super::event::{Event, Sink};

type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<&'a File>>;

/// A file's initialized data, at its own addresses.
struct Image<'a>(&'a Elf<'a>);

impl Memory for Image<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let bytes = self.0.segments().find_map(|segment| {
            let (start, len) = segment.file_range();
            let offset = address.checked_sub(segment.address()).filter(|it| *it < len)?;
            self.0.data().read_bytes_at(start.checked_add(offset)?, into.len() as u64).ok()
        });
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

/// The interpreter in a file, if it holds one.
pub fn examine(file: &File) -> Option<Result<Interpreter, Unknown>> {
    let data = &ReadCache::new(file);
    let elf = &Elf::parse(data).ok()?;
    // A program that embeds the static library need not export it.
    let is_program = elf
        .elf_program_headers()
        .iter()
        .any(|it| it.p_type(LittleEndian) == object::elf::PT_INTERP);
    let tables = [Some(elf.elf_dynamic_symbol_table()), is_program.then(|| elf.elf_symbol_table())];
    let symbol = tables.into_iter().flatten().find_map(|table| {
        // One read, where the cache would make one for each name.
        let strings = elf.elf_section_table().section(table.string_section()).ok()?;
        let strings = strings.data(LittleEndian, data).ok()?;
        let symbol = move |name: &str| -> Option<Range<u64>> {
            let found = table.iter().find(|it| {
                let text = strings.get(it.st_name(LittleEndian) as usize..).unwrap_or_default();
                text.get(name.len()) == Some(&0)
                    && text.starts_with(name.as_bytes())
                    && !it.is_undefined(LittleEndian)
            })?;
            let start = found.st_value(LittleEndian);
            Some(start..start.saturating_add(found.st_size(LittleEndian)))
        };
        symbol(Interpreter::SYMBOL).map(|_| symbol)
    })?;
    Some(Interpreter::new(&mut Image(elf), symbol))
}

/// What the collector knows of Python.
pub struct Interpreters {
    keeps_native_frames: bool,
    published: usize,
    named: HashSet<u32>,
}

impl Interpreters {
    pub fn new(keeps_native_frames: bool) -> Self {
        Self { keeps_native_frames, published: 0, named: HashSet::new() }
    }

    /// Has the handlers read Python's frames from now on, if this module is an interpreter.
    pub fn admit(
        &mut self,
        channel: &Channel<'_>,
        module: u32,
        (path, file): (&Path, &File),
        sink: &mut dyn Sink,
    ) {
        let Some(found) = examine(file) else { return };
        // In any other file, the interpreter's native frames cannot be told from the program's own.
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let is_alone = name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"python");
        let is_folded = is_alone && !self.keeps_native_frames;
        let cause = match found {
            Ok(it) if channel.python.publish(self.published, module, it, is_folded) => {
                return self.published += 1;
            }
            Ok(_) => format!("the recording has met {MAX_BUILDS} other interpreters"),
            Err(unknown) => unknown.to_string(),
        };
        sink.take(Event::Remark(format!(
            "{} shows its native frames and no Python functions, because {cause}",
            path.display()
        )));
    }

    /// Tells `sink` a function's name before its first sample. False if there is no such function.
    pub fn name(&mut self, channel: &Channel<'_>, function: u32, sink: &mut dyn Sink) -> bool {
        self.named.contains(&function)
            || Name::of(channel.python_names, function).is_some_and(|name| {
                let (name, file) = (&name.to_string(), &name.file.to_string());
                sink.take(Event::PythonFunction { function, name, file });
                self.named.insert(function)
            })
    }
}
