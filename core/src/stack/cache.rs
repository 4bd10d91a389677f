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
        Self { space: publication as u64 | 1 << 63, offset: address }
    }
}

/// A sequence lock that nobody waits for: a reader takes a slot that is changing for a miss, and a
/// writer passes it by.
#[repr(C)]
struct Slot {
    /// Odd while a writer has the slot, and two more after each write.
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
        (self.version.load(Ordering::Relaxed) == version & !1).then_some(Rule::from_bits(rule))
    }

    fn write(&self, key: Key, rule: Rule) -> bool {
        let version = self.version.load(Ordering::Relaxed) & !1;
        // Acquire: pairs with the last store below, so that this write follows the one before.
        let claim = self.version.compare_exchange(
            version,
            version | 1,
            Ordering::Acquire,
            Ordering::Relaxed,
        );
        if claim.is_ok() {
            // Release: pairs with the fence in `get`.
            fence(Ordering::Release);
            self.space.store(key.space, Ordering::Relaxed);
            self.offset.store(key.offset, Ordering::Relaxed);
            self.rule.store(rule.to_bits(), Ordering::Relaxed);
            // Release: pairs with the first load in `get`, and with the next claim.
            self.version.store(version.wrapping_add(2), Ordering::Release);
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

    /// Joins a cache that other processes may be using. All-zero memory is an empty cache, and no
    /// content leads outside it. One of another capacity is [`MemoryError::BadCapacity`].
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
        self.find_at_home(key).or_else(|| self.find_in_spares(key))
    }

    /// Keeps a rule, in place of any that the key had. It is refused only if other inserts hold all
    /// the key's slots, up to five. Of inserts that race for one key, either may win. **Handler-safe.**
    #[inline]
    pub fn insert(&self, module: u32, offset: u64, rule: Rule) -> bool {
        self.keep(Key::in_module(module, offset), rule)
    }

    /// The usual look-up. After `None`, try [`find_in_spares`](Self::find_in_spares).
    #[inline(always)]
    pub(super) fn find_at_home(&self, key: Key) -> Option<Rule> {
        self.home(key).get(key)
    }

    #[cold]
    pub(super) fn find_in_spares(&self, key: Key) -> Option<Rule> {
        self.spares(key).find_map(|slot| slot.get(key))
    }

    pub(super) fn keep(&self, key: Key, rule: Rule) -> bool {
        let slots = || iter::once(self.home(key)).chain(self.spares(key));
        let (mut is_kept, mut unused, mut writes) = (false, None, key.offset as usize);
        for (place, slot) in slots().enumerate() {
            // Racing inserts may have left the key in several slots.
            is_kept |= slot.holds(key) && slot.write(key, rule);
            let version = slot.version.load(Ordering::Relaxed);
            unused = unused.or((version == 0).then_some(place));
            writes = writes.wrapping_add(version as usize / 2);
        }
        // The count of writes picks the victim, so that keys do not keep evicting each other.
        let first = unused.unwrap_or(writes % (SPARES + 1));
        let mut candidates = slots().skip(first).chain(slots().take(first));
        is_kept = is_kept || candidates.any(|slot| slot.write(key, rule));
        if !is_kept {
            self.0.header.dropped.add(1);
        }
        is_kept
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
