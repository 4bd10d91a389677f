//! The code as one walk sees it: range table, then rule cache, then the module's own rules.

use core::slice::IterMut;

use sigring_core::{
    range::{Range, Snapshot},
    stack::{Arch, Code, EhFrame, Rule},
};

use super::{
    super::{
        memory::{Copied, PartlyKnown},
        shm::{Channel, record::Frame},
        stack::WalkState,
    },
    lazy_binding,
    map::CodeMap,
    slot::{Slot, Tag, Validity},
    stub,
};

pub struct Lookup<'a> {
    map: &'a CodeMap,
    channel: &'a Channel<'a>,
    walk_state: &'a WalkState,
    snapshot: Snapshot<'a>,
    kernel: Copied,
    now: u64,
    /// Each frame that the walker asks about goes here.
    frames: IterMut<'a, u64>,
    is_innermost: bool,
    /// The last frame's range, which the next frame is likely to share.
    current: Range,
    /// The last few ranges that were found to be still mapped, by their starts.
    checked: [u64; 4],
    has_scanned: bool,
    last_rule: Rule,
    /// Whether Go's frame pointers were followed.
    pub has_met_go: bool,
    /// Whether a frame is in a module whose file the collector does not have open.
    pub needs_collector: bool,
}

impl<'a> Lookup<'a> {
    #[inline]
    pub fn new(
        (map, channel, walk_state): (&'a CodeMap, &'a Channel<'a>, &'a WalkState),
        tid: u32,
        now: u64,
        frames: &'a mut [u64],
    ) -> Self {
        Self {
            map,
            channel,
            walk_state,
            snapshot: map.pin(),
            kernel: Copied { tid },
            now,
            frames: frames.iter_mut(),
            is_innermost: true,
            current: Range::default(),
            checked: [0; 4],
            has_scanned: false,
            last_rule: Rule::UNKNOWN,
            has_met_go: false,
            needs_collector: false,
        }
    }

    /// Go ends each chain of frame pointers with a null.
    pub fn ended_at_go_root(&self) -> bool {
        self.last_rule == Rule::SWITCHES_STACK && self.walk_state.met_null.get()
    }

    #[inline(never)]
    fn enter(&mut self, address: u64) -> Option<()> {
        let known = self.snapshot.find(address);
        self.current = match known {
            Some(range) if self.holds(range) => range,
            // While another thread scans, generated code is most likely still where it was.
            _ => self
                .search(address, known.is_some())
                .or_else(|| known.filter(|it| !self.has_scanned && it.id == Tag::JIT.to_id()))?,
        };
        if let Some(slot) = Tag::from_id(self.current.id).slot {
            self.needs_collector |= !self.channel.module(self.map.slot(slot).module()).is_open();
        }
        Some(())
    }

    fn holds(&mut self, range: Range) -> bool {
        match Tag::from_id(range.id) {
            Tag { validity: Validity::Permanent, .. } => true,
            Tag { validity: Validity::Checked, slot: Some(slot) } => {
                if !self.checked.contains(&range.start) {
                    if !self.map.slot(slot).is_still_mapped(&mut self.kernel) {
                        return false;
                    }
                    self.checked = [range.start, self.checked[0], self.checked[1], self.checked[2]];
                }
                true
            }
            _ => self.has_scanned || !self.map.has_expired(self.now),
        }
    }

    #[cold]
    fn search(&mut self, address: u64, is_stale: bool) -> Option<Range> {
        let is_worth_it = is_stale || self.map.may_search(self.is_innermost, self.now);
        if self.has_scanned || !is_worth_it || !self.map.scan(self.channel, &()) {
            return None;
        }
        self.has_scanned = true;
        self.snapshot = self.map.pin();
        let found = self.snapshot.find(address).filter(|range| self.holds(*range));
        if found.is_none() {
            self.map.stop_searching(self.is_innermost);
        }
        found
    }

    #[inline(always)]
    fn find(&mut self, address: u64) -> Option<(Frame, Rule)> {
        if !self.current.contains(address) {
            self.enter(address)?;
        }
        let Some(slot) = Tag::from_id(self.current.id).slot else {
            return Some((Frame::Jit { address }, Rule::UNKNOWN));
        };
        let slot = self.map.slot(slot);
        let (module, own) = (slot.module(), address.wrapping_sub(slot.bias()));
        let rule = match self.channel.rules.get(module, own) {
            Some(rule) if rule != Rule::UNKNOWN && rule != Rule::UNSUPPORTED => rule,
            cached => self.find_uncached(slot, address, cached),
        };
        Some((Frame::Module { module, address: own % (1 << Frame::ADDRESS_BITS) }, rule))
    }

    #[inline(never)]
    fn find_uncached(&self, slot: &Slot, address: u64, cached: Option<Rule>) -> Rule {
        let (module, own) = (slot.module(), address.wrapping_sub(slot.bias()));
        let rule = cached.unwrap_or_else(|| {
            let is_permanent = Tag::from_id(self.current.id).validity == Validity::Permanent;
            let known = if is_permanent { slot.rules_segment() } else { 0..0 };
            // SAFETY: a permanent module stays mapped.
            let mut memory = unsafe { PartlyKnown::new(known, self.kernel) };
            let mut rule =
                EhFrame::new(slot.eh_frame_header()).rule(Arch::NATIVE, &mut memory, address);
            if cfg!(target_arch = "aarch64") && slot.is_loader() {
                rule = lazy_binding::mended_for_aarch64(rule);
            }
            if rule != Rule::UNREADABLE {
                self.channel.rules.insert(module, own, rule);
            }
            rule
        });
        let unmapped = || {
            let word = self.channel.rows.find(&self.channel.module(module).rules, own);
            (word != 0).then(|| Rule::from_bits(word))
        };
        match rule {
            // Go's rules do not know where it switches stacks, but only its innermost frame can lack
            // a frame pointer.
            Rule::UNKNOWN if slot.is_go() => {
                self.is_innermost.then(unmapped).flatten().unwrap_or(Rule::SWITCHES_STACK)
            }
            Rule::UNKNOWN if slot.is_loader_entry(address) => Rule::ROOT,
            Rule::UNKNOWN => unmapped()
                .filter(|rule| *rule != Rule::UNKNOWN)
                .or_else(|| {
                    let mut kernel = self.kernel;
                    self.is_innermost.then(|| stub::rule(&mut kernel, address)).flatten()
                })
                .unwrap_or(Rule::UNKNOWN),
            Rule::UNSUPPORTED if cfg!(target_arch = "x86_64") && slot.is_loader() => {
                let (sp, mut kernel) = (self.walk_state.sp.get(), self.kernel);
                lazy_binding::rule(&mut kernel, sp, self.walk_state.rbx, self.is_innermost)
                    .unwrap_or(rule)
            }
            rule => rule,
        }
    }
}

impl Code for Lookup<'_> {
    #[inline(always)]
    fn rule(&mut self, address: u64) -> Option<Rule> {
        let found = self.find(address);
        if let Some(word) = self.frames.next() {
            *word = found.map_or(Frame::Unknown, |(frame, _)| frame).to_word();
        }
        let (_, rule) = found?;
        if rule == Rule::SIGNAL_FRAME || rule == Rule::SWITCHES_STACK {
            self.walk_state.may_leave_stack.set(true);
            self.has_met_go |= rule == Rule::SWITCHES_STACK;
        }
        (self.is_innermost, self.last_rule) = (false, rule);
        Some(rule)
    }
}
