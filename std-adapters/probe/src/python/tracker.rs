//! What a native walk has to do for Python: note the stack pointers, and get through the trampolines
//! that `python -X perf` puts before each call.

use sigring_core::stack::{Code, EhFrame, Rule};

use super::{Cache, cache::Topic};

/// A stack pointer is even, so its lowest bit can mark a frame.
pub(super) const TRAMPOLINE: u64 = 1;

const BARE: Rule = Rule::stack_pointer_plus(if cfg!(target_arch = "x86_64") { 8 } else { 0 });
const PUSHED: Rule = Rule::stack_pointer_plus(16);
const RULES: [Rule; 3] =
    [BARE, PUSHED, PUSHED.with_frame_pointer_at(-16).with_return_address_at(-8)];

/// Each trampoline's code, and the offsets from which its frame is there and gone again. The last number
/// is its rule in between, in [`RULES`].
#[cfg(target_arch = "x86_64")]
const FORMS: &[(&[u8], [usize; 3])] = &[
    // sub $8, %rsp; call *%rcx; add $8, %rsp; ret
    (&[0x48, 0x83, 0xec, 0x08, 0xff, 0xd1, 0x48, 0x83, 0xc4, 0x08, 0xc3], [4, 10, 1]),
    // push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret
    (&[0x55, 0x48, 0x89, 0xe5, 0xff, 0xd1, 0x5d, 0xc3], [1, 7, 2]),
];
#[cfg(target_arch = "aarch64")]
const FORMS: &[(&[u8], [usize; 3])] = &[
    // stp x29, x30, [sp, #-16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], #16
    (
        &[
            0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0x60, 0x00, 0x3f, 0xd6, 0xfd, 0x7b,
            0xc1, 0xa8,
        ],
        [4, 16, 2],
    ),
];
/// A landing pad may precede that code, and on aarch64 the authentication and the return follow it.
const MARGINS: [usize; 2] = [4, if cfg!(target_arch = "x86_64") { 0 } else { 8 }];

/// Whether the frame with this entry of a [`Tracker`]'s is a trampoline. The Python frame that it calls
/// has the name which the perf map gives it, so leave it out. **Handler-safe.**
pub const fn is_trampoline(stack_pointer: u64) -> bool {
    stack_pointer & TRAMPOLINE != 0
}

/// Wraps the [`Code`] of one walk. To know the trampolines, it needs that to have
/// [`read_module`](Code::read_module). **Handler-safe**, if that code is.
#[derive(Debug)]
pub struct Tracker<'a, C> {
    code: &'a mut C,
    stack_pointers: &'a mut [u64],
    /// How many frames have been entered.
    len: usize,
    cache: &'a Cache,
    process: u32,
}

impl<'a, C: Code> Tracker<'a, C> {
    /// Notes each frame's stack pointer in `stack_pointers`. `cache` and `process` are as in a
    /// [`Reader`](super::Reader).
    pub fn new(
        code: &'a mut C,
        stack_pointers: &'a mut [u64],
        cache: &'a Cache,
        process: u32,
    ) -> Self {
        Self { code, stack_pointers, len: 0, cache, process }
    }

    #[inline(never)]
    fn trampoline_rule(&mut self, address: u64) -> Option<Rule> {
        self.code.eh_frame(address).is_none().then_some(())?;
        // One more than the index of the rule, or than the last index for other code.
        let hint = self.cache.hint(self.process, Topic::Trampoline, address);
        if hint.get() == 0 {
            hint.set(1 + self.examine(address).unwrap_or(RULES.len()) as u64);
        }
        RULES.get((hint.get() as usize).checked_sub(1)?).copied()
    }

    fn examine(&mut self, address: u64) -> Option<usize> {
        // Trampolines fill whole pages, and the neighbouring ones need not be mapped.
        let (page, window) = (address & !4095, &mut [0; 48]);
        let start = address.saturating_sub(24).clamp(page, page + (4096 - 48));
        self.code.read_module(start, window).then_some(())?;
        let here = (address - start) as usize;
        FORMS.iter().find_map(|(code, [pushed, popped, rule])| {
            let mut starts = window.windows(code.len()).enumerate().filter(|(_, it)| it == code);
            starts.find_map(|(start, _)| {
                let around = start.saturating_sub(MARGINS[0])..start + code.len() + MARGINS[1];
                let has_frame = (start + pushed..start + popped).contains(&here);
                around.contains(&here).then_some(if has_frame { *rule } else { 0 })
            })
        })
    }
}

impl<C: Code> Code for Tracker<'_, C> {
    #[inline(always)]
    fn enter_frame(&mut self, stack_pointer: u64) {
        if let Some(entry) = self.stack_pointers.get_mut(self.len) {
            *entry = stack_pointer & !TRAMPOLINE;
        }
        self.len += 1;
    }

    #[inline(always)]
    fn rule(&mut self, address: u64) -> Option<Rule> {
        let (rule, index) = (self.code.rule(address), self.len.wrapping_sub(1));
        if rule == Some(Rule::UNKNOWN)
            && index < self.stack_pointers.len()
            && let Some(rule) = self.trampoline_rule(address)
        {
            self.stack_pointers[index] |= TRAMPOLINE;
            return Some(rule);
        }
        rule
    }

    fn peek(&mut self, address: u64) -> Option<Rule> {
        let rule = self.code.peek(address)?;
        let is_unknown = rule == Rule::UNKNOWN && !self.stack_pointers.is_empty();
        is_unknown.then(|| self.trampoline_rule(address)).flatten().or(Some(rule))
    }

    fn eh_frame(&mut self, address: u64) -> Option<EhFrame> {
        self.code.eh_frame(address)
    }

    fn read_module(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.code.read_module(address, into)
    }

    fn starts_at_null(&mut self) -> bool {
        self.code.starts_at_null()
    }
}
