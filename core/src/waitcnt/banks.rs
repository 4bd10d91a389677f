//! gfx1250's banks of vector registers.
//!
//! An instruction names `v0` to `v255`. `s_set_vgpr_msb` supplies two more bits for each of four
//! fields of the encoding, so an operand's bank depends on which field holds it.

/// The banks that `s_set_vgpr_msb` has picked. A wave starts with the default, all 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct VgprBanks(u8);

impl VgprBanks {
    /// From the low byte of `s_set_vgpr_msb`'s operand. It has two bits each for the first, second
    /// and third source and for the destination, from the lowest up.
    ///
    /// **Handler-safe.**
    pub const fn new(bits: u8) -> Self {
        Self(bits)
    }

    /// The bank of each operand of an instruction, or of each half of a dual one.
    pub(super) fn by_operand(self, form: OperandForm) -> OperandBanks {
        let [src0, src1, src2, dst] = [0, 2, 4, 6].map(|shift| self.0 >> shift & 3);
        OperandBanks(match form {
            OperandForm::Result => [dst, src0, src1, src2, 0],
            OperandForm::ResultAndCarry => [dst, 0, src0, src1, src2],
            OperandForm::Sources => [src0, src1, src2, 0, 0],
            OperandForm::Data => [src1, 0, 0, 0, 0],
            OperandForm::Unbanked => [0; 5],
        })
    }
}

/// What an instruction's list of operands starts with. Sources follow in the order of their fields.
#[derive(Clone, Copy)]
pub(super) enum OperandForm {
    Result,
    /// A vector result and a scalar one.
    ResultAndCarry,
    Sources,
    /// The data of a store that has no address.
    Data,
    /// Registers that are always in bank 0.
    Unbanked,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OperandBanks([u8; 5]);

impl OperandBanks {
    /// What to add to the number of a vector register in the operand at `index`.
    pub fn offset(self, index: u8) -> u16 {
        self.0.get(usize::from(index)).map_or(0, |bank| u16::from(*bank) << 8)
    }
}
