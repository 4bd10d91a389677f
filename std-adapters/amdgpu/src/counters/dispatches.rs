//! Telling a dispatch from its replays, in bounded memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use bytemuck::{Pod, Zeroable};
use hashbrown::{HashMap, hash_map::Entry};

const WORDS: usize = 8;
const IDS_PER_BLOCK: u64 = 64 * WORDS as u64;
/// About 4 MiB, which is what the map takes at this size anyway.
const MAX_OPEN_BLOCKS: usize = 28_000;
const PARTS: usize = 64;

/// One record of a dispatch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Occurrence {
    /// Ids are told apart within a series.
    pub series: u64,
    pub id: u64,
    /// The caller's own.
    pub tally: u64,
    pub grid: u64,
    /// Or `UNTIMED`.
    pub duration: u64,
}

pub(super) const UNTIMED: u64 = u64::MAX;

/// What an occurrence is the first to show.
#[derive(Clone, Copy)]
pub(super) struct FirstSeen {
    pub dispatch: bool,
    pub duration: bool,
}

/// A bit for each id that was seen, and one for each that had a duration.
#[derive(Clone, Copy, Default)]
struct Block {
    seen: [u64; WORDS],
    timed: [u64; WORDS],
}

/// Ids mostly come one after another, so a block fills and then shrinks to two bits. Where too many
/// stay open, the occurrences of further blocks wait in temporary files, and are gone through last.
#[derive(Default)]
pub(super) struct Dispatches {
    open: HashMap<(u64, u64), Block>,
    /// For 64 blocks each: which are full, and which of those are timed throughout.
    full: HashMap<(u64, u64), (u64, u64)>,
    spilled: Vec<BufWriter<File>>,
    /// Makes the occurrences of one part fall into all parts when they have to wait again.
    depth: u64,
}

impl Dispatches {
    /// Tells `report` of an occurrence that is a first, now or in `finish`.
    #[inline]
    pub fn add(
        &mut self,
        occurrence: Occurrence,
        report: &mut impl FnMut(Occurrence, FirstSeen),
    ) -> io::Result<()> {
        let Occurrence { series, id, duration, .. } = occurrence;
        let (number, is_timed) = (id / IDS_PER_BLOCK, duration != UNTIMED);
        let (group, block_bit) = ((series, number / 64), 1 << (number % 64));
        let has_room = self.spilled.is_empty() && self.open.len() < MAX_OPEN_BLOCKS;
        let mut entry = match self.open.entry((series, number)) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                let (seen, timed) = self.full.get(&group).copied().unwrap_or_default();
                let is_full = seen & block_bit != 0;
                if is_full && (timed & block_bit != 0 || !is_timed) {
                    return Ok(());
                } else if !is_full && !has_room {
                    return self.spill(occurrence, number);
                }
                let seen = [if is_full { u64::MAX } else { 0 }; WORDS];
                entry.insert_entry(Block { seen, timed: [0; WORDS] })
            }
        };

        let (block, word, bit) = (entry.get_mut(), (id / 64) as usize % WORDS, 1 << (id % 64));
        let first = FirstSeen {
            dispatch: block.seen[word] & bit == 0,
            duration: is_timed && block.timed[word] & bit == 0,
        };
        block.seen[word] |= bit;
        block.timed[word] |= if is_timed { bit } else { 0 };
        if block.seen[word] == u64::MAX
            && block.seen == [u64::MAX; WORDS]
            && [[0; WORDS], [u64::MAX; WORDS]].contains(&block.timed)
        {
            let full = self.full.entry(group).or_default();
            *full = (full.0 | block_bit, full.1 | block_bit & entry.remove().timed[0]);
        }
        if first.dispatch || first.duration {
            report(occurrence, first);
        }
        Ok(())
    }

    pub fn finish(self, report: &mut impl FnMut(Occurrence, FirstSeen)) -> io::Result<()> {
        drop((self.open, self.full));
        for part in self.spilled {
            let mut file = part.into_inner()?;
            file.rewind()?;
            let (mut file, mut occurrence) = (BufReader::new(file), Occurrence::zeroed());
            let mut dispatches = Self { depth: self.depth + 1, ..Self::default() };
            while !file.fill_buf()?.is_empty() {
                file.read_exact(bytemuck::bytes_of_mut(&mut occurrence))?;
                dispatches.add(occurrence, report)?;
            }
            dispatches.finish(report)?;
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self, occurrence: Occurrence, block: u64) -> io::Result<()> {
        while self.spilled.len() < PARTS {
            self.spilled.push(BufWriter::new(tempfile::tempfile()?));
        }
        let part = mix(mix(occurrence.series ^ mix(self.depth)) ^ block) as usize % PARTS;
        self.spilled[part].write_all(bytemuck::bytes_of(&occurrence))
    }
}

/// Spreads a number's bits over all 64.
pub(super) fn mix(number: u64) -> u64 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let fold = |bits: u64| (bits ^ bits >> 32).wrapping_mul(GOLDEN);
    fold(fold(number.wrapping_add(GOLDEN))).rotate_left(32)
}
