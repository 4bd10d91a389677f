//! The range table, the rule cache and `.eh_frame`, joined for a profiler of its own process.

use super::{Arch, Code, EhFrame, LiveMemory, Memory, Rule, RuleCacheView, cache::Key};
use crate::range::{Range, Snapshot};

/// The code of this process's modules. A rule that the cache lacks is evaluated on the spot.
///
/// The range table holds what [`ranges`](Self::ranges) gives for each module. Rules are cached by
/// publication, so a library never gets those of one that was at its address before.
///
/// Its [`Code`] methods and its drop are **handler-safe**.
#[derive(Debug)]
pub struct LoadedCode<'a> {
    modules: Snapshot<'a>,
    cache: &'a RuleCacheView,
}

impl<'a> LoadedCode<'a> {
    /// The id of a range that is readable and holds no code. A range of code has for its id the
    /// address of its module's `.eh_frame_hdr`, or zero if it has none, as for JIT code.
    pub const DATA: u64 = u64::MAX;

    /// The ranges of a module that is loaded `bias` bytes from its link address, given the bytes of
    /// its 64-bit ELF program headers. `dl_iterate_phdr` has both. **Handler-safe.**
    pub fn ranges(bias: u64, program_headers: &[u8]) -> impl Iterator<Item = Range> {
        const LOAD: u32 = 1;
        const GNU_EH_FRAME: u32 = 0x6474_e550;
        const EXECUTABLE: u32 = 1;
        const READABLE: u32 = 4;

        let segments = program_headers.as_chunks::<56>().0.iter().filter_map(move |header| {
            let word =
                |index: usize| header.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
            let (kind, flags) = (word(0)? as u32, (word(0)? >> 32) as u32);
            Some((kind, flags, Range { start: bias.wrapping_add(word(2)?), size: word(5)?, id: 0 }))
        });
        let header = segments.clone().find(|&(kind, ..)| kind == GNU_EH_FRAME);
        let header = header.map_or(0, |(.., range)| range.start);
        segments
            .filter(|&(kind, flags, range)| kind == LOAD && flags & READABLE != 0 && range.size > 0)
            .map(move |(_, flags, range)| Range {
                id: if flags & EXECUTABLE != 0 { header } else { Self::DATA },
                ..range
            })
    }

    /// The code in `modules`, for one walk or several. **Handler-safe.**
    ///
    /// # Safety
    ///
    /// Every range in `modules` stays mapped and readable while this lives. If another process
    /// uses `cache` in this way too, rules may be wrong.
    #[inline]
    pub unsafe fn new(modules: Snapshot<'a>, cache: &'a RuleCacheView) -> Self {
        Self { modules, cache }
    }

    #[inline(always)]
    fn key(&self, address: u64) -> Key {
        Key::in_publication(self.modules.publication(), address)
    }

    #[cold]
    #[inline(never)]
    fn learn(&self, address: u64) -> Option<Rule> {
        self.cache.promote(self.key(address)).or_else(|| {
            let code = self.modules.find(address).filter(|range| range.id != Self::DATA)?;
            let rule =
                EhFrame::new(code.id).rule(Arch::NATIVE, &mut Mapped(&self.modules), address);
            if self.modules.publication() != 0 {
                self.cache.keep(self.key(address), rule);
            }
            Some(rule)
        })
    }
}

impl Code for LoadedCode<'_> {
    #[inline(always)]
    fn rule(&mut self, address: u64) -> Option<Rule> {
        match self.cache.find_at_home(self.key(address)) {
            Some(rule) => Some(rule),
            None => Some(self.learn(address)?),
        }
    }

    fn peek(&mut self, address: u64) -> Option<Rule> {
        self.rule(address)
    }

    fn eh_frame(&mut self, address: u64) -> Option<EhFrame> {
        let id = self.modules.find(address)?.id;
        (id != 0 && id != Self::DATA).then(|| EhFrame::new(id))
    }

    fn read_module(&mut self, address: u64, into: &mut [u8]) -> bool {
        Mapped(&self.modules).read(address, into)
    }

    fn starts_at_null(&mut self) -> bool {
        false
    }
}

/// The memory of the ranges that [`LoadedCode::new`]'s caller vouched for.
struct Mapped<'a>(&'a Snapshot<'a>);

impl Memory for Mapped<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.mapped_around(address).is_some_and(|mut range| range.read(address, into))
    }

    fn mapped_around(&mut self, address: u64) -> Option<LiveMemory> {
        let Range { start, size, .. } = self.0.find(address)?;
        // SAFETY: see the type. Only this crate gets the result, and drops it within the call.
        Some(unsafe { LiveMemory::new(start..start.saturating_add(size)) })
    }
}
