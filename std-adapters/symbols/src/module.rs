//! One module's function names, inlined calls and source lines.

use std::{
    cell::OnceCell,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    demangle::Name,
    dwarf::{DebugData, Frame},
    elf::Elf,
    function_ranges::FunctionRanges,
    plt::{self, Callee, Stubs},
    remarks::Remarks,
    search,
    source::REWRITTEN,
    table::{Entries, Table},
};

/// A function at an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Demangled.
    pub name: Arc<str>,
    /// The source file, and the line in it.
    pub line: Option<(Arc<str>, u32)>,
}

/// Reads little before the first [`find`](Self::find). Dropping it closes every file.
pub struct Symbols {
    elf: Elf,
    path: PathBuf,
    names: Option<Names>,
    function_ranges: FunctionRanges,
    stubs: OnceCell<Option<Stubs>>,
    remarks: Remarks,
}

struct Names {
    /// Best first.
    tables: Vec<Table>,
    debug_data: Option<DebugData>,
    /// Only exported functions have names.
    is_stripped: bool,
}

impl Symbols {
    /// `file` may be deleted, or never have had a name. `path` leads to what lies beside it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not an ELF file of a kind that is supported.
    pub fn open(file: File, path: &Path) -> io::Result<Self> {
        Ok(Self {
            elf: Elf::read(file)?,
            path: path.into(),
            names: None,
            function_ranges: FunctionRanges::default(),
            stubs: OnceCell::new(),
            remarks: Remarks::default(),
        })
    }

    /// In hexadecimal. Empty if the file has none.
    pub fn build_id(&self) -> &str {
        &self.elf.build_id
    }

    /// The addresses of the loaded segment that holds `address`, and its offset in the file.
    pub fn segment(&self, address: u64) -> Option<(std::ops::Range<u64>, u64)> {
        self.elf.segments.iter().find(|(addresses, _)| addresses.contains(&address)).cloned()
    }

    /// The function at an address in the file's own numbering, then those inlined there. Never empty:
    /// a function with no name is called `module+0xstart`.
    pub fn find(&mut self, address: u64) -> Vec<Symbol> {
        if plt::sections(&self.elf).any(|section| section.addresses().contains(&address)) {
            return vec![Symbol { name: self.stub(address).into(), line: None }];
        }
        let mut frames = self.frames(address).into_iter();
        let Frame { function, line } = frames.next().unwrap_or_default();
        // Debug data that has only lines gives a function's name without its namespace.
        let function = match function {
            Some(function) if function.was_mangled => Some(function),
            Some(function) => {
                self.in_tables(address).filter(|it| it.was_mangled).or(Some(function))
            }
            None => self.in_tables(address),
        };
        let name = function.map_or_else(|| self.unnamed(address).into(), |it| it.text);
        let inlined =
            frames.filter_map(|it| Some(Symbol { name: it.function?.text, line: it.line }));
        [Symbol { name, line }].into_iter().chain(inlined).collect()
    }

    /// What [`find`](Self::find) has so far failed to read, and why.
    pub fn remarks(&self) -> Vec<String> {
        if self.elf.source.was_rewritten() {
            return vec![format!("{} has no names: {REWRITTEN}", self.path.display())];
        }
        self.remarks.about(&self.path).into_iter().collect()
    }

    /// How to get the names, if [`find`](Self::find) has found the module stripped.
    pub fn advice(&self) -> Option<String> {
        // The vDSO and a memfd have no file to ask about.
        self.names.as_ref().filter(|it| it.is_stripped && self.path.is_absolute())?;
        let is_in = |folder: &&str| self.path.starts_with(folder);
        let is_packaged = ["/usr", "/lib", "/lib64", "/bin", "/sbin"].iter().any(is_in)
            && !is_in(&"/usr/local")
            && !self.build_id().is_empty();
        let remedy = if is_packaged {
            format!(
                "install its debug symbols (a -dbgsym, -dbg or -debuginfo package), or run \
                 `debuginfod-find debuginfo {}` with DEBUGINFOD_URLS set to your distribution's server",
                self.build_id()
            )
        } else {
            "use a build that is not stripped, or put its debug file beside it".into()
        };
        Some(format!("{} is stripped. For its names, {remedy}", self.path.display()))
    }

    fn frames(&mut self, address: u64) -> Vec<Frame> {
        let Self { elf, path, names, remarks, .. } = self;
        let names = names.get_or_insert_with(|| Names::read(elf, path, remarks));
        let found = names.debug_data.as_mut().map(|data| data.find(address, remarks));
        found.and_then(|found| found.map_err(|cause| remarks.add(cause)).ok()).unwrap_or_default()
    }

    fn in_tables(&mut self, address: u64) -> Option<Name> {
        let Self { elf, path, names, remarks, function_ranges, .. } = self;
        let names = names.get_or_insert_with(|| Names::read(elf, path, remarks));
        let mut reaches = |symbol: u64| {
            let section =
                elf.sections().find(|it| it.address != 0 && it.addresses().contains(&symbol));
            section.is_some_and(|it| it.addresses().contains(&address))
                && function_ranges.of(elf, address).is_none_or(|start| start <= symbol)
        };
        names.tables.iter_mut().find_map(|table| table.find(address, &mut reaches))
    }

    fn unnamed(&mut self, address: u64) -> String {
        let module = self.path.file_name().unwrap_or_default().display();
        let start = self.function_ranges.of(&self.elf, address).unwrap_or(address);
        format!("{module}+{start:#x}")
    }

    /// As objdump calls it.
    fn stub(&mut self, address: u64) -> String {
        let read = || Stubs::read(&self.elf).map_err(|cause| self.remarks.add(cause)).ok();
        let callee = match self.stubs.get_or_init(read).as_ref().and_then(|it| it.callee(address)) {
            Some(Callee::Named(name)) => Name::new(&name).text,
            Some(Callee::PickedBy(picker)) => {
                self.in_tables(picker).map_or_else(|| self.unnamed(picker).into(), |it| it.text)
            }
            None => return "[plt]".into(),
        };
        format!("{callee}@plt")
    }
}

impl Names {
    fn read(module: &Elf, path: &Path, remarks: &mut Remarks) -> Self {
        let has_dwarf = |elf: &Elf| elf.section(".debug_info").is_some();
        let separate = (!has_dwarf(module)).then(|| search::debug_file(module, path, remarks));
        let (debug, debug_path) = match &separate {
            Some(Some((elf, path))) => (elf, &**path),
            _ => (module, path),
        };
        let debug_data =
            has_dwarf(debug).then(|| DebugData::read(debug, debug_path, path, remarks));
        let debug_data = debug_data.transpose().unwrap_or_else(|cause| {
            if debug_path == path {
                remarks.add(cause)
            } else {
                remarks.add_about(debug_path, cause)
            }
            None
        });

        let table = |elf: &Elf, name| {
            elf.section(name).map(|it| Entries::read(elf, it).map(Table::new)).transpose()
        };
        let mut or_remark = |table: io::Result<Option<Table>>| {
            table.map_err(|cause| remarks.add(cause)).ok().flatten()
        };
        let whole = [module, debug].into_iter().find_map(|elf| or_remark(table(elf, ".symtab")));
        if let Some(whole) = whole {
            return Self { tables: vec![whole], debug_data, is_stripped: false };
        }
        let embedded = search::embedded_file(module);
        let embedded =
            or_remark(embedded.and_then(|it| it.map_or(Ok(None), |it| table(&it, ".symtab"))));
        let is_stripped = embedded.is_none() && debug_data.is_none();
        let exported = or_remark(table(module, ".dynsym"));
        Self { tables: exported.into_iter().chain(embedded).collect(), debug_data, is_stripped }
    }
}
