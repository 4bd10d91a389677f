//! How many registers each block has.

use super::Block;

/// What every instance of one block can count at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct BlockLimit {
    /// The block.
    pub block: Block,
    /// Its counter registers.
    pub registers: u16,
    /// Whether its events may have flags.
    pub accumulates: bool,
}

/// The limits of gfx90a (MI200).
pub const GFX90A: &[BlockLimit] = &[
    BlockLimit { block: Block::SQ, registers: 8, accumulates: true },
    plain(Block::TA, 2),
    plain(Block::TD, 2),
    plain(Block::TCP, 4),
    plain(Block::TCC, 4),
    plain(Block::CPC, 2),
    plain(Block::CPF, 2),
    plain(Block::SPI, 6),
    plain(Block::GRBM, 2),
    plain(Block::GDS, 4),
];

/// The limits of gfx942 (MI300).
pub const GFX942: &[BlockLimit] = GFX90A;

const fn plain(block: Block, registers: u16) -> BlockLimit {
    BlockLimit { block, registers, accumulates: false }
}
