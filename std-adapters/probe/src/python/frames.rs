//! Following a thread's chain of Python frames.

use core::fmt;

use sigring_core::stack::StackTableView;

use super::{
    Cache, Gather, Interpreter, NativeStack, at,
    cache::{Hint, Topic},
    chain::Chain,
    field,
    sites::{Batch, Site},
    thread_state::ThreadState,
};

/// From 3.12 on, a frame with this `owner` or a higher one is a marker, and runs no code.
const OWNED_BY_INTERPRETER: u64 = 3;
/// The low bits of a `_PyStackRef`.
const REFERENCE_TAG: u64 = 3;

/// One call of a Python function.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Frame(
    /// From the lowest bit: the line in 32 bits, the function plus one in 20, the native frame in 12.
    pub(super) u64,
);

impl Frame {
    pub(super) const MAX_NATIVE: usize = (1 << 12) - 1;
    pub(super) const MAX_FUNCTION: u32 = (1 << 20) - 3;
    const SITE: u64 = (1 << 52) - 1;
    /// A frame of the interpreter's own making, which no traceback shows.
    pub(super) const HIDDEN: Self = Self(Self::SITE);

    pub(super) fn new(function: Option<u32>, line: u32) -> Self {
        Self(function.map_or(0, |id| u64::from(id) + 1) << 32 | u64::from(line))
    }

    /// Its id in the table of names, for [`Name::of`](super::Name::of). `None` if that was full.
    pub fn function(self) -> Option<u32> {
        (((self.0 & Self::SITE) >> 32) as u32).checked_sub(1)
    }

    /// The line that it runs, or zero for an instruction that has none.
    pub fn line(self) -> u32 {
        self.0 as u32
    }

    /// The index of the native frame that evaluates it. It calls the native frames before that one. If
    /// the native stack is cut before it, this is that stack's length.
    pub fn native(self) -> usize {
        (self.0 >> 52) as usize
    }

    pub(super) fn with_native(self, index: usize) -> Self {
        Self(self.0 & Self::SITE | (index as u64) << 52)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Frame"))
            .field("function", &self.function())
            .field("line", &self.line())
            .field("native", &self.native())
            .finish()
    }
}

/// Reads the threads of one process.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    /// As that process has loaded it.
    pub interpreter: &'a Interpreter,
    /// Gets each function's name and file when it is first seen. It may have up to 2<sup>22</sup> words,
    /// of which a function takes about ten.
    pub names: &'a StackTableView,
    /// It holds ids of `names`, so the two go together.
    pub cache: &'a Cache,
    /// Any number that tells the processes which share the cache apart.
    pub process: u32,
}

impl Reader<'_> {
    /// Writes the innermost Python frames of the thread whose `pthread_t` is `thread`, innermost first,
    /// and returns how many. That is zero if it runs none on this stack, or if its chain of frames is
    /// half linked, as it is for a few instructions of a call.
    ///
    /// It takes about 24 KB of stack. Once the cache is warm, it gathers twice for 30 frames.
    /// **Handler-safe**, if `memory` is.
    pub fn read(
        &self,
        memory: &mut impl Gather,
        thread: u64,
        native: &NativeStack<'_>,
        frames: &mut [Frame],
    ) -> usize {
        let layout = &self.interpreter.layout;
        let fields = [layout.frame_instruction, layout.frame_entry, layout.frame_copy];
        let chain = &mut Chain::new(self, &fields, layout.minor >= 11);
        let remembered = self.remembered_state(memory, thread, chain);
        let mut len =
            remembered.map_or(0, |it| self.read_state(memory, chain, it, (native, 0), frames));
        if len > 0 {
            return len;
        }
        let (mut states, mut last) = (0, 0);
        for (address, state) in self.search_states(memory, thread).into_iter().flatten() {
            let (inner, room) = frames.split_at_mut(len);
            let from = inner.last().map_or(0, |frame| frame.native() + 1).min(native.len());
            let count = self.read_state(memory, chain, state, (native, from), room);
            if count > 0 {
                (len, states, last) = (len + count, states + 1, address);
            }
        }
        self.hint(Topic::ThreadState, thread).set(if states == 1 { last } else { 0 });
        len
    }

    pub(super) fn hint(&self, topic: Topic, key: u64) -> Hint<'_> {
        self.cache.hint(self.process, topic, key)
    }

    fn read_state(
        &self,
        memory: &mut impl Gather,
        chain: &mut Chain<'_>,
        state: ThreadState,
        native: (&NativeStack<'_>, usize),
        frames: &mut [Frame],
    ) -> usize {
        let layout = &self.interpreter.layout;
        let len = self.follow(memory, chain, state, native, frames).or_else(|| {
            // 3.11 and 3.12 link a C frame before they fill it in.
            (layout.thread_frame == 0).then_some(())?;
            let c_frame = memory.word(at(state.c_frame, layout.c_frame_previous))?;
            self.follow(memory, chain, ThreadState { c_frame, ..state }, native, frames)
        });
        let mut shown = 0;
        for index in 0..len.unwrap_or(0) {
            frames[shown] = frames[index];
            shown += usize::from(frames[index].with_native(0) != Frame::HIDDEN);
        }
        shown
    }

    /// `None` if the chain leads to anything but frames.
    #[inline(never)]
    fn follow(
        &self,
        memory: &mut impl Gather,
        chain: &mut Chain<'_>,
        ThreadState { thread, frame, mut c_frame }: ThreadState,
        (native, mut from): (&NativeStack<'_>, usize),
        frames: &mut [Frame],
    ) -> Option<usize> {
        let layout = &self.interpreter.layout;
        let batch = &mut Batch::new(self);
        let mut address = match layout.thread_frame {
            0 => memory.word(at(c_frame, layout.c_frame_current))?,
            _ => frame,
        };
        self.hint(Topic::InnermostFrame, thread).set(address);
        // The frames up to `placed` have their native frame.
        let (mut len, mut placed) = (0, 0);
        let mut outer = self.outer_frame(memory, c_frame);
        // A marker may come with each frame, and at each end.
        for _ in 0..2 * frames.len() + 2 {
            if address == 0 || len == frames.len() {
                break;
            }
            // The entry frame is not marked as one yet.
            (address != outer).then_some(())?;
            let bytes = chain.node(memory, address)?;
            let entry = if layout.minor >= 11 { field::<1>(bytes, layout.frame_entry)? } else { 0 };
            let is_marker = layout.minor >= 12 && entry >= OWNED_BY_INTERPRETER;
            let (site, previous) =
                (self.site_in(bytes)?, field::<8>(bytes, layout.frame_previous)?);
            if !is_marker {
                batch.push(memory, site, frames)?;
                len += 1;
            }
            let is_entry = layout.minor == 11 && entry != 0;
            if len > placed && (is_marker || is_entry) {
                // Callers on another stack than this one, such as a fiber's parent, are left out.
                let Some(index) = native.holder_of(if is_entry { c_frame } else { address }, from)
                else {
                    batch.flush(memory, frames)?;
                    return Some(placed).filter(|placed| *placed > 0);
                };
                frames[placed..len].iter_mut().for_each(|it| *it = it.with_native(index));
                (placed, from) = (len, index);
            }
            if is_entry {
                c_frame = memory.word(at(c_frame, layout.c_frame_previous))?;
                outer = 0;
            }
            address = previous;
        }
        chain.end();
        batch.flush(memory, frames)?;
        (address == 0 || len == frames.len()).then_some(())?;
        if layout.minor < 11 {
            return self
                .pair_in_order(memory, c_frame, (native, from), &mut frames[..len])
                .then_some(len);
        }
        if placed < len {
            // Their marker lies past the last frame that there was room for.
            (address != 0).then_some(())?;
            let after = (from + usize::from(placed > 0)).min(native.len());
            let is_evaluator =
                |index: &usize| self.interpreter.evaluates_at(native.addresses[*index]);
            let index = (after..native.len()).find(is_evaluator).unwrap_or(after);
            frames[placed..len].iter_mut().for_each(|it| *it = it.with_native(index));
        }
        Some(len)
    }

    /// In 3.11, the innermost frame of the C frame before `c_frame`, or else zero. Only a thread that was
    /// interrupted needs it, and that one's stack is read directly.
    fn outer_frame(&self, memory: &mut impl Gather, c_frame: u64) -> u64 {
        let (layout, mut word) = (&self.interpreter.layout, [0; 8]);
        let mut link = |from, offset| {
            memory.read_directly(at(from, offset), &mut word).then(|| u64::from_le_bytes(word))
        };
        let outer = (layout.minor == 11).then(|| link(c_frame, layout.c_frame_previous)).flatten();
        outer.and_then(|outer| link(outer, layout.c_frame_current)).unwrap_or(0)
    }

    #[inline]
    fn site_in(&self, frame: &[u8]) -> Option<Site> {
        let layout = &self.interpreter.layout;
        Some(Site {
            code: field::<8>(frame, layout.frame_code)? & !REFERENCE_TAG,
            instruction: match layout.minor {
                ..11 => field::<4>(frame, layout.frame_instruction)?,
                _ => field::<8>(frame, layout.frame_instruction)?,
            },
            copy: if layout.frame_copy == 0 { 0 } else { field::<4>(frame, layout.frame_copy)? },
        })
    }
}
