//! The code as one walk sees it: range table, then rule cache, then the module's own rules.

use sigring_core::{
    range::{Range, Snapshot},
    stack::{Arch, Code, EhFrame, Memory, Rule, RuleCacheView, Stop, Walk},
};

use super::{
    ModuleTables,
    map::{CodeMap, ModuleObserver},
    slot::{Slot, Tag, Validity},
};
use crate::{
    memory::{Copied, PartlyKnown},
    shm::record::{Ending, Frame},
    stack::WalkState,
    sys,
};

/// The range that the last frame was in, which the next is likely to share.
#[derive(Clone, Copy, Default)]
struct Current<'a> {
    range: Range,
    /// `None` for generated code.
    slot: Option<&'a Slot>,
    /// The range's size, or zero for generated code.
    size_in_module: u64,
    module: u32,
    bias: u64,
}

/// `F` gets each frame.
pub struct Lookup<'a, F> {
    map: &'a CodeMap,
    tables: &'a ModuleTables<'a>,
    /// Those of `tables`, one load nearer.
    rules: &'a RuleCacheView,
    observer: &'a dyn ModuleObserver,
    state: &'a WalkState,
    snapshot: Snapshot<'a>,
    kernel: Copied,
    on_frame: F,
    frames: usize,
    current: Current<'a>,
    /// The last few ranges that were found to be still mapped, by their starts.
    checked: [u64; 4],
    /// The last address that this walk has read the mappings up to.
    scanned_to: u64,
    /// Whether generated code and modules with no build id are due to be looked for again.
    has_expired: Option<bool>,
    /// That of the last frame, unless it was a usual one.
    last_rule: Option<Rule>,
    /// Whether Go's frame pointers were followed.
    has_met_go: bool,
    /// Whether a frame is in a module whose file the collector does not have open.
    pub needs_collector: bool,
    /// Whether a frame may be in generated code, or in a module that was given a mark.
    pub has_marks: bool,
    /// The depth of the first frame that is in no mapping.
    pub first_unknown: Option<usize>,
    /// The CPU time that went into reading the mappings.
    pub scan_nanos: u64,
}

impl<'a, F: FnMut(Frame)> Lookup<'a, F> {
    #[inline]
    pub fn new(
        map: &'a CodeMap,
        tables: &'a ModuleTables<'a>,
        observer: &'a dyn ModuleObserver,
        (state, kernel): (&'a WalkState, Copied),
        on_frame: F,
    ) -> Self {
        Self {
            map,
            tables,
            rules: tables.rules,
            observer,
            state,
            snapshot: map.pin(),
            kernel,
            on_frame,
            frames: 0,
            current: Current::default(),
            checked: [0; 4],
            scanned_to: 0,
            has_expired: None,
            last_rule: None,
            has_met_go: false,
            needs_collector: false,
            has_marks: false,
            first_unknown: None,
            scan_nanos: 0,
        }
    }

    /// How `walk`, which used this, has ended.
    #[inline]
    pub fn ending(&self, walk: &Walk) -> Ending {
        match walk.stop {
            Stop::Root if walk.frame_pointer_steps == 0 && !self.has_met_go => Ending::Whole,
            Stop::Root => Ending::WholeByFramePointer,
            Stop::OutsideStack if self.ended_at_go_root() => Ending::WholeByFramePointer,
            Stop::Full => Ending::TooDeep,
            _ if self.last_rule == Some(Rule::UNKNOWN) => Ending::NoRule,
            _ => Ending::BadRule,
        }
    }

    /// Go ends each chain of frame pointers with a null.
    fn ended_at_go_root(&self) -> bool {
        self.last_rule == Some(Rule::SWITCHES_STACK) && self.state.met_null.get()
    }

    /// `is_frame` is false for an address that is only a guess, which is not worth a scan. The walk of a
    /// blocked thread starts with guesses, and takes none of that thread's time.
    #[inline(never)]
    fn enter(&mut self, address: u64, is_frame: bool) -> Option<()> {
        let known = self.snapshot.find(address);
        let range = match known {
            Some(range) if self.holds(range) => range,
            None if !is_frame && !self.kernel.is_foreign => return None,
            // While another thread scans, generated code is most likely still where it was.
            _ => self.search(address, known.is_some()).or_else(|| {
                known.filter(|it| self.scanned_to < address && it.id == Tag::JIT.to_id())
            })?,
        };
        let slot = Tag::from_id(range.id).slot.map(|slot| self.map.slot(slot));
        let (module, bias) = slot.map_or((0, 0), |slot| (slot.module(), slot.bias()));
        let size_in_module = slot.map_or(0, |_| range.size);
        self.current = Current { range, slot, size_in_module, module, bias };
        self.has_marks |= slot.is_none_or(|slot| slot.mark() != 0);
        self.needs_collector |= slot.is_some() && !self.tables.is_open(module);
        Some(())
    }

    fn holds(&mut self, range: Range) -> bool {
        let Tag { validity, slot } = Tag::from_id(range.id);
        match validity {
            Validity::Permanent => return true,
            Validity::Expiring if range.start > self.scanned_to && self.has_expired() => {
                return false;
            }
            _ => {}
        }
        if let Some(slot) = slot.filter(|_| !self.checked.contains(&range.start)) {
            if !self.map.slot(slot).is_still_mapped(&mut self.kernel) {
                return false;
            }
            self.checked = [range.start, self.checked[0], self.checked[1], self.checked[2]];
        }
        true
    }

    fn has_expired(&mut self) -> bool {
        *self.has_expired.get_or_insert_with(|| self.map.has_expired(sys::coarse_now()))
    }

    #[cold]
    fn search(&mut self, address: u64, is_stale: bool) -> Option<Range> {
        let is_innermost = self.frames == 0;
        (address > self.scanned_to && (is_stale || self.map.may_search(is_innermost)))
            .then_some(())?;
        // A new library lies low among the mappings, so finding one takes no longer with thousands.
        let end = if self.has_expired() { u64::MAX } else { address };
        self.scan_nanos += self.map.scan_up_to(end, self.tables, self.observer, self.kernel)?;
        (self.scanned_to, self.snapshot) = (end, self.map.pin());
        let found = self.snapshot.find(address).filter(|range| self.holds(*range));
        if found.is_none() {
            self.map.stop_searching(is_innermost);
        }
        found
    }

    #[cold]
    #[inline(never)]
    fn unusual_frame(&mut self, address: u64) -> Option<Rule> {
        let rule = self.find(address, true);
        let Current { slot, module, bias, .. } = self.current;
        let frame = match (rule, slot) {
            (None, _) => {
                self.first_unknown.get_or_insert(self.frames);
                Frame::Unknown
            }
            (_, None) => Frame::Jit { address },
            _ => in_module(module, address.wrapping_sub(bias)),
        };
        self.pass_on(frame);
        self.has_met_go |= rule == Some(Rule::SWITCHES_STACK);
        self.last_rule = rule.or(self.last_rule);
        rule
    }

    #[inline(always)]
    fn pass_on(&mut self, frame: Frame) {
        (self.on_frame)(frame);
        self.frames += 1;
    }

    fn find(&mut self, address: u64, is_frame: bool) -> Option<Rule> {
        if !self.current.range.contains(address) {
            self.enter(address, is_frame)?;
        }
        let rule = self.current.slot.map_or(Rule::UNKNOWN, |slot| self.rule_in(slot, address));
        if rule.may_switch_stack() {
            self.state.may_leave_stack.set(true);
        }
        Some(rule)
    }

    fn rule_in(&self, slot: &Slot, address: u64) -> Rule {
        let (module, own) = (slot.module(), address.wrapping_sub(slot.bias()));
        let rule = self.rules.get_and_promote(module, own).unwrap_or_else(|| {
            let rules = EhFrame::new(slot.eh_frame_header());
            let rule = rules.rule(
                Arch::NATIVE,
                &mut self.module_memory(),
                own.wrapping_add(slot.rules_bias()),
            );
            if rule != Rule::UNREADABLE {
                self.rules.insert(module, own, rule);
            }
            rule
        });
        match rule {
            // Go's rules do not know where it switches stacks, but only its innermost frame can lack
            // a frame pointer.
            Rule::UNKNOWN if slot.is_go() => {
                let unmapped = self.tables.unmapped_rule(module, own).filter(|_| self.frames == 0);
                unmapped.unwrap_or(Rule::SWITCHES_STACK)
            }
            Rule::UNKNOWN if slot.is_loader_entry(address) => Rule::ROOT,
            Rule::UNKNOWN => self.tables.unmapped_rule(module, own).unwrap_or(rule),
            rule => rule,
        }
    }

    fn module_memory(&self) -> PartlyKnown {
        let is_permanent = Tag::from_id(self.current.range.id).validity == Validity::Permanent;
        let known = self.current.slot.filter(|_| is_permanent).map_or(0..0, Slot::rules_segment);
        // SAFETY: a permanent module stays mapped.
        unsafe { PartlyKnown::new(known, self.kernel) }
    }
}

#[inline(always)]
fn in_module(module: u32, own_address: u64) -> Frame {
    Frame::Module { module, address: own_address % (1 << Frame::ADDRESS_BITS) }
}

impl<F: FnMut(Frame)> Code for Lookup<'_, F> {
    #[inline(always)]
    fn rule(&mut self, address: u64) -> Option<Rule> {
        let Current { range, size_in_module, module, bias, .. } = self.current;
        let own = address.wrapping_sub(bias);
        if address.wrapping_sub(range.start) < size_in_module
            && let Some(rule) = self.rules.get_at_home(module, own)
            && rule.is_by_register()
        {
            self.last_rule = None;
            self.pass_on(in_module(module, own));
            return Some(rule);
        }
        self.unusual_frame(address)
    }

    fn peek(&mut self, address: u64) -> Option<Rule> {
        self.find(address, false)
    }

    fn eh_frame(&mut self, address: u64) -> Option<EhFrame> {
        self.peek(address)?;
        // In a second mapping the rules are at other addresses than the code.
        let slot = self.current.slot?;
        Some(EhFrame::new(if slot.bias() == slot.rules_bias() {
            slot.eh_frame_header()
        } else {
            0
        }))
    }

    fn read_module(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.module_memory().read(address, into)
    }

    /// Some coroutine libraries end a stack so. A thread's own ends in a rule that says so.
    fn starts_at_null(&mut self) -> bool {
        !self.state.is_on_own_stack.get() && self.frames > 1
    }
}
