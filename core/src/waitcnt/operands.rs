//! Which registers an instruction uses, and which it writes after it has issued.

use super::{
    Counter, DecodeError, Lane, Registers, Target, VgprBanks,
    banks::{OperandBanks, OperandForm},
    operation::{self, Class},
    registers::Named,
    rules::Rules,
    text::{self, Lowercase, after, after_word, split_while},
};

/// The registers of one instruction.
///
/// ```
/// use sigring_core::waitcnt::{Operands, Target};
///
/// let load = Operands::decode("global_load_dwordx2 v[4:5], v0, s[0:1]", Target::Gfx9)?;
/// let pending = load.late_write().unwrap().registers();
/// let add = Operands::decode("v_add_f32 v1, -|v5|, v2", Target::Gfx9)?;
/// let early = add.uses().flatten().find_map(|used| used.overlap(pending));
/// assert_eq!(early.unwrap().to_string(), "v5");
/// # Ok::<(), sigring_core::waitcnt::DecodeError<'static>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Operands<'a> {
    mnemonic: &'a str,
    operands: &'a str,
    named: Named<'a>,
    banks: Option<OperandBanks>,
    implicit: Option<Registers>,
    late_write: Option<LateWrite>,
    is_indexed: bool,
}

/// The result of a memory operation, which arrives some time before the operation retires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LateWrite {
    registers: Registers,
    order: Order,
}

/// Results of one kind arrive in issue order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    None,
    Load,
    /// The vector half keeps its order with later loads.
    Flat,
    Sample,
    Bvh,
    Lds,
}

impl LateWrite {
    /// Where it goes.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn registers(self) -> Registers {
        self.registers
    }

    /// Whether this is sure to arrive after `earlier`, which is pending in `lane`, so that it may
    /// overwrite it with no wait.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn arrives_after(self, earlier: Self, lane: Lane) -> bool {
        match (earlier.order, self.order) {
            (Order::Flat, Order::Load) => lane.counter == Counter::Vm,
            (Order::None | Order::Flat, _) => false,
            (earlier, later) => earlier == later,
        }
    }
}

impl<'a> Operands<'a> {
    /// Decodes one instruction, with or without a `;` or `//` comment. Where LLVM has written
    /// `v1 /*v257*/`, the register is `v257`. Time is linear in the length of `line`.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`DecodeError::Register`] if a late write goes to registers that cannot be made out.
    pub fn decode(line: &'a str, target: Target) -> Result<Self, DecodeError<'a>> {
        Self::new(line, target, None)
    }

    /// As [`decode`](Self::decode), for a caller that follows gfx1250's `s_set_vgpr_msb`. LLVM's
    /// comments are ignored: its disassembler loses track of the banks at a branch.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// As for `decode`.
    pub fn decode_with_banks(
        line: &'a str,
        target: Target,
        banks: VgprBanks,
    ) -> Result<Self, DecodeError<'a>> {
        Self::new(line, target, Some(banks))
    }

    fn new(
        line: &'a str,
        target: Target,
        banks: Option<VgprBanks>,
    ) -> Result<Self, DecodeError<'a>> {
        let whole = text::code(line);
        let (mnemonic, operands) = text::split_word(whole);
        let lowercase = Lowercase::new(mnemonic);
        let (name, rules) = (lowercase.bytes(), Rules::of(target));
        let banks = banks.map(|banks| banks.by_operand(operand_form(name, operands)));
        let mut decoded = Self {
            mnemonic,
            operands,
            named: Named::new(operands, name.starts_with(b"image_")).in_banks(banks),
            banks,
            implicit: implicit_use(name, operands, rules),
            late_write: None,
            is_indexed: is_indexed(name),
        };
        let Some(class) = operation::classify(name, operands) else { return Ok(decoded) };
        if starts_with_any(name, &[b"s_barrier_signal_isfirst", b"s_barrier_leave"]) {
            decoded.late_write = Some(LateWrite { registers: Registers::SCC, order: Order::None });
        } else if matches!(class, Class::Gds | Class::Message) && !has_result(name) {
            decoded.implicit = Some(Registers::M0);
        } else if matches!(class, Class::Load) && is_lds_dma(name, operands) {
            decoded.implicit = Some(Registers::M0);
            // Up to LLVM 14 a buffer load names a destination, which it leaves alone.
            if name.starts_with(b"buffer_") && operands.bytes().filter(|c| *c == b',').count() > 2 {
                decoded.named.next();
            }
        } else if let Some(order) = result_order(class, name, operands, rules) {
            let (first, _) = split_while(operands, |c| c != b',');
            if after(first, "null").is_some() {
                return Ok(decoded);
            }
            let mut rest = decoded.named.clone();
            let registers = rest.next().ok_or(DecodeError::Register(whole))??;
            if after(first, "[").is_some() || Named::new(first, false).next().is_none() {
                return Err(DecodeError::Register(first));
            }
            decoded.late_write = Some(LateWrite { registers, order });
            if !reads_its_result(class, name) {
                decoded.named = rest;
            }
        }
        Ok(decoded)
    }

    /// What this writes late, if it is a memory operation with a result.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn late_write(&self) -> Option<LateWrite> {
        self.late_write
    }

    /// The registers that this reads or writes as it issues, implicit ones included.
    ///
    /// **Handler-safe.**
    pub fn uses(&self) -> impl Iterator<Item = Result<Registers, DecodeError<'a>>> + use<'a> {
        self.implicit.map(Ok).into_iter().chain(self.named.clone())
    }

    /// The registers that this is sure to write, now or late: its first operand, that of a dual
    /// instruction's second half, and `exec`. A carry or a second result is left out.
    ///
    /// **Handler-safe.**
    pub fn overwrites(&self) -> impl Iterator<Item = Registers> + use<> {
        let lowercase = Lowercase::new(self.mnemonic);
        let name = lowercase.bytes();
        let first_of = |operands| {
            let first = split_while(operands, |c| c != b',').0;
            Named::new(first, false).in_banks(self.banks).next()?.ok()
        };
        let first = match operation::classify(name, self.operands) {
            Some(_) => self.late_write.map(LateWrite::registers),
            None if matches!(operand_form(name, self.operands), OperandForm::Sources) => None,
            None => first_of(self.operands).filter(|_| writes_its_first_operand(name)),
        };
        let second_half = text::after_first(self.operands, "::");
        let is_exec = name.starts_with(b"v_cmpx")
            || contains(name, b"_saveexec")
            || contains(name, b"_wrexec");
        [first, second_half.and_then(first_of), is_exec.then_some(Registers::EXEC)]
            .into_iter()
            .flatten()
    }

    /// Whether this, or the code after it, picks registers by an index that it does not show.
    ///
    /// **Handler-safe.**
    pub const fn is_indexed(&self) -> bool {
        self.is_indexed
    }
}

fn starts_with_any(name: &[u8], prefixes: &[&[u8]]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn contains(mut name: &[u8], part: &[u8]) -> bool {
    while let [_, rest @ ..] = name {
        if name.starts_with(part) {
            return true;
        }
        name = rest;
    }
    false
}

fn writes_its_first_operand(name: &[u8]) -> bool {
    const ONLY_READ: &[&[u8]] = &[
        b"v_cmpx",
        b"v_movreld",
        b"v_movrelsd",
        b"s_movreld",
        b"s_movrelsd",
        b"s_cmp",
        b"s_bitcmp",
        b"s_set",
        b"s_cbranch",
        b"s_wait",
        b"s_prefetch",
        b"s_buffer_prefetch",
        b"s_barrier",
        b"s_wakeup",
        b"s_sleep",
        b"s_rfe",
        b"s_add_pc",
        b"s_alloc",
        b"s_atc",
    ];
    starts_with_any(name, &[b"v_", b"s_"]) && !starts_with_any(name, ONLY_READ)
}

fn operand_form(name: &[u8], operands: &str) -> OperandForm {
    const CARRIES: [&[u8]; 4] = [b"_co_", b"_div_scale", b"_mad_u64", b"_mad_i64"];
    let is_buffer = starts_with_any(name, &[b"buffer_", b"tbuffer_"]);
    let has_result = match operation::classify(name, operands) {
        None if name.starts_with(b"v_wmma_ld_scale") => return OperandForm::Unbanked,
        None if CARRIES.iter().any(|part| contains(name, part)) => {
            return OperandForm::ResultAndCarry;
        }
        // A comparison may leave out its mask. A modifier such as `op_sel:[0,1]` comes later.
        None if name.starts_with(b"v_cmp") => {
            !name.starts_with(b"v_cmpx")
                && matches!(operands.as_bytes(), [b's' | b't' | b'e' | b'n', ..] | [b'v', b'c', ..])
                && operands.bytes().filter(|c| *c == b',').count() > 1
        }
        None => true,
        Some(_) if is_buffer => true,
        Some(_) if contains(name, b"_store_addtid") => return OperandForm::Data,
        Some(Class::Lds) => has_result(name),
        Some(Class::Atomic) => operation::returns_a_value(operands),
        // The address in LDS stands where a load's result does.
        Some(_) => contains(name, b"_load"),
    };
    if has_result { OperandForm::Result } else { OperandForm::Sources }
}

fn is_indexed(name: &[u8]) -> bool {
    starts_with_any(name, &[b"v_movrel", b"s_movrel", b"v_swaprel", b"s_set_gpr_idx_on"])
}

fn implicit_use(name: &[u8], operands: &str, rules: &Rules) -> Option<Registers> {
    const SCC_READERS: &[&[u8]] = &[
        b"s_cbranch_scc",
        b"s_cselect",
        b"s_cmov",
        b"s_addc_",
        b"s_subb_",
        b"s_add_co_ci_",
        b"s_sub_co_ci_",
    ];
    const SCC_WRITERS: &[&[u8]] = &[
        b"s_cmp",
        b"s_bitcmp",
        b"s_add_co",
        b"s_addk",
        b"s_sub_co",
        b"s_and",
        b"s_or",
        b"s_xor",
        b"s_nand",
        b"s_nor",
        b"s_xnor",
        b"s_not",
        b"s_lsh",
        b"s_ashr",
        b"s_bfe",
        b"s_bcnt",
        b"s_abs",
        b"s_wqm",
        b"s_quadmask",
        b"s_min_i",
        b"s_min_u",
        b"s_max_i",
        b"s_max_u",
    ];
    let commas = || operands.bytes().filter(|c| *c == b',').count();
    let selects = (name.starts_with(b"v_cndmask_b32") && commas() == 2)
        || (name.starts_with(b"v_dual_")
            && (name.starts_with(b"v_dual_cndmask")
                || after_word(operands, "v_dual_cndmask_b32").is_some())
            && commas() <= 4);
    if selects || starts_with_any(name, &[b"s_cbranch_vcc", b"v_div_fmas"]) {
        // A wave of 32 lanes may keep anything in the high half.
        Some(if rules.has_wave32 { Registers::VCC_LO } else { Registers::VCC })
    } else {
        let writes = rules.writes_scc_late && starts_with_any(name, SCC_WRITERS);
        (writes || starts_with_any(name, SCC_READERS)).then_some(Registers::SCC)
    }
}

fn is_lds_dma(name: &[u8], operands: &str) -> bool {
    contains(name, b"_load_lds_") || after_word(operands, "lds").is_some()
}

/// Whether an LDS, GDS or message instruction returns something.
fn has_result(name: &[u8]) -> bool {
    const READS: &[&[u8]] = &[
        b"ds_read",
        b"ds_load",
        b"ds_permute",
        b"ds_bpermute",
        b"ds_swizzle",
        b"ds_append",
        b"ds_consume",
        b"ds_ordered_count",
    ];
    starts_with_any(name, READS) || contains(name, b"_rtn")
}

/// `None` if the operation has no result.
fn result_order(class: Class, name: &[u8], operands: &str, rules: &Rules) -> Option<Order> {
    let returns = || operation::returns_a_value(operands);
    let vector = |order| Some(if rules.orders_vector_results { order } else { Order::None });
    match class {
        Class::Atomic if !returns() => None,
        Class::Load | Class::Atomic if name.starts_with(b"flat_") => vector(Order::Flat),
        Class::Load | Class::Atomic => vector(Order::Load),
        // It has no sampler, and returns as a plain load where the two share a counter.
        Class::Sample if name.starts_with(b"image_msaa_load") => vector(Order::Load),
        Class::Sample => vector(Order::Sample),
        Class::Bvh => vector(Order::Bvh),
        Class::Lds => has_result(name).then_some(Order::Lds),
        Class::Gds | Class::Message => has_result(name).then_some(Order::None),
        Class::ParameterLoad => Some(Order::None),
        Class::Scalar if contains(name, b"_atomic_") => returns().then_some(Order::None),
        Class::Scalar => contains(name, b"_load_").then_some(Order::None),
        Class::ScalarState => starts_with_any(name, &[b"s_mem", b"s_get_"]).then_some(Order::None),
        _ => None,
    }
}

/// These atomics take their data in the registers that get the result.
fn reads_its_result(class: Class, name: &[u8]) -> bool {
    match class {
        Class::Atomic => starts_with_any(name, &[b"buffer_", b"image_"]),
        Class::Scalar => contains(name, b"_atomic_"),
        _ => false,
    }
}
