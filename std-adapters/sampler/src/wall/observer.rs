//! Finding out what one thread is doing.
//!
//! These reads can block for long: the thread's `syscall` file during an exec, and its memory while the
//! process changes its mappings or a page comes in from disk. So they use nothing that a drain needs.

use std::mem;

use sigring_probe::{shm::Channel, sys};

use super::{
    Stack,
    ledger::Reading,
    task::{State, Task},
    walker::{AddressSpace, Hints, Outcome, Walker},
};

const BEFORE_SECOND_WALK: u64 = 200_000_000;

/// What a look has found.
pub enum Observation {
    /// Its statistics cannot be read. If that is because it has ended, it had by this time.
    Unreadable {
        gone_at: Option<u64>,
    },
    /// It has not left its wait. That may have been walked again.
    SameWait(Reading, Option<Stack>),
    Zombie(Reading),
    Running(Reading),
    /// It is blocked, and the kernel does not say where, for the error with this number.
    Hidden(Reading, i32),
    Blocked(Reading, Outcome),
}

/// What the looks at one thread keep from one to the next.
pub struct Observer {
    pub task: Task,
    /// The thread's id in its own namespace.
    local_tid: u32,
    pub hints: Hints,
    /// How many interpreters the collector had recognised at the last look.
    interpreters: usize,
    /// When the present wait was walked, if its stack was cut. It deserves a second walk once the collector
    /// knows more of its code.
    cut_at: Option<u64>,
}

impl Observer {
    pub fn new(task: Task, local_tid: u32) -> Self {
        Self { task, local_tid, hints: Hints::default(), interpreters: 0, cut_at: None }
    }

    /// `in_wait` is the last reading, if the thread was then in a wait that has been found.
    pub fn look(
        &mut self,
        in_wait: Option<Reading>,
        (walker, channel, space): (&mut Walker, &Channel<'_>, &AddressSpace),
    ) -> Observation {
        let Self { task, local_tid, hints, interpreters, cut_at } = self;
        let Some(now) = task.reading() else {
            return Observation::Unreadable { gone_at: task.is_gone().then(sys::now) };
        };
        let mut walk = |task: &mut Task, entry| {
            walker.walk(channel, space, (task, *local_tid, hints), (&now, &entry))
        };
        // Its own stack may be what has shown the collector an interpreter.
        let builds = channel.python.builds();
        let has_new_interpreter = mem::replace(interpreters, builds) != builds;
        if in_wait.is_some_and(|last| now.has_rested_since(&last)) {
            let is_due = |at: &mut u64| now.time - *at > BEFORE_SECOND_WALK;
            if (has_new_interpreter || cut_at.take_if(is_due).is_some())
                && let State::Blocked(entry) = task.state()
                && let Outcome::Walked(stack) = walk(task, entry)
            {
                return Observation::SameWait(now, Some(stack));
            }
            return Observation::SameWait(now, None);
        }
        *cut_at = None;
        match task.state() {
            State::Gone => Observation::Zombie(now),
            State::Running => Observation::Running(now),
            State::Hidden(error) => Observation::Hidden(now, error),
            State::Blocked(_) if now.stat.slices == 0 => Observation::Hidden(now, libc::ENOSYS),
            State::Blocked(entry) => match walk(task, entry) {
                moved @ Outcome::Moved(_) => {
                    Observation::Blocked(task.reading().unwrap_or(now), moved)
                }
                outcome => {
                    let is_cut = matches!(&outcome, Outcome::Walked(it) if !it.ending.is_whole());
                    *cut_at = is_cut.then_some(now.time);
                    Observation::Blocked(now, outcome)
                }
            },
        }
    }
}
