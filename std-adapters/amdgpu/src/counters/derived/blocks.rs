//! How many counters of each hardware block fit into one pass.
//!
//! The figures are those of aqlprofile's `gfxip/*/…_block_info.h`.

use sigring_core::event::{Block, BlockLimit, GFX942};

/// gfx9's blocks that the core has limits for.
const GFX9: [(&str, Block); 10] = [
    ("CPC", Block::CPC),
    ("CPF", Block::CPF),
    ("GDS", Block::GDS),
    ("GRBM", Block::GRBM),
    ("SPI", Block::SPI),
    ("SQ", Block::SQ),
    ("TA", Block::TA),
    ("TCC", Block::TCC),
    ("TCP", Block::TCP),
    ("TD", Block::TD),
];

struct Registers {
    block: &'static str,
    count: u16,
}

const TCA: Registers = Registers { block: "TCA", count: 4 };
const GFX1250_TCP: Registers = Registers { block: "TCP", count: 8 };

/// gfx10 to gfx12 agree on each block that they share.
const RDNA: [Registers; 21] = [
    Registers { block: "CHA", count: 4 },
    Registers { block: "CHC", count: 4 },
    Registers { block: "CPC", count: 2 },
    Registers { block: "CPF", count: 2 },
    Registers { block: "CPG", count: 2 },
    Registers { block: "GCEA", count: 2 },
    Registers { block: "GCR", count: 2 },
    Registers { block: "GDS", count: 4 },
    Registers { block: "GL1A", count: 4 },
    Registers { block: "GL1C", count: 4 },
    Registers { block: "GL2A", count: 4 },
    Registers { block: "GL2C", count: 4 },
    Registers { block: "GRBM", count: 2 },
    Registers { block: "GRBMH", count: 2 },
    Registers { block: "GUS", count: 2 },
    Registers { block: "SPI", count: 6 },
    // gfx120x declares 16, but the odd ones serve only streamed counters.
    Registers { block: "SQ", count: 8 },
    Registers { block: "SQG", count: 8 },
    Registers { block: "TA", count: 2 },
    Registers { block: "TCP", count: 4 },
    Registers { block: "TD", count: 2 },
];

pub(super) const KNOWN_TARGETS: &str = "gfx9, gfx10, gfx11 and gfx12";

/// One target's blocks. A [`Block`] is an index into both lists.
#[derive(Default)]
pub(super) struct Blocks {
    pub names: Vec<String>,
    pub limits: Vec<BlockLimit>,
}

impl Blocks {
    pub fn of(target: &str) -> Option<Self> {
        let mut blocks = Self::default();
        if target.starts_with("gfx9") {
            for (name, block) in GFX9 {
                let limit = GFX942.iter().find(|limit| limit.block == block)?;
                blocks.add(name, limit.registers, limit.accumulates);
            }
            blocks.add(TCA.block, TCA.count, false);
        } else if ["gfx10", "gfx11", "gfx12"].iter().any(|family| target.starts_with(family)) {
            let own = target.starts_with("gfx125").then_some(GFX1250_TCP);
            for Registers { block, count } in own.into_iter().chain(RDNA) {
                blocks.add(block, count, block == "SQ" && !target.starts_with("gfx12"));
            }
        } else {
            return None;
        }
        Some(blocks)
    }

    pub fn find(&self, name: &str) -> Option<BlockLimit> {
        self.names.iter().position(|known| known == name).map(|index| self.limits[index])
    }

    /// A block that is not hardware. It has one register, so its events exclude one another.
    pub fn exclusive(&mut self, name: &str) -> Block {
        self.add(name, 1, false)
    }

    /// The first limit of a name stands.
    fn add(&mut self, name: &str, registers: u16, accumulates: bool) -> Block {
        self.find(name).map(|limit| limit.block).unwrap_or_else(|| {
            let block = Block(self.names.len() as u16);
            self.names.push(name.into());
            self.limits.push(BlockLimit { block, registers, accumulates });
            block
        })
    }
}
