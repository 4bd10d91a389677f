//! Names for addresses in this process: from the modules that backtraces have met, or else from those that
//! the dynamic loader lists.

use std::{
    collections::BTreeSet,
    env,
    ffi::{CStr, OsStr, c_int, c_void},
    fmt,
    fs::File,
    io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    slice,
};

use hashbrown::HashMap;

use crate::{
    backtrace::{self, Symbolizer},
    profile::builder::{Builder, Name, Segment},
    symbols::{Symbols, hexadecimal},
};

#[derive(Default)]
pub struct Loaded {
    /// Those that an address has been in.
    modules: Vec<Module>,
    locations: HashMap<u64, u32>,
    symbolizer: Symbolizer,
    /// Why files that backtraces have met give no names.
    refusals: BTreeSet<String>,
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.modules.iter().map(|module| &module.path)).finish()
    }
}

impl Loaded {
    pub fn location(&mut self, address: u64, builder: &mut Builder) -> u32 {
        *self.locations.entry(address).or_insert_with(|| {
            if let Some(place) = backtrace::locate(address) {
                let path = Path::new(OsStr::from_bytes(place.path()));
                let (build_id, address) = (hexadecimal(place.build_id()), place.address());
                let symbols = self.symbolizer.file(path, &build_id);
                let refusal = symbols.as_ref().err().filter(|_| path.is_absolute());
                self.refusals.extend(refusal.map(ToString::to_string));
                let module = builder.module(&path.to_string_lossy(), &build_id);
                return add_location(builder, module, symbols.ok(), address);
            }
            if !self.modules.iter().any(|module| module.mapped.holds(address)) {
                self.modules.extend(Mapped::find(address).map(Module::open));
            }
            match self.modules.iter_mut().find(|module| module.mapped.holds(address)) {
                Some(module) => module.location(address, builder),
                None => builder.location(None, 0, []),
            }
        })
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        // The vDSO has no file, and so no folder.
        let files =
            self.modules.iter().filter(|module| module.path.parent() != Some(Path::new("")));
        files
            .flat_map(|module| match &module.symbols {
                Ok(symbols) => symbols.remarks(),
                Err(cause) => vec![format!("{} has no names: {cause}", module.path.display())],
            })
            .chain(self.refusals.iter().cloned())
    }
}

fn add_location(
    builder: &mut Builder,
    module: u32,
    symbols: Option<&mut Symbols>,
    address: u64,
) -> u32 {
    if let Some((addresses, offset)) = symbols.as_ref().and_then(|it| it.segment(address)) {
        builder.add_segment(module, Segment::new(addresses, offset));
    }
    let symbols = symbols.map(|it| it.find(address)).unwrap_or_default();
    let names = symbols.iter().map(|symbol| Name {
        function: &symbol.name,
        line: symbol.line.as_ref().map(|(file, line)| (&**file, *line)),
    });
    builder.location(Some(module), address, names)
}

struct Module {
    mapped: Mapped,
    path: PathBuf,
    symbols: io::Result<Symbols>,
}

impl Module {
    fn open(mapped: Mapped) -> Self {
        // The program has no name in the loader's list.
        let (file, path) = if mapped.name.as_os_str().is_empty() {
            (File::open("/proc/self/exe"), env::current_exe().unwrap_or_default())
        } else {
            (File::open(&mapped.name), mapped.name.clone())
        };
        let symbols = file.and_then(|file| Symbols::open(file, &path)).and_then(|symbols| {
            let is_same = mapped.notes.contains(symbols.build_id());
            is_same
                .then_some(symbols)
                .ok_or_else(|| io::Error::other("the file is not the one that was loaded"))
        });
        Self { mapped, path, symbols }
    }

    fn location(&mut self, address: u64, builder: &mut Builder) -> u32 {
        let address = address.wrapping_sub(self.mapped.bias);
        let build_id = self.symbols.as_ref().map_or("", Symbols::build_id);
        let module = builder.module(&self.path.to_string_lossy(), build_id);
        add_location(builder, module, self.symbols.as_mut().ok(), address)
    }
}

/// What the loader says of a module.
struct Mapped {
    name: PathBuf,
    bias: u64,
    segments: Vec<Range<u64>>,
    /// In hexadecimal. The build id is among them.
    notes: String,
}

impl Mapped {
    fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    fn find(address: u64) -> Option<Self> {
        type Search = (u64, Option<Mapped>);
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a module that stays loaded for the call, and `find`'s search.
            let (address, found) = unsafe { &mut *search.cast::<Search>() };
            // SAFETY: as above.
            *found = unsafe { Mapped::holding(*address, &*info) };
            found.is_some().into()
        }
        let mut search: Search = (address, None);
        // SAFETY: `visit` takes its last argument for a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// # Safety
    /// `info` is the loader's, and its module stays loaded during the call.
    unsafe fn holding(address: u64, info: &libc::dl_phdr_info) -> Option<Self> {
        // SAFETY: the loader points to that many headers.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let ranges = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr);
                start..start + header.p_memsz
            })
        };
        let is_loaded = |part: &Range<u64>| {
            ranges(libc::PT_LOAD).any(|it| it.start <= part.start && part.end <= it.end)
        };
        if !is_loaded(&(address..address.checked_add(1)?)) {
            return None;
        }
        let notes = ranges(libc::PT_NOTE).filter(is_loaded).flat_map(|note| {
            // SAFETY: it lies in a loaded segment, and linkers put notes where they can be read.
            unsafe {
                slice::from_raw_parts(note.start as *const u8, (note.end - note.start) as usize)
            }
        });
        // SAFETY: the loader's names end in a zero.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) };
        Some(Self {
            name: OsStr::from_bytes(name.to_bytes()).into(),
            bias: info.dlpi_addr,
            segments: ranges(libc::PT_LOAD).collect(),
            notes: hexadecimal(&Vec::from_iter(notes.copied())),
        })
    }
}
