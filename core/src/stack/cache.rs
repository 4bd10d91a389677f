//! Rules by module and offset, for any thread or process.

use core::{alloc::Layout, fmt, iter, mem::MaybeUninit, ops::Deref, ptr, ptr::NonNull};

use crossbeam_utils::CachePadded;

use super::Rule;
use crate::{
    MemoryError,
    sync::{AtomicU64, CapacityStamp, Losses, Ordering, Storage, array_of, const_fn, fence},
};

/// How many neighbouring slots a key may be in, besides its home.
const SPARES: usize = 4;
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

/// In a slot's version: a writer has the slot.
const BUSY: u64 = 1;
/// In a slot's version: how many keys were moved here since the last insert for this home. A key in
/// constant use wins its home back from one in rare use, and two in constant use stop swapping once
/// the count is full.
const PROMOTIONS: u64 = 0xff * ONE_PROMOTION;
const ONE_PROMOTION: u64 = 2;
/// The rest of a version counts writes.
const ONE_WRITE: u64 = PROMOTIONS + ONE_PROMOTION;

#[repr(C)]
struct State {
    dropped: Losses,
    stamp: CapacityStamp,
}

type Header = CachePadded<State>;

/// What a rule is filed under. No key's space is zero, so an empty slot matches none.
#[derive(Clone, Copy)]
pub(super) struct Key {
    space: u64,
    offset: u64,
}

impl Key {
    const NONE: Self = Self { space: 0, offset: 0 };
    /// In the space of each key that is [in a publication](Self::in_publication).
    const PUBLICATION: u64 = 1 << 63;

    #[inline(always)]
    fn in_module(module: u32, offset: u64) -> Self {
        // Modules have the same offsets, so each is moved by a distance of its own.
        let offset = offset.wrapping_add(u64::from(module).wrapping_mul(MIX) >> 32);
        Self { space: u64::from(module) + 1, offset }
    }

    /// An address of this process, under a range table's publication.
    #[inline(always)]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub(super) fn in_publication(publication: usize, address: u64) -> Self {
        Self { space: publication as u64 | Self::PUBLICATION, offset: address }
    }
}

/// A sequence lock that nobody waits for: a reader takes a slot that is changing for a miss, and a
/// writer passes it by.
#[repr(C)]
struct Slot {
    /// [`BUSY`], [`PROMOTIONS`] and [`ONE_WRITE`] for each write.
    version: AtomicU64,
    space: AtomicU64,
    offset: AtomicU64,
    rule: AtomicU64,
}

impl Slot {
    const_fn! {
        fn new() -> Self {
            Self {
                version: AtomicU64::new(0),
                space: AtomicU64::new(0),
                offset: AtomicU64::new(0),
                rule: AtomicU64::new(0),
            }
        }
    }

    #[inline(always)]
    fn holds(&self, key: Key) -> bool {
        self.offset.load(Ordering::Relaxed) == key.offset
            && self.space.load(Ordering::Relaxed) == key.space
    }

    #[inline(always)]
    fn get(&self, key: Key) -> Option<Rule> {
        // Acquire: pairs with the last store in `write`, to see all of that write.
        let version = self.version.load(Ordering::Acquire);
        let rule = self.rule.load(Ordering::Relaxed);
        if !self.holds(key) {
            return None;
        }
        // Acquire: pairs with the fence in `write`. Who saw part of a later write sees its claim.
        fence(Ordering::Acquire);
        (self.version.load(Ordering::Relaxed) == version & !BUSY).then_some(Rule::from_bits(rule))
    }

    /// Its key and rule, unless it is empty or changing.
    fn entry(&self) -> Option<(Key, Rule)> {
        let [space, offset] = [&self.space, &self.offset].map(|it| it.load(Ordering::Relaxed));
        let key = Key { space, offset };
        self.get(key).filter(|_| space != Key::NONE.space).map(|rule| (key, rule))
    }

    fn promotions(&self) -> u64 {
        self.version.load(Ordering::Relaxed) & PROMOTIONS
    }

    #[inline]
    fn write(&self, key: Key, rule: Rule) -> bool {
        self.write_with(key, rule, 0)
    }

    fn write_with(&self, key: Key, rule: Rule, promotions: u64) -> bool {
        let version = self.version.load(Ordering::Relaxed) & !BUSY;
        // Acquire: pairs with the last store below, so that this write follows the one before.
        let claim = self.version.compare_exchange(
            version,
            version | BUSY,
            Ordering::Acquire,
            Ordering::Relaxed,
        );
        if claim.is_ok() {
            // Release: pairs with the fence in `get`.
            fence(Ordering::Release);
            self.space.store(key.space, Ordering::Relaxed);
            self.offset.store(key.offset, Ordering::Relaxed);
            self.rule.store(rule.to_bits(), Ordering::Relaxed);
            let next = (version & !PROMOTIONS).wrapping_add(ONE_WRITE) | promotions;
            // Release: pairs with the first load in `get`, and with the next claim.
            self.version.store(next, Ordering::Release);
        }
        claim.is_ok()
    }
}

/// A rule cache with `N` slots of 32 bytes, a power of two. Its methods are those of
/// [`RuleCacheView`].
///
/// ```compile_fail,E0080
/// static ODD: sigring_core::stack::RuleCache<1000> = sigring_core::stack::RuleCache::new();
/// ```
pub struct RuleCache<const N: usize>(Storage<Header, [Slot; N]>);

/// A rule cache of any capacity.
///
/// A new rule evicts an old one where it must, so the cache never fills up. A look-up may miss, and
/// never gives another key's rule or a torn one. An insert that is never resumed costs one slot.
#[repr(transparent)]
pub struct RuleCacheView(Storage<Header, [Slot]>);

impl<const N: usize> RuleCache<N> {
    const_fn! {
        /// An empty cache. **Handler-safe.**
        pub fn new() -> Self {
            const { assert!(N.is_power_of_two(), "the capacity must be a power of two") };
            let state = State { dropped: Losses::new(), stamp: CapacityStamp::new() };
            Self(Storage { header: CachePadded::new(state), slots: array_of![Slot::new(); N] })
        }
    }
}

impl<const N: usize> Default for RuleCache<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for RuleCache<N> {
    type Target = RuleCacheView;

    #[inline]
    fn deref(&self) -> &RuleCacheView {
        let storage: &Storage<Header, [Slot]> = &self.0;
        // SAFETY: the view is a transparent wrapper of this type.
        unsafe { &*(ptr::from_ref(storage) as *const RuleCacheView) }
    }
}

impl RuleCacheView {
    /// The memory that a cache of `capacity` slots, a power of two, needs. **Handler-safe.**
    pub fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        if !capacity.is_power_of_two() {
            return Err(MemoryError::BadCapacity);
        }
        Storage::<Header, [Slot]>::layout(capacity)
    }

    /// Sets up an empty cache at the start of `memory`.
    ///
    /// **Not for handlers:** it clears the whole cache.
    pub fn init(memory: &mut [MaybeUninit<u8>], capacity: usize) -> Result<&mut Self, MemoryError> {
        Self::layout(capacity)?;
        let storage = Storage::<Header, [Slot]>::zeroed(memory, capacity)?;
        // SAFETY: all zero is an empty cache, and the result keeps `memory` borrowed.
        let cache = unsafe { &mut *(storage as *mut Self) };
        cache.0.header.stamp.set(capacity.trailing_zeros()).map(|()| cache)
    }

    /// Joins a cache that other processes may be using, with the same version of this crate. All-zero
    /// memory is an empty cache, and no content leads outside it.
    /// One of another capacity is [`MemoryError::BadCapacity`].
    /// **Handler-safe.**
    ///
    /// # Safety
    ///
    /// `memory` is initialized, and stays mapped and writable for `'a`, so a file behind it must be
    /// sealed against shrinking. This process uses it only as a cache.
    pub unsafe fn attach<'a>(
        memory: NonNull<[u8]>,
        capacity: usize,
    ) -> Result<&'a Self, MemoryError> {
        let start = crate::memory::fit(memory, Self::layout(capacity)?)?;
        // SAFETY: `fit` found room for the cache, which is all atomics, valid at any value. The
        // caller vouches for the memory's life.
        let cache = unsafe { &*(Storage::<Header, [Slot]>::at(start, capacity) as *const Self) };
        cache.0.header.stamp.set(capacity.trailing_zeros()).map(|()| cache)
    }

    /// How many slots it has. **Handler-safe.**
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.slots.len()
    }

    /// How many inserts were refused. An eviction is not counted. **Handler-safe.**
    #[inline]
    pub fn dropped(&self) -> u64 {
        self.0.header.dropped.get()
    }

    /// The rule at `offset` in `module`, a number of the caller's. **Handler-safe.**
    #[inline(always)]
    pub fn get(&self, module: u32, offset: u64) -> Option<Rule> {
        let key = Key::in_module(module, offset);
        self.find_at_home(key).or_else(|| self.find_in_spares(key).map(|(_, rule)| rule))
    }

    /// Like [`get`](Self::get), and moves the rule to the slot that is tried first. That keeps the
    /// rules in use as quick to find in a long-used cache as in a fresh one.
    ///
    /// A move inserts this rule and the one that it displaces again, and may win a race against an
    /// [`insert`](Self::insert) that replaces either. So use only `get` if the rule of any key in
    /// this cache can change.
    /// **Handler-safe.**
    #[inline(always)]
    pub fn get_and_promote(&self, module: u32, offset: u64) -> Option<Rule> {
        let key = Key::in_module(module, offset);
        self.find_at_home(key).or_else(|| self.promote(key))
    }

    /// Like [`get`](Self::get), in the slot that is tried first and no other. It calls nothing, which
    /// leaves a walk's loop its registers. **Handler-safe.**
    #[doc(hidden)]
    #[inline(always)]
    pub fn get_at_home(&self, module: u32, offset: u64) -> Option<Rule> {
        self.find_at_home(Key::in_module(module, offset))
    }

    /// Keeps a rule, in place of any that the key had. It is refused only if other inserts hold all
    /// the key's slots, up to five. Of inserts that race for one key, either may win. **Handler-safe.**
    #[inline]
    pub fn insert(&self, module: u32, offset: u64, rule: Rule) -> bool {
        self.keep(Key::in_module(module, offset), rule)
    }

    /// The usual look-up. After `None`, try [`promote`](Self::promote).
    #[inline(always)]
    pub(super) fn find_at_home(&self, key: Key) -> Option<Rule> {
        self.home(key).get(key)
    }

    #[cold]
    #[inline]
    fn find_in_spares(&self, key: Key) -> Option<(&Slot, Rule)> {
        self.spares(key).find_map(|slot| Some((slot, slot.get(key)?)))
    }

    /// Finds a key in its spares, and moves it home unless that has changed hands too often.
    #[cold]
    pub(super) fn promote(&self, key: Key) -> Option<Rule> {
        let (spare, rule) = self.find_in_spares(key)?;
        let promotions = self.home(key).promotions();
        if promotions < PROMOTIONS {
            self.move_home(key, rule, spare, promotions + ONE_PROMOTION);
        }
        Some(rule)
    }

    #[inline(never)]
    fn move_home(&self, key: Key, rule: Rule, spare: &Slot, promotions: u64) {
        let home = self.home(key);
        // A `LoadedCode` must not insert the rules of modules again, since those may be replaced.
        let displaced =
            home.entry().filter(|(it, _)| (it.space ^ key.space) & Key::PUBLICATION == 0);
        if !ptr::eq(home, spare) && home.write_with(key, rule, promotions) {
            spare.write(Key::NONE, rule);
            if let Some((key, rule)) = displaced {
                let slots = iter::once(self.home(key)).chain(self.spares(key));
                // It may be of no use any more, so it evicts no key that has been promoted.
                Self::write_one_of(slots.filter(|slot| slot.promotions() == 0), key, rule);
            }
        }
    }

    pub(super) fn keep(&self, key: Key, rule: Rule) -> bool {
        let home = self.home(key);
        if home.promotions() != 0 {
            // Relaxed: it guards nothing, and no version comes back by it.
            home.version.fetch_and(!PROMOTIONS, Ordering::Relaxed);
        }
        let is_kept = Self::write_one_of(iter::once(home).chain(self.spares(key)), key, rule);
        if !is_kept {
            self.0.header.dropped.add(1);
        }
        is_kept
    }

    /// Writes over the key's own slots, or else the first empty one, or else any.
    #[inline(always)]
    fn write_one_of<'a>(slots: impl Iterator<Item = &'a Slot>, key: Key, rule: Rule) -> bool {
        let mut candidates = [None; SPARES + 1];
        let (mut is_kept, mut empty, mut writes) = (false, None, key.offset as usize);
        for ((place, candidate), slot) in candidates.iter_mut().enumerate().zip(slots) {
            // Racing inserts may have left the key in several slots.
            is_kept |= slot.holds(key) && slot.write(key, rule);
            empty =
                empty.or((slot.space.load(Ordering::Relaxed) == Key::NONE.space).then_some(place));
            writes =
                writes.wrapping_add((slot.version.load(Ordering::Relaxed) / ONE_WRITE) as usize);
            *candidate = Some(slot);
        }
        // The count of writes picks the victim, so that keys do not keep evicting each other.
        let first = empty.unwrap_or(writes % candidates.len());
        let mut turns = (first..first + candidates.len())
            .filter_map(|turn| candidates[turn % candidates.len()]);
        is_kept || turns.any(|slot| slot.write(key, rule))
    }

    /// Where a key mostly is. A walk waits for this at every frame, so the offset is not hashed:
    /// the low bits of calls' addresses are spread well, and the spares take any that are not.
    #[inline(always)]
    fn home(&self, key: Key) -> &Slot {
        let quarters = key.offset as usize & self.capacity().wrapping_sub(1) << 2;
        // SAFETY: that is four times a slot's number. In this form an address mode scales it.
        unsafe { &*self.0.slots.as_ptr().byte_add(quarters * (size_of::<Slot>() / 4)) }
    }

    fn spares(&self, key: Key) -> impl Iterator<Item = &Slot> {
        let hash = (key.offset ^ key.space.wrapping_mul(MIX)).wrapping_mul(MIX) >> 32;
        let last = self.capacity().wrapping_sub(1);
        (0..SPARES.min(last))
            .filter_map(move |spare| self.0.slots.get((hash as usize ^ spare) & last))
    }
}

impl<const N: usize> fmt::Debug for RuleCache<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Debug for RuleCacheView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuleCache")
            .field("capacity", &self.capacity())
            .field("dropped", &self.dropped())
            .finish_non_exhaustive()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::vec::Vec;

    use super::*;

    /// As a walk does. Says whether the key was at home.
    fn look_up(cache: &RuleCacheView, module: u32, offset: u64) -> bool {
        let was_home = cache.find_at_home(Key::in_module(module, offset)).is_some();
        match cache.get_and_promote(module, offset) {
            Some(rule) => assert_eq!(rule.to_bits(), offset),
            None => assert!(cache.insert(module, offset, Rule::from_bits(offset))),
        }
        was_home
    }

    #[test]
    fn the_keys_in_use_come_home_whatever_came_before_or_between() {
        let cache = RuleCache::<512>::new();
        for module in 0..20 {
            let walk = || (0..30).filter(|frame| look_up(&cache, module, frame * 7)).count();
            for batch in 0..10 {
                (0..100).for_each(|at| _ = look_up(&cache, 99, (batch * 100 + at) * 13));
                assert_eq!([(); 16].map(|()| walk())[15], 30);
            }
        }
    }

    #[test]
    fn keys_that_share_a_home_stay_cached_and_stop_moving() {
        let cache = RuleCache::<512>::new();
        let walk = || (0..4).filter(|frame| look_up(&cache, 0, frame * 4 * 512)).count();
        let versions =
            || Vec::from_iter(cache.0.slots.iter().map(|it| it.version.load(Ordering::Relaxed)));
        (0..100).for_each(|_| _ = walk());
        let before = versions();
        assert!(walk() == 1 && versions() == before);
    }
}
