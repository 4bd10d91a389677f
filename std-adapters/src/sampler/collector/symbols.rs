//! Names, inlined calls and source lines for the locations, once sampling is over.

use std::{fs, os::fd::AsRawFd, path::PathBuf};

use blazesym::symbolize::{
    CodeInfo, Input, Sym, Symbolizer,
    source::{self, Source},
};

use super::{
    interner::Interner,
    module::{Elf, Module},
    stacks::Stacks,
    walker::{Location, Walker},
};
use crate::profile::{self, Coverage, Frame, Function, Profile};

const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

#[derive(Default)]
struct Names {
    functions: Interner<Function>,
    files: Interner<String>,
}

impl Names {
    fn frame(&mut self, name: &str, module: Option<u32>, code: Option<&CodeInfo<'_>>) -> Frame {
        let line = code.and_then(|code| {
            let line = code.line.filter(|line| *line != 0)?;
            Some((self.files.intern(code.to_path().to_string_lossy().into_owned()), line))
        });
        // glibc's debug data gives its public functions their internal aliases.
        let name = name.strip_prefix("__GI_").unwrap_or(name).into();
        Frame { function: self.functions.intern(Function { name, module }), line }
    }

    /// Outermost first.
    fn frames(&mut self, symbol: &Sym<'_>, module: u32) -> Vec<Frame> {
        let inlined =
            symbol.inlined.iter().map(|inlined| (&inlined.name, inlined.code_info.as_ref()));
        let all = [(&symbol.name, symbol.code_info.as_deref())].into_iter().chain(inlined);
        all.filter(|(name, _)| !name.is_empty())
            .map(|(name, code)| self.frame(name, Some(module), code))
            .collect()
    }
}

pub fn name(stacks: Stacks, walker: &Walker, mut coverage: Coverage) -> Profile {
    let mut names = Names::default();
    let mut by_module = vec![Vec::new(); walker.modules.all.len()];
    let mut locations = Vec::new();
    for (id, location) in walker.locations.values.iter().enumerate() {
        let (module, address, frames) = match *location {
            Location::Truncated => (None, 0, vec![names.frame(profile::TRUNCATED, None, None)]),
            Location::Unknown => (None, 0, vec![names.frame("[unknown]", None, None)]),
            Location::Code { module, address } => {
                by_module[module as usize].push(id);
                (Some(module), address, Vec::new())
            }
        };
        locations.push(profile::Location { module, address, frames });
    }

    for ((index, module), ids) in (0..).zip(&walker.modules.all).zip(by_module) {
        // One each, so that only one module's debug data is in memory at a time.
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
        let mut sources = sources(module).unwrap_or_else(|cause| {
            coverage.remarks.push(format!("{} has no names: {cause}", module.path.display()));
            Vec::new()
        });
        for id in ids {
            let address = locations[id].address;
            // Unwind data knows where a function starts, even in a stripped file.
            let start = walker.rules[id].as_ref().map(|rule| rule.function_start);
            let symbol = find(&symbolizer, &mut sources, address, start);
            locations[id].frames =
                symbol.map_or_else(Vec::new, |symbol| names.frames(&symbol, index));
            if locations[id].frames.is_empty() {
                let file = profile::file_name(&module.path.to_string_lossy()).to_owned();
                let name = format!("{file}+{:#x}", start.unwrap_or(address));
                locations[id].frames.push(names.frame(&name, Some(index), None));
            }
        }
    }

    let modules = walker.modules.all.iter().map(|module| profile::Module {
        path: module.path.to_string_lossy().into_owned(),
        build_id: module.readable().map(build_id).unwrap_or_default(),
    });
    let (threads, calls, totals) = stacks.finish();
    coverage.samples = totals.iter().map(|total| total.samples).sum();
    coverage.sampled_time = totals.iter().map(|total| total.time()).sum();
    let (functions, files) = (names.functions.values, names.files.values);
    Profile {
        coverage,
        totals,
        calls,
        locations,
        functions,
        threads,
        files,
        modules: modules.collect(),
    }
}

/// Asks each source in turn, and drops one that turns out to be unreadable.
fn find<'s>(
    symbolizer: &'s Symbolizer,
    sources: &mut Vec<Source<'_>>,
    address: u64,
    function_start: Option<u64>,
) -> Option<Sym<'s>> {
    let mut found = None;
    sources.retain(|source| {
        if found.is_some() {
            return true;
        }
        let Ok(answer) = symbolizer.symbolize_single(source, Input::VirtOffset(address)) else {
            return false;
        };
        // A symbol with no size would claim all the unnamed code after it, such as the PLT.
        let covers = |symbol: &Sym<'_>| {
            symbol.size.is_some() || function_start.is_none_or(|start| start <= symbol.addr)
        };
        found = answer.into_sym().filter(|symbol| covers(symbol) && !symbol.name.is_empty());
        true
    });
    found
}

/// Where a module's names may be, best first.
fn sources(module: &Module) -> Result<Vec<Source<'static>>, String> {
    let Some(elf) = &module.elf else { return Ok(Vec::new()) };
    let elf = elf.as_ref().map_err(ToString::to_string)?;
    // By its path if that still leads to it, because a debug link is looked for beside the file.
    let path = if elf.is(fs::metadata(&module.path)) {
        module.path.to_path_buf()
    } else if elf.is(elf.file.metadata()) {
        format!("/proc/self/fd/{}", elf.file.as_raw_fd()).into()
    } else {
        return Err("it was rewritten during the run".into());
    };
    let id = build_id(elf);
    let debug_file = id
        .split_at_checked(2)
        .map(|(folder, name)| PathBuf::from(format!("{DEBUG_FILES}/{folder}/{name}.debug")));
    let with_debug_data = debug_file
        .filter(|file| file.exists())
        .into_iter()
        .chain([path.clone()])
        .map(source::Elf::new);
    let symbols_only = source::Elf { debug_syms: false, ..source::Elf::new(&path) };
    Ok(with_debug_data.chain([symbols_only]).map(Source::Elf).collect())
}

fn build_id(elf: &Elf) -> String {
    elf.build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}
