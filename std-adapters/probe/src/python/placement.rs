//! Which native frame evaluates each Python frame.

use super::{Frame, Gather, Reader, at, cache::Topic, tracker::TRAMPOLINE};

/// A thread's native frames, innermost first. Only the first 4,095 are looked at.
#[derive(Clone, Copy, Debug)]
pub struct NativeStack<'a> {
    /// As the walker wrote them.
    pub addresses: &'a [u64],
    /// One for each address, as a [`Tracker`](super::Tracker) noted them.
    pub stack_pointers: &'a [u64],
    /// Whether the walk reached the start of the stack.
    pub is_whole: bool,
}

impl NativeStack<'_> {
    pub(super) fn len(&self) -> usize {
        self.addresses.len().min(self.stack_pointers.len()).min(Frame::MAX_NATIVE)
    }

    /// The start and the size of a frame's part of the stack.
    fn extent(&self, index: usize) -> Option<(u64, u64)> {
        let [start, end] =
            self.stack_pointers.get(index..)?.first_chunk()?.map(|it| it & !TRAMPOLINE);
        Some((start, end.saturating_sub(start)))
    }

    /// The first frame from `from` on that has a variable at `marker`. Past the end of a stack that is
    /// cut, that is its length.
    pub(super) fn holder_of(&self, marker: u64, from: usize) -> Option<usize> {
        let holds = |index: &usize| {
            self.extent(*index).is_some_and(|(start, size)| marker.wrapping_sub(start) < size)
        };
        (from..self.len()).find(holds).or((!self.is_whole).then_some(self.len()))
    }
}

/// A set of native frames, by index.
struct Indices([u64; Frame::MAX_NATIVE.div_ceil(64)]);

impl Indices {
    fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    fn contains(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 != 0
    }
}

impl Reader<'_> {
    /// Before 3.11 each Python frame has a native frame of its own, so the two are paired in order. Says
    /// whether any of the frames belongs to this stack.
    pub(super) fn pair_in_order(
        &self,
        memory: &mut impl Gather,
        c_frame: u64,
        (native, from): (&NativeStack<'_>, usize),
        frames: &mut [Frame],
    ) -> bool {
        let set = match self.interpreter.layout.thread_c_frame {
            0 => self.evaluators_by_address(native),
            _ => self.evaluators_by_c_frame(memory, c_frame, native),
        };
        let mut evaluators = (from..native.len()).filter(|index| set.contains(*index));
        let (count, Some(first)) = (evaluators.clone().count(), evaluators.clone().next()) else {
            frames.iter_mut().for_each(|frame| *frame = frame.with_native(native.len()));
            return !native.is_whole;
        };
        // On its way in and out, the innermost call has only one of its two frames linked.
        let mut unpaired = None;
        if native.is_whole && first == 0 && count == frames.len() + 1 {
            evaluators.next();
        } else if native.is_whole && first > 0 && count + 1 == frames.len() {
            unpaired = Some(0);
        }
        let mut last = first;
        for frame in frames {
            let beyond = if native.is_whole { last } else { native.len() };
            last = unpaired.take().or_else(|| evaluators.next()).unwrap_or(beyond);
            *frame = frame.with_native(last);
        }
        true
    }

    fn evaluators_by_c_frame(
        &self,
        memory: &mut impl Gather,
        mut c_frame: u64,
        native: &NativeStack<'_>,
    ) -> Indices {
        let (mut set, mut from, mut size) = (Indices([0; _]), 0, None);
        while let Some(index) = native.holder_of(c_frame, from).filter(|it| *it < native.len()) {
            // greenlet links one of its own, in a function of another size.
            let own = native.extent(index).map(|(_, size)| size);
            if *size.get_or_insert(own) == own {
                set.insert(index);
            }
            let previous = at(c_frame, self.interpreter.layout.c_frame_previous);
            (c_frame, from) = (memory.word(previous).unwrap_or(0), index + 1);
        }
        set
    }

    /// 3.9 leaves no marker on the stack, and the loop's cold part lies outside its symbol. A frame there
    /// is told by its caller and its size, once both have been seen with the hot part.
    fn evaluators_by_address(&self, native: &NativeStack<'_>) -> Indices {
        let mut set = Indices([0; _]);
        // Callers first, since they teach the most.
        for index in (0..native.len()).rev() {
            let is_hot = self.interpreter.evaluates_at(native.addresses[index]);
            let call = native.addresses.get(index + 1).zip(native.extent(index));
            let call =
                call.map(|(caller, (_, size))| (self.hint(Topic::EvaluatorCall, *caller), size));
            match call {
                Some((hint, size)) if is_hot && index > 0 => hint.set(size),
                Some((hint, size)) if is_hot || size != 0 && hint.get() == size => {}
                None if is_hot => {}
                _ => continue,
            }
            set.insert(index);
        }
        set
    }
}
