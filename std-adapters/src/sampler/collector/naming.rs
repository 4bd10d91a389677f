//! From the collector's tables to a profile with names, once sampling is over.

use super::{
    interner::Interner,
    stacks::Stacks,
    symbols::{Symbol, SymbolTable},
    walker::{Location, Walker},
};
use crate::profile::{self, Coverage, Frame, Function, Profile};

#[derive(Default)]
struct Names {
    functions: Interner<Function>,
    files: Interner<String>,
}

impl Names {
    fn frame(&mut self, Symbol { name, line }: Symbol, module: Option<u32>) -> Frame {
        let line = line.map(|(file, line)| (self.files.intern(file), line));
        Frame { function: self.functions.intern(Function { name, module }), line }
    }

    fn marker(&mut self, name: &str) -> Vec<Frame> {
        vec![self.frame(Symbol { name: name.into(), line: None }, None)]
    }
}

pub fn profile(stacks: Stacks, walker: &Walker, mut coverage: Coverage) -> Profile {
    let mut names = Names::default();
    let mut by_module = vec![Vec::new(); walker.modules.all.len()];
    let mut locations = Vec::new();
    for (id, location) in walker.locations.values.iter().enumerate() {
        let (module, address, frames) = match *location {
            Location::Truncated => (None, 0, names.marker(profile::TRUNCATED)),
            Location::Unknown => (None, 0, names.marker("[unknown]")),
            Location::Code { module, address } => {
                by_module[module as usize].push(id);
                (Some(module), address, Vec::new())
            }
        };
        locations.push(profile::Location { module, address, frames });
    }

    for ((index, module), ids) in (0..).zip(&walker.modules.all).zip(by_module) {
        // One at a time, so that only one module's debug data is in memory.
        let table = SymbolTable::open(module).unwrap_or_else(|cause| {
            coverage.remarks.push(format!("{} has no names: {cause}", module.path.display()));
            None
        });
        for id in ids {
            let address = locations[id].address;
            // Unwind data knows where a function starts, even in a stripped file.
            let start = walker.rules[id].as_ref().map(|rule| rule.function_start);
            let mut symbols = table.as_ref().map_or_else(Vec::new, |it| it.find(address, start));
            if symbols.is_empty() {
                let path = module.path.to_string_lossy();
                let name = format!("{}+{:#x}", profile::file_name(&path), start.unwrap_or(address));
                symbols.push(Symbol { name, line: None });
            }
            locations[id].frames =
                symbols.into_iter().map(|it| names.frame(it, Some(index))).collect();
        }
    }

    let modules = walker.modules.all.iter().map(|module| profile::Module {
        path: module.path.to_string_lossy().into_owned(),
        build_id: module.readable().map(|elf| elf.build_id.clone()).unwrap_or_default(),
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
