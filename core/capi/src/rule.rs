//! Unwind rules, and the cache of them.

use core::ffi::c_void;

use sigring_core::stack::{Rule, RuleCacheView};

use crate::{
    argument::output,
    memory::{attach, give_layout, init, sigring_layout},
    object::{Kind, Object, query, shared},
    status::{require, sigring_status, sigring_status::*, status},
};

/// How to get from a frame to its caller. Any bits are a harmless rule. A frame's base is its
/// caller's stack pointer, and an offset that a rule cannot hold gives `SIGRING_RULE_UNSUPPORTED`.
pub type sigring_rule = u64;

/// Code that has no rule. A walk steps by the frame pointer, if that checks out.
pub const SIGRING_RULE_UNKNOWN: sigring_rule = 0;
/// The outermost frame.
pub const SIGRING_RULE_ROOT: sigring_rule = 1;
/// The trampoline that a signal handler returns to.
pub const SIGRING_RULE_SIGNAL_FRAME: sigring_rule = 2;
/// A frame with a frame pointer, whose caller may be on another stack, even a lower one.
pub const SIGRING_RULE_SWITCHES_STACK: sigring_rule = 3;
/// A rule that is malformed or does not fit a word. `sigring_walk` stops there, and
/// `sigring_loaded_code_walk` reads the rule in full.
pub const SIGRING_RULE_UNSUPPORTED: sigring_rule = 4;
/// The memory with the rule could not be read. A walk stops there. Do not cache it.
pub const SIGRING_RULE_UNREADABLE: sigring_rule = 5;

const _: () = assert!(
    SIGRING_RULE_UNKNOWN == Rule::UNKNOWN.to_bits()
        && SIGRING_RULE_ROOT == Rule::ROOT.to_bits()
        && SIGRING_RULE_SIGNAL_FRAME == Rule::SIGNAL_FRAME.to_bits()
        && SIGRING_RULE_SWITCHES_STACK == Rule::SWITCHES_STACK.to_bits()
        && SIGRING_RULE_UNSUPPORTED == Rule::UNSUPPORTED.to_bits()
        && SIGRING_RULE_UNREADABLE == Rule::UNREADABLE.to_bits()
);

/// The body of a function that makes a rule.
///
/// # Safety
/// `place` follows the header's rules.
unsafe fn give(rule: Rule, place: *mut sigring_rule) -> sigring_status {
    // SAFETY: the contracts are the same.
    status(|| unsafe { output(place) }.map(|place| place.set(rule.to_bits())))
}

/// The rule of a frame whose base is the stack pointer plus `offset`. The frame pointer is
/// untouched, and the return address is where a call leaves it.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_stack_pointer_plus(
    offset: i64,
    rule: *mut sigring_rule,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give(Rule::stack_pointer_plus(offset), rule) }
}

/// Like `sigring_rule_stack_pointer_plus`, from the frame pointer.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_frame_pointer_plus(
    offset: i64,
    rule: *mut sigring_rule,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give(Rule::frame_pointer_plus(offset), rule) }
}

/// `rule`, with the caller's frame pointer saved at `offset` from the base.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_with_frame_pointer_at(
    rule: sigring_rule,
    offset: i64,
    changed: *mut sigring_rule,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give(Rule::from_bits(rule).with_frame_pointer_at(offset), changed) }
}

/// `rule`, with the return address saved at `offset` from the base.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_with_return_address_at(
    rule: sigring_rule,
    offset: i64,
    changed: *mut sigring_rule,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give(Rule::from_bits(rule).with_return_address_at(offset), changed) }
}

/// Rules by module and offset. A new rule evicts an old one where it must, so it never fills up.
#[repr(C)]
pub struct sigring_rule_cache {
    opaque: [u64; 8],
}

impl Object for sigring_rule_cache {
    type State = &'static RuleCacheView;
    const KIND: Kind = Kind::RuleCache;
}

/// The memory for a cache. `capacity` is a power of two; allow four times the rules in use.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(RuleCacheView::layout(capacity), layout) }
}

/// Opens `cache` as an empty cache in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_init(
    cache: *mut sigring_rule_cache,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let set_up = |memory| Ok(&*RuleCacheView::init(memory, capacity)?);
    // SAFETY: the header's rules.
    unsafe { init(cache, memory, size, set_up) }
}

/// Opens `cache` on memory that other processes may be using, and leaves that as it is. All-zero
/// memory is an empty cache. Seal a file behind it against shrinking.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_attach(
    cache: *mut sigring_rule_cache,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    // SAFETY: the header's rules, and what this function asks of the memory.
    unsafe { attach(cache, memory, size, |memory| RuleCacheView::attach(memory, capacity)) }
}

/// The rule at `offset` in `module`, a number of your own, or `NOT_FOUND`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_get(
    cache: *const sigring_rule_cache,
    module: u32,
    offset: u64,
    rule: *mut sigring_rule,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (cache, rule) = unsafe { (shared(cache)?, output(rule)?) };
        rule.set(cache.get(module, offset).ok_or(SIGRING_ERROR_NOT_FOUND)?.to_bits());
        Ok(())
    })
}

/// Keeps a rule, in place of any that the key had. `BUSY`, which is counted as dropped, says that
/// other inserts hold all of the key's slots.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_insert(
    cache: *mut sigring_rule_cache,
    module: u32,
    offset: u64,
    rule: sigring_rule,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let cache = unsafe { shared(cache) }?;
        require(cache.insert(module, offset, Rule::from_bits(rule)), SIGRING_ERROR_BUSY)
    })
}

/// How many inserts were refused.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_rule_cache_dropped(
    cache: *const sigring_rule_cache,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(cache, dropped, |cache| cache.dropped()) }
}
