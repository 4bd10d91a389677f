//! One module's function names, inlined calls and source lines.

use std::{cell::OnceCell, fs, ops::Range, os::fd::AsRawFd, path::PathBuf};

use blazesym::symbolize::{
    CodeInfo, Input, Sym, Symbolizer,
    source::{self, Source},
};
use object::{Object, ObjectSymbol, ReadCache, read::elf::ElfFile64};

use super::module::{Elf, Module};

const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

pub struct Symbol {
    pub name: String,
    /// The source file, and the line in it.
    pub line: Option<(String, u32)>,
}

impl Symbol {
    fn new(name: &str, code: Option<&CodeInfo<'_>>) -> Self {
        let line = code.and_then(|code| {
            let line = code.line.filter(|line| *line != 0)?;
            Some((code.to_path().to_string_lossy().into_owned(), line))
        });
        // glibc's debug data gives its public functions their internal aliases.
        let name = name.strip_prefix("__GI_").unwrap_or(name);
        Self { name: demangled(name).unwrap_or_else(|| name.into()), line }
    }
}

/// Without the check of the prefix, a C function called `f` would read as the C++ type `float`.
fn demangled(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    rust.or_else(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())
}

pub struct SymbolTable<'a> {
    elf: &'a Elf,
    symbolizer: Symbolizer,
    /// Best first.
    sources: Vec<Source<'static>>,
    /// The names that the symbolizer refuses.
    not_utf8: OnceCell<Vec<(Range<u64>, String)>>,
}

impl<'a> SymbolTable<'a> {
    /// `None` for memory with no file behind it. The error says why a file cannot be used.
    pub fn open(module: &'a Module) -> Result<Option<Self>, String> {
        let Some(elf) = &module.elf else { return Ok(None) };
        let elf = elf.as_ref().map_err(ToString::to_string)?;
        // By its path if that still leads to it, because a debug link is looked for beside the file.
        let path = if elf.is(fs::metadata(&module.path)) {
            module.path.to_path_buf()
        } else if elf.is(elf.file.metadata()) {
            format!("/proc/self/fd/{}", elf.file.as_raw_fd()).into()
        } else {
            return Err("it was rewritten during the run".into());
        };
        let debug_file = elf
            .build_id
            .split_at_checked(2)
            .map(|(folder, name)| PathBuf::from(format!("{DEBUG_FILES}/{folder}/{name}.debug")));
        let with_debug_data = debug_file.into_iter().chain([path.clone()]).map(source::Elf::new);
        let symbols_only = source::Elf { debug_syms: false, ..source::Elf::new(&path) };

        let symbolizer =
            Symbolizer::builder().enable_auto_reload(false).enable_demangling(false).build();
        let opens =
            |source: &Source<'_>| symbolizer.symbolize_single(source, Input::VirtOffset(0)).is_ok();
        let sources =
            with_debug_data.chain([symbols_only]).map(Source::Elf).filter(opens).collect();
        Ok(Some(Self { elf, symbolizer, sources, not_utf8: OnceCell::new() }))
    }

    /// The function at an address and those inlined there, outermost first. Empty if it has no name.
    pub fn find(&self, address: u64, function_start: Option<u64>) -> Vec<Symbol> {
        // A symbol with no size would claim all the unnamed code after it, such as the PLT.
        let covers = |symbol: &Sym<'_>| {
            symbol.size.is_some() || function_start.is_none_or(|start| start <= symbol.addr)
        };
        let mut was_refused = false;
        for source in &self.sources {
            let answer = self.symbolizer.symbolize_single(source, Input::VirtOffset(address));
            was_refused |= answer.is_err();
            let symbol = answer.ok().and_then(|answer| answer.into_sym());
            if let Some(symbol) = symbol.filter(|it| covers(it) && !it.name.is_empty()) {
                let inlined = symbol.inlined.iter().filter(|it| !it.name.is_empty());
                let inlined = inlined.map(|it| Symbol::new(&it.name, it.code_info.as_ref()));
                return [Symbol::new(&symbol.name, symbol.code_info.as_deref())]
                    .into_iter()
                    .chain(inlined)
                    .collect();
            }
        }
        let others =
            if was_refused { &self.not_utf8.get_or_init(|| self.read_not_utf8())[..] } else { &[] };
        let found = others.iter().find(|(addresses, _)| addresses.contains(&address));
        found.map(|(_, name)| Symbol::new(name, None)).into_iter().collect()
    }

    fn read_not_utf8(&self) -> Vec<(Range<u64>, String)> {
        let cache = ReadCache::new(&self.elf.file);
        let Ok(elf) = ElfFile64::<object::Endianness, _>::parse(&cache) else { return Vec::new() };
        let symbols = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.name().is_err());
        symbols
            .filter_map(|it| {
                let addresses = it.address()..it.address().saturating_add(it.size());
                Some((addresses, String::from_utf8_lossy(it.name_bytes().ok()?).into_owned()))
            })
            .collect()
    }
}
