//! The code that a process has mapped: a range table that the walks themselves keep up to date.

use core::{
    cell::UnsafeCell,
    ffi::CStr,
    ops,
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_core::range::{Publisher, Range, RangeTable, Snapshot};

use super::{
    super::{
        maps::{self, Mapping},
        memory::{Copied, PAGE},
        shm::{
            Channel,
            module::{Description, MAX_WORDS, change_stamp},
            record::Frame,
        },
        signal::delivery::HAS_GO,
        sys::{self, Errno},
    },
    ModuleTables,
    elf::Headers,
    slot::{Slot, Tag, Validity},
    startup,
};

const MAX_RANGES: usize = 8192;
const MAX_MODULES: usize = 4096;
/// Scans that may find nothing new take one part in this many of the time.
const SCAN_SHARE: u64 = 200;
const MIN_LIFETIME: u64 = 50_000_000;

/// All-zero is an empty map.
struct State {
    /// Until then, expiring ranges hold.
    expires_at: AtomicU64,
    /// Until then, an address in no range causes no scan, because a scan did not find one. A caller's
    /// address may be garbage, so it has its own entry, before the innermost frame's.
    no_search_until: [AtomicU64; 2],
    slots: [Slot; MAX_MODULES],
    /// Belongs to the holder of the table's publisher.
    scratch: UnsafeCell<Scratch>,
    table: RangeTable<MAX_RANGES>,
}

struct Scratch {
    line: [u8; 8192],
    parts: Parts,
}

struct Parts {
    /// Slots are taken in turn, so that a freed one rests as long as it can.
    next_slot: usize,
    page: [u8; PAGE as usize],
    words: [u64; MAX_WORDS],
}

/// In a mapping of its own, which a forked child inherits.
pub struct CodeMap(NonNull<State>);

// SAFETY: the map owns its mapping, in which all but the scratch space is made to be shared.
unsafe impl Send for CodeMap {}
// SAFETY: as for `Send`.
unsafe impl Sync for CodeMap {}

/// What a scan makes of the modules that it finds.
pub trait ModuleObserver {
    /// Whether nothing can have been loaded yet but what came with the program.
    fn is_before_constructors(&self) -> bool {
        false
    }

    /// A number that a walk gives back with each frame in this code.
    fn mark(&self, _code: &ops::Range<u64>, _module: u32, _bias: u64) -> u16 {
        0
    }

    /// No process of this recording has had the module before.
    fn is_new(&self, _path: &CStr) {}
}

impl ModuleObserver for () {}

impl CodeMap {
    pub fn new() -> Result<Self, Errno> {
        Ok(Self(sys::map(size_of::<State>(), libc::PROT_READ | libc::PROT_WRITE, None)?.cast()))
    }

    pub fn memory(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.0.cast(), size_of::<State>())
    }

    #[inline]
    fn state(&self) -> &State {
        // SAFETY: the mapping lives as long as `self`, and started as zeros.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn pin(&self) -> Snapshot<'_> {
        self.state().table.pin()
    }

    #[inline]
    pub(super) fn slot(&self, index: u16) -> &Slot {
        &self.state().slots[usize::from(index) % MAX_MODULES]
    }

    /// Whether the code at `address` is Go's, as far as the last scan knows.
    pub fn is_go(&self, address: u64) -> bool {
        let slot = self.pin().find(address).and_then(|range| Tag::from_id(range.id).slot);
        slot.is_some_and(|slot| self.slot(slot).is_go())
    }

    /// The mark of the code at `address`, as far as the last scan knows. Generated code has `generated`.
    pub fn mark_at(&self, address: u64, generated: u16) -> Option<u16> {
        let slot = Tag::from_id(self.pin().find(address)?.id).slot;
        Some(slot.map_or(generated, |slot| self.slot(slot).mark()))
    }

    /// Whether the code at `address` came with the program.
    pub fn is_permanent(&self, address: u64) -> bool {
        self.pin()
            .find(address)
            .is_some_and(|it| Tag::from_id(it.id).validity == Validity::Permanent)
    }

    /// Call after code may have gone away.
    pub fn expire(&self) {
        self.state().expires_at.store(0, Relaxed);
        self.state().no_search_until.iter().for_each(|until| until.store(0, Relaxed));
    }

    #[inline]
    pub(super) fn has_expired(&self, now: u64) -> bool {
        now >= self.state().expires_at.load(Relaxed)
    }

    pub(super) fn may_search(&self, is_innermost: bool) -> bool {
        sys::coarse_now() >= self.state().no_search_until[usize::from(is_innermost)].load(Relaxed)
    }

    /// Call after a scan that did not find the address that it was for.
    pub(super) fn stop_searching(&self, is_innermost: bool) {
        let State { no_search_until, expires_at, .. } = self.state();
        no_search_until[usize::from(is_innermost)].store(expires_at.load(Relaxed), Relaxed);
    }

    /// Brings the map up to date, unless another thread is doing so.
    pub fn scan(&self, channel: &Channel<'_>, observer: &dyn ModuleObserver) {
        self.scan_up_to(u64::MAX, &ModuleTables::of(channel), observer, Copied::CALLER);
    }

    /// The same, but it waits for that thread, whose scan may be of a part only. **Not for handlers.**
    pub fn scan_in_turn(&self, tables: &ModuleTables<'_>, observer: &dyn ModuleObserver) {
        /// A handler may have jumped out of a scan.
        const LONGEST_WAIT: u64 = sys::NANOS_PER_SECOND;
        let (start, pause, word) = (sys::now(), sys::timespec(100_000), 0_u32);
        self.expire();
        while self.scan_up_to(u64::MAX, tables, observer, Copied::CALLER).is_none()
            && sys::now() - start < LONGEST_WAIT
        {
            // A sandbox that allows threads allows this way to sleep.
            const WAIT: i32 = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
            // SAFETY: the word and the time are only read.
            let _ = unsafe { sys::syscall!(SYS_futex, &raw const word, WAIT, 0, &raw const pause) };
        }
    }

    /// Like [`scan`](Self::scan), as far as `address`, in the process that `kernel` reads. Returns the
    /// CPU time that it took.
    #[cold]
    #[inline(never)]
    pub fn scan_up_to(
        &self,
        address: u64,
        tables: &ModuleTables<'_>,
        observer: &dyn ModuleObserver,
        kernel: Copied,
    ) -> Option<u64> {
        let state = self.state();
        let publisher = state.table.publisher().ok()?;
        // SAFETY: the publisher's claim makes it ours.
        let Scratch { line, parts } = unsafe { &mut *state.scratch.get() };
        let (before, thread) = (sys::own_cpu_time(), kernel.is_foreign.then_some(kernel.tid));
        let mut scan =
            Scan { map: self, tables, observer, publisher, parts, kernel, done: 0, file: (0, 0) };
        if maps::visit_up_to(thread, address, line, |mapping| scan.visit(&mapping)).is_ok() {
            scan.forget_up_to(scan.done.max(address.saturating_add(1)));
        }
        // With every snapshot pinned, the next scan publishes it.
        let _ = scan.publisher.publish();
        let nanos = sys::own_cpu_time().saturating_sub(before);
        if address == u64::MAX {
            state
                .expires_at
                .store(sys::coarse_now() + MIN_LIFETIME.max(nanos * SCAN_SHARE), Relaxed);
        }
        Some(nanos)
    }

    /// Ends the pins of the parent's other threads, and starts afresh if one of them was scanning.
    ///
    /// # Safety
    ///
    /// The process has just been forked: it has one thread, which is not using the map.
    pub unsafe fn recover_from_fork(&self) {
        let State { table, slots, .. } = self.state();
        // SAFETY: the caller's promise.
        let was_scanning = unsafe { table.recover() };
        // A scan frees and fills slots before it publishes, so they may not match any publication.
        if was_scanning && let Ok(mut publisher) = table.publisher() {
            publisher.remove_overlapping(0, u64::MAX);
            // No snapshot is pinned.
            let _ = publisher.publish();
            slots.iter().filter(|slot| slot.is_used()).for_each(Slot::free);
            self.expire();
        }
    }
}

impl Drop for CodeMap {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { sys::unmap(self.0.as_ptr().cast(), size_of::<State>()) };
    }
}

/// One pass over the mappings, which edits the table in step with them.
struct Scan<'a> {
    map: &'a CodeMap,
    tables: &'a ModuleTables<'a>,
    observer: &'a dyn ModuleObserver,
    publisher: Publisher<'a>,
    parts: &'a mut Parts,
    kernel: Copied,
    /// The table is right below this address.
    done: u64,
    /// The inode and address of the last file whose start was seen.
    file: (u64, u64),
}

impl Scan<'_> {
    fn visit(&mut self, mapping: &Mapping<'_>) {
        if mapping.file_offset == 0 && !mapping.path.is_empty() {
            self.file = (mapping.inode, mapping.addresses.start);
        }
        if !mapping.is_executable {
            return;
        }
        let core::ops::Range { start, end } = mapping.addresses;
        self.forget_up_to(start);
        if self.first_left().is_some_and(|known| self.holds(known, mapping)) {
            self.done = end;
            return;
        }
        self.forget_up_to(end);
        let tag = self.admit(mapping).unwrap_or(Tag::JIT);
        // It overlaps a permanent module if the program has moved that one's code to huge pages.
        if self.publisher.insert(Range { start, size: end - start, id: tag.to_id() }).is_err() {
            self.free(tag);
        }
    }

    fn first_left(&self) -> Option<Range> {
        let ranges = self.publisher.ranges();
        ranges.get(ranges.partition_point(|range| range.start < self.done)).copied()
    }

    fn holds(&mut self, known: Range, mapping: &Mapping<'_>) -> bool {
        (known.start..known.start + known.size) == mapping.addresses
            && match Tag::from_id(known.id) {
                Tag { validity: Validity::Permanent, .. } => true,
                Tag { validity: Validity::Checked, slot: Some(slot) } => {
                    self.map.slot(slot).is_still_mapped(&mut self.kernel)
                }
                tag => tag == Tag::JIT && mapping.inode == 0,
            }
    }

    /// Removes the ranges that start before `end` and are not known to be right.
    fn forget_up_to(&mut self, end: u64) {
        while let Some(range) = self.first_left().filter(|range| range.start < end) {
            self.done = range.start + 1;
            let tag = Tag::from_id(range.id);
            if tag.validity != Validity::Permanent {
                self.publisher.remove(range.start);
                self.free(tag);
            }
        }
        self.done = end;
    }

    fn free(&self, tag: Tag) {
        if let Some(slot) = tag.slot {
            self.map.slot(slot).free();
        }
    }

    /// Gives an ELF file's code an id and a slot.
    fn admit(&mut self, code: &Mapping<'_>) -> Option<Tag> {
        let Parts { next_slot, page, words } = self.parts;
        (!code.path.is_empty()).then_some(())?;
        let elsewhere = || self.map.state().slots.iter().find_map(|slot| slot.base_of(code.inode));
        let base = Some(self.file.1).filter(|_| self.file.0 == code.inode);
        let base = base.or_else(|| (code.inode != 0).then(elsewhere)?)?;
        let mut headers = Headers::read(&mut self.kernel, page, base, code)?;
        // A second mapping of the file's start has the headers, and need not have the rules.
        if let Some(base) =
            (base == code.addresses.start && headers.is_partial).then(elsewhere).flatten()
        {
            headers = Headers::read(&mut self.kernel, page, base, code).unwrap_or(headers);
        }
        (code.addresses.end.wrapping_sub(headers.bias) >> Frame::ADDRESS_BITS == 0).then_some(())?;

        let path = c_string(code.path, page);
        let has_build_id = headers.build_id().len() >= 8;
        let status = path.filter(|_| !has_build_id).and_then(|path| sys::status(path).ok());
        let modified = status
            .filter(|it| it.st_ino as u32 == code.inode as u32)
            .map_or(0, |it| change_stamp(it.st_mtime, it.st_mtime_nsec));
        let (inode, is_go, build_id) = (code.inode, headers.is_go, headers.build_id());
        let description = Description { inode, modified, is_go, build_id, path: code.path };
        let added = self.tables.descriptions.add(description.write(words))?;
        if let (true, Some(path)) = (added.is_new && inode != 0, path) {
            self.observer.is_new(path);
        }

        let mut turns = (1..=MAX_MODULES).map(|turn| ((*next_slot + turn) % MAX_MODULES) as u16);
        let slot = turns.find(|slot| !self.map.slot(*slot).is_used())?;
        *next_slot = slot.into();
        let name = code.path.rsplit(|byte| *byte == b'/').next()?;
        HAS_GO.fetch_or(is_go, Relaxed);
        let mark = self.observer.mark(&code.addresses, added.id, headers.bias);
        self.map.slot(slot).fill(added.id, mark, inode, &headers, name.starts_with(b"ld-"));
        let validity = match has_build_id {
            // Its build id would stay in place after the program had unmapped it.
            _ if headers.bias != headers.rules_bias => Validity::Expiring,
            _ if !self.kernel.is_foreign
                && (self.observer.is_before_constructors()
                    || startup::came_with_program(headers.bias)) =>
            {
                Validity::Permanent
            }
            true => Validity::Checked,
            false => Validity::Expiring,
        };
        Some(Tag { slot: Some(slot), validity })
    }
}

fn c_string<'b>(text: &[u8], buffer: &'b mut [u8]) -> Option<&'b CStr> {
    let (last, start) = buffer.get_mut(..=text.len())?.split_last_mut()?;
    start.copy_from_slice(text);
    *last = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

#[cfg(test)]
mod tests {
    use core::mem;

    use sigring_core::{
        range::RangeTableView,
        stack::{RuleCache, StackTable},
    };

    use super::*;

    static RULES: RuleCache<64> = RuleCache::new();
    static DESCRIPTIONS: StackTable<4096> = StackTable::new();

    fn tables() -> ModuleTables<'static> {
        ModuleTables { rules: &RULES, descriptions: &DESCRIPTIONS, channel: None }
    }

    #[test]
    fn a_scan_in_turn_outwaits_another_and_ends_the_pause_in_searching() {
        let map = CodeMap::new().unwrap();
        map.state().expires_at.store(u64::MAX, Relaxed);
        map.stop_searching(false);
        let other_scan = map.state().table.publisher().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| map.scan_in_turn(&tables(), &()));
            while !map.may_search(false) {
                std::thread::yield_now();
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
            drop(other_scan);
        });
        assert!(map.pin().find((c_string as *const ()).addr() as u64).is_some());
    }

    /// Forgotten guards are what a fork leaves of other threads.
    #[test]
    fn a_child_finds_new_code_whatever_its_parent_held() {
        let own_code = (c_string as *const ()).addr() as u64;
        let stale = Range { start: 0x1000, size: 1, id: Tag::JIT.to_id() };

        for was_scanning in [false, true] {
            let map = CodeMap::new().unwrap();
            let mut publisher = map.state().table.publisher().unwrap();
            publisher.insert(stale).unwrap();
            for _ in 1..RangeTableView::SNAPSHOTS {
                mem::forget(map.pin());
                publisher.publish().unwrap();
            }
            if was_scanning {
                mem::forget(publisher)
            } else {
                drop(publisher)
            }

            // SAFETY: no other thread has the map.
            unsafe { map.recover_from_fork() };
            assert_eq!(map.pin().is_empty(), was_scanning);
            map.scan_up_to(u64::MAX, &tables(), &(), Copied::CALLER).unwrap();
            assert!(map.pin().find(own_code).is_some());
            assert_eq!(map.pin().find(stale.start), None);
        }
    }
}
