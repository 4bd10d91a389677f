//! Each thread's labels, where its handler finds them without thread-local storage.
//!
//! A thread copies the words of a scope's labels onto a [`LabelStack`] of its own, and the handler
//! copies them into the sample. Only the collector decodes them. A stack is never unmapped, so
//! reading one cannot fault, whatever has become of the scope or of the thread.

use core::{
    iter,
    mem::offset_of,
    ptr,
    sync::atomic::{
        AtomicPtr, AtomicU32, AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use sigring_core::stack::Memory;

use super::sys;

/// The most words of labels that a thread can have at once.
pub const MAX_WORDS: usize = 128;
/// The most words that [`append`] adds to a sample.
pub const MAX_APPENDED: usize = MAX_WORDS + 1;
/// The one word that stands for labels which did not fit.
pub const OVERFLOW: u64 = u64::MAX;
/// A labelled sample ends with this plus the number of words of labels. No frame has these high bits.
const TRAILER: u64 = 0xfffe << 48;
const BUCKETS: usize = 256;

static OWN_TABLE: LabelTable = LabelTable([const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS]);
static TABLE: AtomicPtr<LabelTable> = AtomicPtr::new((&raw const OWN_TABLE).cast_mut());

/// Lists of stacks by thread id, which only grow: a stack that is released serves a later thread.
///
/// A program shares the preload library's. If the layout or the meaning of the words changes, so
/// must the name of the function that exports it.
#[repr(C)]
pub struct LabelTable([AtomicPtr<LabelStack>; BUCKETS]);

/// The labels of the scopes that a thread is in, outermost first. Only that thread changes it.
#[repr(C)]
pub struct LabelStack {
    next: AtomicPtr<LabelStack>,
    /// Zero while it is free.
    owner: AtomicU32,
    /// A program may have several copies of this crate, in its libraries, and each claims the stack.
    claims: AtomicU32,
    /// Above `MAX_WORDS` inside a scope that did not fit.
    len: AtomicUsize,
    words: [AtomicU64; MAX_WORDS],
    /// How many pushes there have been, and for each length the last push that reached or passed it.
    /// A token keeps 56 bits of that, since a busy thread makes 2^32 pushes within a minute.
    pushes: AtomicU64,
    pushed_by: [AtomicU64; MAX_WORDS + 2],
}

impl LabelTable {
    /// The one that this copy of the crate uses.
    #[inline]
    pub fn current() -> &'static Self {
        // SAFETY: it always points to a static, so the load needs no ordering.
        unsafe { &*TABLE.load(Relaxed) }
    }

    /// Call before the first [`claim`](Self::claim).
    pub fn make_current(&'static self) {
        TABLE.store(ptr::from_ref(self).cast_mut(), Relaxed);
    }

    #[inline]
    fn bucket(&self, tid: u32) -> &AtomicPtr<LabelStack> {
        &self.0[tid as usize % BUCKETS]
    }

    #[inline]
    fn find(&self, tid: u32) -> Option<&'static LabelStack> {
        list(self.bucket(tid)).find(|stack| stack.owner.load(Relaxed) == tid)
    }

    /// The calling thread's stack, or `None` without memory for one.
    pub fn claim(&self) -> Option<&'static LabelStack> {
        let tid = sys::thread_id();
        // Acquire: pairs with the Release in `LabelStack::free`.
        let take = |it: &&LabelStack| it.owner.compare_exchange(0, tid, Acquire, Relaxed).is_ok();
        let stack = (self.find(tid))
            .or_else(|| list(self.bucket(tid)).find(take))
            .or_else(|| self.add(tid))?;
        stack.claims.fetch_add(1, Relaxed);
        Some(stack)
    }

    fn add(&self, tid: u32) -> Option<&'static LabelStack> {
        let memory = sys::map(size_of::<LabelStack>(), libc::PROT_READ | libc::PROT_WRITE, None);
        // SAFETY: zeros are a free stack, and the mapping is never removed.
        let stack: &LabelStack = unsafe { memory.ok()?.cast().as_ref() };
        stack.owner.store(tid, Relaxed);
        // Release: pairs with the Acquire in `list`.
        let _ = self.bucket(tid).fetch_update(Release, Relaxed, |first| {
            stack.next.store(first, Relaxed);
            Some(ptr::from_ref(stack).cast_mut())
        });
        Some(stack)
    }

    /// For the one thread of a forked child, which had `old` under its former id. Frees the stacks
    /// of the parent's threads, and returns one with the same labels.
    pub fn after_fork(&self, old: Option<&'static LabelStack>) -> Option<&'static LabelStack> {
        let tid = sys::thread_id();
        let new = old.and_then(|old| {
            let new = self.claim()?;
            // Another copy of this crate may have moved the labels already.
            if old.owner.load(Relaxed) != 0 {
                let words = new.words.iter().zip(&old.words);
                words.for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
                let pushes =
                    new.pushed_by.iter().zip(&old.pushed_by).chain([(&new.pushes, &old.pushes)]);
                pushes.for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
                // Release: pairs with the Acquire in `LabelStack::words`.
                new.len.store(old.len.load(Relaxed), Release);
            }
            Some(new)
        });
        let all = self.0.iter().flat_map(list);
        all.filter(|it| ![0, tid].contains(&it.owner.load(Relaxed))).for_each(LabelStack::free);
        new
    }
}

#[inline]
fn list(first: &AtomicPtr<LabelStack>) -> impl Iterator<Item = &'static LabelStack> {
    // SAFETY: a link is null, or a stack that is never unmapped. Acquire: pairs with the Release in
    // `LabelTable::add`.
    let follow = |link: &AtomicPtr<LabelStack>| unsafe { link.load(Acquire).as_ref() };
    iter::successors(follow(first), move |stack| follow(&stack.next))
}

impl LabelStack {
    /// Adds a scope's words, and returns what [`pop_to`](Self::pop_to) needs to take them off.
    #[inline]
    pub fn push(&self, words: &[u64]) -> usize {
        let len = self.len.load(Relaxed);
        // So a recursive function takes the room of one scope.
        let last = len.checked_sub(words.len()).and_then(|start| self.words.get(start..len));
        if last.is_some_and(|last| last.iter().zip(words).all(|(a, b)| a.load(Relaxed) == *b)) {
            return self.token(len);
        }
        let (end, push) = (len + words.len(), self.pushes.load(Relaxed).wrapping_add(1));
        self.pushes.store(push, Relaxed);
        self.pushed_by.iter().take(end + 1).skip(len + 1).for_each(|it| it.store(push, Relaxed));
        if let Some(room) = self.words.get(len..end) {
            room.iter().zip(words).for_each(|(to, from)| to.store(*from, Relaxed));
        }
        // Release: pairs with the Acquire in `words`.
        self.len.store(end.min(MAX_WORDS + 1), Release);
        self.token(len)
    }

    /// Stands for the first `len` words, until a push writes over their end.
    #[inline]
    fn token(&self, len: usize) -> usize {
        (self.pushed_by.get(len).map_or(0, |it| it.load(Relaxed)) as usize) << 8 | len
    }

    /// Leaves a scope, and any that are still open inside it. Nothing happens if it has been left that
    /// way already, and other scopes have its place.
    #[inline]
    pub fn pop_to(&self, token: usize) {
        let len = token & 0xff;
        if token != self.token(len) {
            return;
        }
        self.len.store(len.min(self.len.load(Relaxed)), Relaxed);
        // The handler must see the shorter length before the next push overwrites a word.
        core::sync::atomic::compiler_fence(Release);
    }

    /// Those of all open scopes, or [`OVERFLOW`] alone.
    #[inline]
    pub fn words(&self) -> impl ExactSizeIterator<Item = u64> {
        static NO_ROOM: [AtomicU64; 1] = [AtomicU64::new(OVERFLOW)];
        // Acquire: pairs with the Release in `push`.
        let words = self.words.get(..self.len.load(Acquire)).unwrap_or(&NO_ROOM);
        words.iter().map(|word| word.load(Relaxed))
    }

    /// Undoes one [`LabelTable::claim`].
    pub fn release(&self) {
        if self.claims.fetch_sub(1, Relaxed) == 1 {
            self.free();
        }
    }

    fn free(&self) {
        self.claims.store(0, Relaxed);
        self.len.store(0, Relaxed);
        // Release: pairs with the Acquire in `LabelTable::claim`.
        self.owner.store(0, Release);
    }
}

/// Writes the labels of `tid`, the calling thread, after a sample's frames. Returns their bytes.
#[inline]
pub fn append(tid: u32, after_frames: &mut [u8]) -> usize {
    let Some(words) = LabelTable::current().find(tid).map(LabelStack::words) else { return 0 };
    let count = words.len();
    let room = after_frames.as_chunks_mut().0.get_mut(..=count);
    let Some(room) = room.filter(|_| count > 0) else { return 0 };
    let words = words.chain([TRAILER + count as u64]);
    room.iter_mut().zip(words).for_each(|(to, from)| *to = from.to_ne_bytes());
    size_of_val(room)
}

/// The address of the stack of `tid`, in a process whose table is at `table`.
pub fn find_stack(memory: &mut impl Memory, table: u64, tid: u32) -> Option<u64> {
    const { assert!(offset_of!(LabelStack, next) == 0 && offset_of!(LabelStack, owner) == 8) };
    /// A damaged list may have no end.
    const LONGEST_LIST: usize = 1024;
    let mut stack = memory.word(table.wrapping_add(8 * (u64::from(tid) % BUCKETS as u64)))?;
    for _ in 0..LONGEST_LIST {
        let mut links = [[0; 8]; 2];
        (stack != 0 && memory.read(stack, links.as_flattened_mut())).then_some(())?;
        let [next, owner] = links.map(u64::from_le_bytes);
        if owner as u32 == tid {
            return Some(stack);
        }
        stack = next;
    }
    None
}

/// As [`LabelStack::words`], of a thread that does not run meanwhile. `stack` is from [`find_stack`].
pub fn read_stack(mut memory: impl Memory, stack: u64) -> Option<impl Iterator<Item = u64>> {
    const { assert!(offset_of!(LabelStack, len) + 8 == offset_of!(LabelStack, words)) };
    let mut copy = [[0; 8]; 1 + MAX_WORDS];
    let start = stack.wrapping_add(offset_of!(LabelStack, len) as u64);
    memory.read(start, copy.as_flattened_mut()).then_some(())?;
    let mut copy = copy.map(u64::from_le_bytes);
    if copy[0] > MAX_WORDS as u64 {
        [copy[0], copy[1]] = [1, OVERFLOW];
    }
    Some(copy.into_iter().skip(1).take(copy[0] as usize))
}

/// The frames and the labels among a sample's words, unless those are damaged.
pub fn split(words: &[[u8; 8]]) -> Option<[&[[u8; 8]]; 2]> {
    let (last, rest) = words.split_last()?;
    match u64::from_ne_bytes(*last).wrapping_sub(TRAILER) {
        count if count <= MAX_WORDS as u64 => {
            Some(rest.split_at(rest.len().checked_sub(count as usize)?).into())
        }
        _ => Some([words, &[]]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_that_was_left_long_ago_ends_no_later_one() {
        for pushes in [2, 1 << 32, 1 << 55] {
            // SAFETY: zeros are a free stack.
            let stack: LabelStack = unsafe { core::mem::zeroed() };
            let [outer, left] = [1, 2].map(|word| stack.push(&[word]));
            stack.pop_to(outer);
            stack.pushes.store(pushes, Relaxed);
            let [_, inner] = [3, 4].map(|word| stack.push(&[word]));
            stack.pop_to(left);
            assert!(stack.words().eq([3, 4]), "{pushes}");
            stack.pop_to(inner);
            assert!(stack.words().eq([3]));
        }
    }
}
