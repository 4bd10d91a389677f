//! Finding a thread's `PyThreadState`s. It has one in each interpreter that it has entered, whether or
//! not it holds the GIL.

use super::{Gather, Reader, Span, at, cache::Topic, chain::Chain, field};

/// How deep one thread may nest subinterpreters.
const MAX_NESTED: usize = 4;
/// How many interpreters and threads a search goes through.
const MAX_NODES: usize = 1 << 14;

/// The links of one state to its frames.
#[derive(Clone, Copy, Default)]
pub(super) struct ThreadState {
    pub(super) thread: u64,
    pub(super) frame: u64,
    pub(super) c_frame: u64,
}

impl Reader<'_> {
    fn state_in(&self, bytes: &[u8], thread: u64) -> Option<ThreadState> {
        let layout = &self.interpreter.layout;
        let link = |offset| if offset == 0 { Some(0) } else { field::<8>(bytes, offset) };
        (field::<8>(bytes, layout.thread_id)? == thread).then_some(())?;
        Some(ThreadState {
            thread,
            frame: link(layout.thread_frame)?,
            c_frame: link(layout.thread_c_frame)?,
        })
    }

    /// The state that the last search found, if there is still only one interpreter. It may have been
    /// freed since, and then has no frames. The frames that it likely has come into `frames` with it.
    pub(super) fn remembered_state(
        &self,
        memory: &mut impl Gather,
        thread: u64,
        frames: &mut Chain<'_>,
    ) -> Option<ThreadState> {
        let (layout, mut alone) = (&self.interpreter.layout, [0; 264]);
        let address = Some(self.hint(Topic::ThreadState, thread).get()).filter(|it| *it != 0)?;
        let len = layout.thread_id as usize + 8;
        let newest =
            Span { address: at(self.interpreter.runtime, layout.runtime_interpreters), len: 8 };
        let spans = &[newest, Span { address, len }];
        let bytes =
            match frames.prefetch(memory, self.hint(Topic::InnermostFrame, thread).get(), spans) {
                Some(bytes) => bytes,
                None => (memory.gather(spans, &mut alone) == spans.len()).then_some(&alone)?,
            };
        let (newest, state) = bytes.split_at(8);
        (field::<8>(state, layout.thread_interpreter) == field::<8>(newest, 0)).then_some(())?;
        self.state_in(state, thread)
    }

    /// The states in the newest interpreters first, which are the innermost.
    #[inline(never)]
    pub(super) fn search_states(
        &self,
        memory: &mut impl Gather,
        thread: u64,
    ) -> [Option<(u64, ThreadState)>; MAX_NESTED] {
        let (layout, mut found) = (&self.interpreter.layout, [None; MAX_NESTED]);
        let (mut room, mut steps) = (found.iter_mut(), 0..MAX_NODES);
        let chain = &mut Chain::new(self, &[layout.thread_id], false);
        let mut next = memory.word(at(self.interpreter.runtime, layout.runtime_interpreters));
        while let Some(interpreter) = next.filter(|it| *it != 0 && steps.next().is_some()) {
            next = memory.word(at(interpreter, layout.interpreter_threads));
            while let Some(address) = next.filter(|it| *it != 0 && steps.next().is_some()) {
                let Some(bytes) = chain.node(memory, address) else { break };
                if let Some(state) = self.state_in(bytes, thread)
                    && let Some(place) = room.next()
                {
                    *place = Some((address, state));
                }
                next = field::<8>(bytes, layout.thread_next);
            }
            next = memory.word(at(interpreter, layout.interpreter_next));
        }
        chain.end();
        found
    }
}
