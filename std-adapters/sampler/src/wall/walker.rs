//! Finding out where a blocked thread stands, from outside it.

use std::sync::{OnceLock, atomic::AtomicU64};

use sigring_core::stack::{Arch, RegisterSet, walk_blocked};
use sigring_probe::{
    code::{CodeMap, Lookup, ModuleTables},
    labels,
    memory::Copied,
    python::Tracker,
    shm::Channel,
    stack::WalkState,
};
use sigring_profile::WAIT_LABEL;

use super::{
    Stack, kind,
    ledger::Reading,
    python::Arrays,
    stack_copy::StackCopy,
    task::{Entry, Task},
};
use crate::{collector::event::Frame, labels::encoding};

/// What the walks of one process share.
#[derive(Default)]
pub struct AddressSpace {
    /// Made when a thread is first found blocked.
    code: OnceLock<CodeMap>,
    /// The address of the table of labels, or zero.
    labels: u64,
    last_interpreter: AtomicU64,
}

impl AddressSpace {
    pub fn new(labels: u64) -> Self {
        Self { labels, ..Self::default() }
    }
}

/// What a thread's last walk has learnt for the next.
#[derive(Default)]
pub struct Hints {
    stack_bytes: usize,
    labels: Option<u64>,
}

pub enum Outcome {
    Walked(Stack),
    /// The stack could not be read, for the error with this number.
    Refused(Stack, i32),
    /// The thread ran meanwhile, so what was read may be of no one moment.
    Moved(Stack),
}

#[derive(Default)]
pub struct Walker {
    bytes: Vec<u8>,
    arrays: Box<Arrays>,
}

impl Walker {
    /// `before` was read before `entry`.
    pub fn walk(
        &mut self,
        channel: &Channel<'_>,
        space: &AddressSpace,
        (task, local_tid, hints): (&mut Task, u32, &mut Hints),
        (before, entry): (&Reading, &Entry),
    ) -> Outcome {
        let kernel = Copied::foreign(task.tid);
        let has_rested =
            |task: &mut Task| task.reading().is_some_and(|it| it.has_rested_since(before));
        let copy = StackCopy::take(kernel, entry.sp, hints.stack_bytes, &mut self.bytes);
        let read_labels = |stack: Option<u64>| {
            let words = stack.and_then(|it| labels::read_stack(kernel, it));
            Vec::from_iter(words.into_iter().flatten())
        };
        let mut labels = read_labels(hints.labels);
        let has_moved = !has_rested(task);
        let mut is_late = false;
        if hints.labels.is_none() && space.labels != 0 {
            hints.labels = labels::find_stack(&mut { kernel }, space.labels, local_tid);
            (labels, is_late) = (read_labels(hints.labels), hints.labels.is_some());
        }
        if labels != [labels::OVERFLOW] {
            encoding::encode(&mut labels, WAIT_LABEL, kind::of(task, entry));
        }
        let create = || CodeMap::new().map(|it| space.code.get_or_init(|| it));
        let code = space.code.get().map_or_else(create, Ok);
        let (mut copy, code) = match copy.and_then(|copy| Ok((copy, code?))) {
            Ok(both) => both,
            Err(_) if has_moved => return Outcome::Moved(Stack { labels, ..Stack::unknown() }),
            Err(error) => return Outcome::Refused(Stack { labels, ..Stack::unknown() }, error),
        };

        let (state, tables, mut frames) =
            (WalkState::default(), ModuleTables::of(channel), Vec::new());
        // It may be a coroutine's, but that cannot be told from here.
        state.is_on_own_stack.set(true);
        let mut code =
            Lookup::new(code, &tables, &(), (&state, kernel), |frame| frames.push(frame));
        let arguments = entry.call.map(|(_, arguments)| arguments);
        let registers = RegisterSet::blocked(Arch::NATIVE, entry.pc, entry.sp, arguments);
        let (Arrays { addresses, stack_pointers, .. }, has_python) =
            (&mut *self.arrays, channel.python.is_in_use());
        let stack_pointers = if has_python { &mut stack_pointers[..] } else { &mut [] };
        let tracker = &mut Tracker::new(&mut code, stack_pointers, &channel.python.cache, task.pid);
        let walk = walk_blocked(&registers, &mut copy, tracker, addresses);
        let mut ending = code.ending(&walk);
        drop(code);
        frames.truncate(walk.len);
        if has_python {
            let thread = (&*task, &mut copy, &space.last_interpreter);
            ending = self.arrays.add_python_frames(channel, thread, &mut frames, ending);
        }
        hints.stack_bytes = copy.extent().max(hints.stack_bytes - hints.stack_bytes / 16);

        // A walk also fails if the process ends meanwhile.
        let is_in_doubt = is_late || copy.has_read_more || !ending.is_whole();
        let has_moved = has_moved || is_in_doubt && !has_rested(task);
        frames.extend(frames.is_empty().then_some(Frame::Unknown));
        let stack = Stack { frames, ending, labels };
        if has_moved { Outcome::Moved(stack) } else { Outcome::Walked(stack) }
    }
}
