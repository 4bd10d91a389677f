//! Which lanes a memory instruction joins.

use super::{
    Instruction, Lane,
    rules::{self, Rules},
    text::{after, after_word, split_word},
};

/// What an instruction does, whatever the generation.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Load,
    Store,
    /// A load if it returns a value, else a store.
    Atomic,
    Sample,
    Bvh,
    Invalidate,
    WriteBack,
    Prefetch,
    AsyncCopy,
    AsyncBarrier,
    Tensor,
    Lds,
    Gds,
    ParameterLoad,
    Export,
    Scalar,
    /// On the scalar counter, with no address.
    ScalarState,
    Message,
}

/// Mnemonics by how they start. The first match counts.
const PREFIXES: &[(&[u8], Class)] = &[
    (b"ds_param_load", Class::ParameterLoad),
    (b"ds_direct_load", Class::ParameterLoad),
    (b"lds_param_load", Class::ParameterLoad),
    (b"lds_direct_load", Class::ParameterLoad),
    (b"ds_atomic_async_barrier_arrive", Class::AsyncBarrier),
    (b"ds_gws_", Class::Gds),
    (b"ds_ordered_count", Class::Gds),
    (b"ds_", Class::Lds),
    (b"s_load_", Class::Scalar),
    (b"s_store_", Class::Scalar),
    (b"s_atomic_", Class::Scalar),
    (b"s_scratch_", Class::Scalar),
    (b"s_buffer_load_", Class::Scalar),
    (b"s_buffer_store_", Class::Scalar),
    (b"s_buffer_atomic_", Class::Scalar),
    (b"s_dcache_", Class::ScalarState),
    (b"s_gl1_inv", Class::ScalarState),
    (b"s_memtime", Class::ScalarState),
    (b"s_memrealtime", Class::ScalarState),
    (b"s_get_barrier_state", Class::ScalarState),
    (b"s_barrier_signal_isfirst", Class::ScalarState),
    (b"s_barrier_leave", Class::ScalarState),
    (b"s_sendmsg", Class::Message),
    (b"tensor_load", Class::Tensor),
    (b"tensor_store", Class::Tensor),
];

const VECTOR_SPACES: &[&[u8]] =
    &[b"global_", b"buffer_", b"flat_", b"scratch_", b"tbuffer_", b"image_", b"cluster_"];

/// What follows one of [`VECTOR_SPACES`]. The older invalidations (`buffer_gl0_inv`,
/// `buffer_wbinvl1`, `buffer_invl2`) match nothing: sources differ on whether they count, and
/// leaving them out never proves too much.
fn vector_class(verb: &[u8]) -> Option<Class> {
    const VERBS: &[(&[u8], Class)] = &[
        (b"load_async_to_lds", Class::AsyncCopy),
        (b"store_async_from_lds", Class::AsyncCopy),
        (b"load", Class::Load),
        (b"store", Class::Store),
        (b"atomic", Class::Atomic),
        (b"sample", Class::Sample),
        (b"gather4", Class::Sample),
        (b"get_lod", Class::Sample),
        (b"msaa_load", Class::Sample),
        (b"get_resinfo", Class::Load),
        (b"bvh", Class::Bvh),
        (b"prefetch", Class::Prefetch),
    ];
    match verb {
        b"inv" => Some(Class::Invalidate),
        b"wb" | b"wbinv" | b"wbl2" => Some(Class::WriteBack),
        _ => by_prefix(VERBS, verb),
    }
}

fn by_prefix(table: &[(&[u8], Class)], name: &[u8]) -> Option<Class> {
    table.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, class)| *class)
}

pub(super) fn classify(mnemonic: &[u8], operands: &str) -> Option<Class> {
    if mnemonic.starts_with(b"v_") {
        return None;
    }
    if let Some(verb) = VECTOR_SPACES.iter().find_map(|space| mnemonic.strip_prefix(*space)) {
        return vector_class(verb);
    }
    match by_prefix(PREFIXES, mnemonic) {
        Some(Class::Lds) if after_word(operands, "gds").is_some() => Some(Class::Gds),
        None if matches!(mnemonic, b"exp" | b"export") => Some(Class::Export),
        class => class,
    }
}

pub(super) fn returns_a_value(operands: &str) -> bool {
    let hint = after_word(operands, "th").and_then(|rest| after(rest, ":"));
    hint.is_some_and(|hint| split_word(hint).0.as_bytes().ends_with(b"RETURN"))
        || after_word(operands, "glc").is_some()
        || after_word(operands, "sc0").is_some()
}

fn export_lane(operands: &str) -> Lane {
    match operands.as_bytes() {
        [b'p', b'o', b's', ..] => rules::POSITION_EXPORT,
        [b'p', b'a', b'r', ..] => rules::PARAMETER_EXPORT,
        [b'p', b'r', b'i', ..] => rules::PRIMITIVE_EXPORT,
        _ => rules::COLOUR_EXPORT,
    }
}

/// Decodes anything but a wait. `None` is a kind of operation that the generation lacks.
pub(super) fn decode(mnemonic: &[u8], operands: &str, rules: &Rules) -> Option<Instruction> {
    let Some(class) = classify(mnemonic, operands) else {
        return Some(Instruction::OTHER);
    };
    let address = rules.offer(rules::VECTOR_ADDRESS);
    let access = |lane: Lane| {
        if !mnemonic.starts_with(b"flat_") {
            return [Some(lane), address, None];
        }
        let half =
            |lane: Lane| Some(if rules.orders_flat { lane } else { Lane::unordered(lane.counter) });
        [half(lane), half(rules.lds), address]
    };
    let only = |lane| [Some(lane), None, None];
    Some(Instruction::operation(match class {
        Class::Load => access(rules.load),
        Class::Atomic if returns_a_value(operands) => access(rules.load),
        Class::Store | Class::Atomic => access(rules.store),
        Class::Sample => only(rules.sample?),
        Class::Bvh => only(rules.bvh?),
        Class::Invalidate => only(rules.load),
        Class::WriteBack => only(rules.store),
        Class::Prefetch => only(address?),
        Class::AsyncCopy => access(rules.offer(rules::ASYNC_COPY)?),
        Class::AsyncBarrier => only(rules.offer(rules::ASYNC_COPY)?),
        Class::Tensor => only(rules.offer(rules::TENSOR_COPY)?),
        Class::Lds => only(rules.lds),
        Class::Gds => [Some(rules.gds?), Some(rules::GDS_DATA), None],
        Class::ParameterLoad => only(rules.offer(rules::PARAMETER_LOAD)?),
        Class::Export => only(rules.offer(export_lane(operands))?),
        Class::Scalar => [Some(rules.scalar), rules.offer(rules::SCALAR_ADDRESS), None],
        Class::ScalarState => only(rules.scalar),
        Class::Message => only(rules.message),
    }))
}
