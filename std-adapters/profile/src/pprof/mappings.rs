//! An address space for a pprof file. A profile keeps each module's own addresses, since it may be of
//! many processes. pprof's tools expect those of one process, and find an instruction's offset in its
//! file as `address - memory_start + file_offset`. So each segment is moved to addresses of its own.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    Profile,
    builder::Segment,
    file_name,
    model::{Location, Module},
};

const PAGE: u64 = 4096;
/// Modules are moved by a multiple of this, which leaves their own addresses readable.
const STRIDE: u64 = 1 << 32;

/// Where the program's mapping ends. `pprof -disasm` places a file by whichever sampled address it
/// meets first, of any module, and gives up if that lies outside the file's mapping. From this limit
/// on, it also takes the mapping for the text segment without looking at that address.
const PROGRAM_LIMIT: u64 = 1 << 63;

/// A module, and the index of one of its segments, or `None` for what lies in none.
type Key = (u32, Option<usize>);

pub struct Mapping {
    pub id: u64,
    pub module: u32,
    /// Whole pages, as the loader maps them.
    pub segment: Segment,
    /// What is added to the module's own addresses.
    pub bias: u64,
    /// Whether every location has a name. If not, pprof's tools look for the names themselves.
    pub has_functions: bool,
}

impl Mapping {
    pub fn addresses(&self, profile: &Profile) -> Range<u64> {
        let start = self.segment.address.wrapping_add(self.bias);
        let end = start.saturating_add(self.segment.size);
        let module = &profile.modules[self.module as usize];
        let is_program = self.id == 1 && module.is_program();
        start..if is_program { end.max(PROGRAM_LIMIT) } else { end }
    }
}

pub struct Mappings(BTreeMap<Key, Mapping>);

impl Mappings {
    pub fn new(profile: &Profile) -> Self {
        let mut mappings = BTreeMap::new();
        for location in &profile.locations {
            let Some(key @ (id, index)) = key(profile, location) else { continue };
            let module = &profile.modules[id as usize];
            let mut segment = index.map_or(Segment::new(0..u64::MAX, 0), |it| module.segments[it]);
            if segment.size > STRIDE {
                // Its end is unknown, so it ends with its last location.
                segment.size = (location.address - segment.address).saturating_add(1);
            }
            let segment = whole_pages(segment);
            let new = Mapping { id: 0, module: id, segment, bias: 0, has_functions: true };
            let mapping = mappings.entry(key).or_insert(new);
            mapping.segment.size = mapping.segment.size.max(segment.size);
            mapping.has_functions &= !lacks_name(profile, module, location);
        }

        let mut in_order: Vec<_> = mappings.values_mut().collect();
        // pprof takes the first mapping for the program.
        in_order.sort_by_key(|it| !profile.modules[it.module as usize].is_program());
        let mut free = 0_u64;
        for (id, mapping) in (1..).zip(in_order) {
            (mapping.id, mapping.bias) = (id, free);
            let Segment { address, size, .. } = mapping.segment;
            let strides = address.saturating_add(size) / STRIDE + 1;
            free = free.wrapping_add(strides.wrapping_mul(STRIDE));
        }
        Self(mappings)
    }

    pub fn of(&self, profile: &Profile, location: &Location) -> Option<&Mapping> {
        self.0.get(&key(profile, location)?)
    }

    pub fn in_order(&self) -> Vec<&Mapping> {
        let mut mappings: Vec<_> = self.0.values().collect();
        mappings.sort_by_key(|it| it.id);
        mappings
    }
}

fn key(profile: &Profile, location: &Location) -> Option<Key> {
    let module = location.module?;
    let segments = &profile.modules[module as usize].segments;
    let index = segments.partition_point(|it| it.address <= location.address).checked_sub(1);
    Some((module, index.filter(|it| location.address - segments[*it].address < segments[*it].size)))
}

fn whole_pages(Segment { address, offset, size }: Segment) -> Segment {
    let before = (address % PAGE).min(offset);
    let size = size.saturating_add(before).saturating_add(PAGE - 1) / PAGE * PAGE;
    Segment { address: address - before, offset: offset - before, size }
}

/// Whether it reads `module+0xoffset`, in a module whose file could tell more.
fn lacks_name(profile: &Profile, module: &Module, location: &Location) -> bool {
    let name = profile.name(location.frames[0].function);
    module.is_file()
        && name.strip_prefix(file_name(&module.path)).is_some_and(|it| it.starts_with("+0x"))
}
