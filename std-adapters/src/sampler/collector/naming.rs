//! From the collector's tables to a profile with names, once sampling is over.

use super::{
    stacks::Stacks,
    symbols::{Symbol, SymbolTable},
    walker::{Location, Walker},
};
use crate::profile::{
    self, Coverage, Profile,
    builder::{Builder, Name},
};

pub fn profile(stacks: Stacks, walker: &Walker, mut coverage: Coverage) -> Profile {
    let mut builder = Builder::default();
    let mut by_module = vec![Vec::new(); walker.modules.all.len()];
    let mut locations = vec![0; walker.locations.values.len()];
    for (id, location) in walker.locations.values.iter().enumerate() {
        match *location {
            Location::Truncated => locations[id] = builder.marker(profile::TRUNCATED),
            Location::Unknown => locations[id] = builder.marker("[unknown]"),
            Location::Code { module, address } => by_module[module as usize].push((id, address)),
        }
    }

    for (module, addresses) in walker.modules.all.iter().zip(by_module) {
        // One at a time, so that only one module's debug data is in memory.
        let table = SymbolTable::open(module).unwrap_or_else(|cause| {
            coverage.remarks.push(format!("{} has no names: {cause}", module.path.display()));
            None
        });
        let path = module.path.to_string_lossy();
        let index = builder.module(&path, module.readable().map_or("", |elf| &elf.build_id));
        for (id, address) in addresses {
            // Unwind data knows where a function starts, even in a stripped file.
            let start = walker.rules[id].as_ref().map(|rule| rule.function_start);
            let mut symbols = table.as_ref().map_or_else(Vec::new, |it| it.find(address, start));
            if symbols.is_empty() {
                let name = format!("{}+{:#x}", profile::file_name(&path), start.unwrap_or(address));
                symbols.push(Symbol { name, line: None });
            }
            let names = symbols.iter().map(|symbol| Name {
                function: &symbol.name,
                line: symbol.line.as_ref().map(|(file, line)| (&**file, *line)),
            });
            locations[id] = builder.location(Some(index), address, names);
        }
    }
    stacks.finish(&mut builder, &locations);
    builder.finish(coverage)
}
