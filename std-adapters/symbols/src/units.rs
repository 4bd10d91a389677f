//! Which compilation unit has an address, so that only the units in a profile are parsed. Parsing the
//! heads of all of libc's would cost as much as sampling a compiler for two seconds.

use std::{cell::OnceCell, ops::Range, sync::Arc};

use addr2line::Context;
use gimli::{DebugInfoOffset, Dwarf, DwarfSections, Reader, Result, Section, UnitType};
use hashbrown::{HashMap, HashSet};

use super::bytes::Bytes;

/// How far back to look for a range that has others inside it.
const MAX_INNER_RANGES: usize = 16;

pub struct Units {
    sections: DwarfSections<Bytes>,
    dwarf: Arc<Dwarf<Bytes>>,
    /// By first address.
    ranges: Vec<(Range<u64>, DebugInfoOffset)>,
    /// `None` for a unit that refers to others, as after `dwz` or link-time optimization.
    alone: HashMap<DebugInfoOffset, Result<Option<Context<Bytes>>>>,
    together: OnceCell<Result<Context<Bytes>>>,
}

impl Units {
    pub fn new(
        sections: DwarfSections<Bytes>,
        shared: Option<DwarfSections<Bytes>>,
    ) -> Result<Self> {
        let mut dwarf = sections.borrow_with_sup(shared.as_ref(), Bytes::clone);
        // After `dwz`, and with some linkers, thousands of units share one table.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (ranges, dwarf) = (ranges(&dwarf)?, Arc::new(dwarf));
        Ok(Self { sections, dwarf, ranges, alone: HashMap::new(), together: OnceCell::new() })
    }

    /// What knows about `address`, if anything does.
    pub fn context(&mut self, address: u64) -> Result<Option<&Context<Bytes>>> {
        let before = &self.ranges[..self.ranges.partition_point(|it| it.0.start <= address)];
        let found = before.iter().rev().take(MAX_INNER_RANGES).find(|it| address < it.0.end);
        let Some(&(_, unit)) = found else { return Ok(None) };
        let context =
            self.alone.entry(unit).or_insert_with(|| alone(&self.sections, &self.dwarf, unit));
        if let Some(context) = context.as_ref().map_err(|cause| *cause)? {
            return Ok(Some(context));
        }
        let all = self.together.get_or_init(|| Context::from_arc_dwarf(Arc::clone(&self.dwarf)));
        all.as_ref().map(Some).map_err(|cause| *cause)
    }
}

fn ranges(dwarf: &Dwarf<Bytes>) -> Result<Vec<(Range<u64>, DebugInfoOffset)>> {
    let (mut ranges, mut listed) = (Vec::new(), HashSet::new());
    let mut sets = dwarf.debug_aranges.headers();
    while let Some(set) = sets.next()? {
        let unit = set.debug_info_offset();
        listed.insert(unit);
        // An entry for discarded code may overflow.
        ranges.extend(set.entries().flatten().map(|it| (it.range().begin..it.range().end, unit)));
    }
    // clang lists no unit in `.debug_aranges`.
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let has_code = matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_));
        if let Some(unit) = header.debug_info_offset().filter(|it| has_code && !listed.contains(it))
        {
            let mut own = dwarf.unit_ranges(&dwarf.unit(header)?)?;
            while let Some(range) = own.next()? {
                ranges.push((range.begin..range.end, unit));
            }
        }
    }
    // A linker moves discarded code to address 0 or 1, from where it may reach over real code.
    ranges.retain(|(range, _)| range.start > 1 && !range.is_empty());
    ranges.sort_unstable_by_key(|(range, unit)| (range.start, !unit.0));
    Ok(ranges)
}

/// Presents a unit as if the file had no other.
fn alone(
    sections: &DwarfSections<Bytes>,
    whole: &Dwarf<Bytes>,
    unit: DebugInfoOffset,
) -> Result<Option<Context<Bytes>>> {
    let header = whole.debug_info.header_from_offset(unit)?;
    if refers_to_others(whole, &header)? {
        return Ok(None);
    }
    let mut entries = whole.debug_info.reader().clone();
    entries.skip(unit.0)?;
    let mut dwarf = sections.borrow(Bytes::clone);
    dwarf.debug_info = entries.split(header.length_including_self())?.into();
    dwarf.debug_aranges = Bytes::default().into();
    Context::from_dwarf(dwarf).map(Some)
}

fn refers_to_others(dwarf: &Dwarf<Bytes>, unit: &gimli::UnitHeader<Bytes>) -> Result<bool> {
    if dwarf.sup().is_some() {
        return Ok(true);
    }
    let abbreviations = dwarf.abbreviations(unit)?;
    // Producers number them from 1, with no gaps.
    let attributes = (1..).map_while(|code| abbreviations.get(code)).flat_map(|it| it.attributes());
    let mut forms = attributes.map(|it| it.form());
    Ok(abbreviations.get(1).is_none()
        || forms.any(|form| matches!(form, gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect)))
}
