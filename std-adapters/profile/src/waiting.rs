//! Where threads waited, in a profile whose stacks off the CPU end in `[blocked]` or `[runnable]`.

use std::{cmp::Reverse, time::Duration};

use hashbrown::{HashMap, HashSet};

use crate::{
    BLOCKED, FunctionTime, Profile, RUNNABLE, ValueType,
    category::Category,
    model::{Frame, StackTotal, add_to},
    short_name::ShortName,
};

/// The label that says what a thread waited for, such as `socket`.
pub const WAIT_LABEL: &str = "wait_kind";

/// How many of the program's functions tell one place from another.
const FUNCTIONS: usize = 6;
/// A thread is idle if it has spent all but one part in this many of its time in one wait.
const IDLE_SHARE: u64 = 20;
/// It must also have been there for all but one part in this many of the profile. A thread that serves
/// one request is not idle.
const LATE_START: u64 = 5;
const CORE: &str = "core";
const LOCK: &str = "lock";
/// The kernel sees all of these as futexes. They are told apart by the functions that wait.
const FUTEX_KINDS: [(&str, &[&str]); 5] = [
    ("condition", &["_cond_", "cnd_", "condvar", "condition_variable"]),
    (LOCK, &["mutex", "rwlock", "mtx_", "lll_lock", "_lock_"]),
    ("semaphore", &["sem_", "semaphore"]),
    ("barrier", &["barrier"]),
    ("channel", &["mpsc", "mpmc", "channel"]),
];

/// Threads' time by state, summed over them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadStates {
    /// On a core.
    pub running: Duration,
    /// Waiting for an event.
    pub blocked: Duration,
    /// Waiting for a core.
    pub runnable: Duration,
}

impl ThreadStates {
    /// With these times.
    pub fn new(running: Duration, blocked: Duration, runnable: Duration) -> Self {
        Self { running, blocked, runnable }
    }

    /// Of all three states.
    pub fn total(&self) -> Duration {
        self.running.saturating_add(self.blocked).saturating_add(self.runnable)
    }
}

/// The time spent in one kind of wait, at one place in the program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitTime<'a> {
    /// What was waited for, such as `lock`, `socket` or `core`. Empty if the profile does not say.
    pub kind: &'a str,
    /// The program's own function that waited, and then the nearest of its own callers. In a stack with
    /// no named function of the program's, they are the callers of the innermost library. All waiting
    /// for a `core` is one place, with the one function that had most of it.
    pub functions: Vec<&'a str>,
    /// The source file and line in the first.
    pub line: Option<(&'a str, u32)>,
    /// The library function that it called.
    pub call: Option<&'a str>,
    /// How many threads waited there.
    pub threads: usize,
    /// Summed over them.
    pub time: Duration,
}

/// What [`Profile::waiting`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting<'a> {
    /// Of all threads.
    pub states: ThreadStates,
    /// Where the threads that ran have waited, longest first.
    pub places: Vec<WaitTime<'a>>,
    /// The same for idle threads: those that spent the whole profile in one wait, other than for a lock.
    /// It is empty unless there are several, and other threads work beside them, so a program that hangs
    /// has all its threads in `places`.
    pub idle: Vec<WaitTime<'a>>,
    /// How many threads those are.
    pub idle_threads: usize,
}

/// A [`WaitTime`] without its figures.
type Place<'a> = (&'a str, Vec<&'a str>, Option<(&'a str, u32)>, Option<&'a str>);

impl Profile {
    /// Where threads waited. `None` unless the selected value is a time, some of it spent off the CPU.
    pub fn waiting(&self) -> Option<Waiting<'_>> {
        let waits: Vec<_> = self.totals().filter(|it| self.state_of(it.call).is_some()).collect();
        (self.value_type().is_time() && !waits.is_empty()).then_some(())?;
        let is_own: Vec<_> = (Category::of_functions(self).into_iter().zip(&self.functions))
            .map(|(category, function)| {
                category
                    .is_some_and(|it| it.given(&ShortName::of(&function.name)) != Category::Library)
            })
            .collect();
        let places: Vec<_> = waits.iter().map(|it| self.place(it, &is_own)).collect();
        let idle_threads = self.idle_threads(&waits, &places);
        let (idle, others): (Vec<_>, Vec<_>) = (waits.iter().zip(places))
            .partition(|(wait, _)| idle_threads.contains(&self.identity(wait.thread)));
        let time_in = |state| {
            let values = self.totals().filter(|it| self.state_of(it.call) == state);
            Duration::from_nanos(values.map(|it| it.value).fold(0, u64::saturating_add))
        };
        let states =
            ThreadStates::new(time_in(None), time_in(Some(BLOCKED)), time_in(Some(RUNNABLE)));
        let [places, idle] = [others, idle].map(|waits| self.sum_by_place(waits));
        Some(Waiting { states, places, idle, idle_threads: idle_threads.len() })
    }

    /// As [`functions`](Self::functions), without the time that threads spent waiting.
    pub fn running_functions(&self) -> Vec<FunctionTime<'_>> {
        self.functions_in(self.totals().filter(|it| self.state_of(it.call).is_none()))
    }

    /// The marker that a stack off the CPU ends in.
    pub(crate) fn state_of(&self, call: u32) -> Option<&'static str> {
        let leaf = self.name(self.frames(call).next()?.function);
        [BLOCKED, RUNNABLE].into_iter().find(|state| *state == leaf)
    }

    /// What tells a thread from the others, whatever its labels are.
    fn identity(&self, thread: u32) -> (u32, u32, &str) {
        let thread = &self.threads[thread as usize];
        (thread.pid, thread.tid, if thread.tid == 0 { &thread.name } else { "" })
    }

    fn place(&self, wait: &StackTotal, is_own: &[bool]) -> Place<'_> {
        let name = |frame: &&Frame| self.name(frame.function);
        let frames: Vec<_> = self.frames(wait.call).skip(1).collect();
        let is_named = |it: &Frame| {
            !name(&it).contains("+0x") && !matches!(name(&it), "_start" | crate::TRUNCATED)
        };
        let module = |it: &Frame| self.functions[it.function as usize].module;
        let is_own = |it: &Frame| is_own[it.function as usize];
        // Failing the program's own functions, the best are those that called into the C library.
        let choices: [&dyn Fn(&Frame) -> bool; 3] =
            [&|it| is_own(it) && is_named(it), &|it| module(it) != module(frames[0]), &|_| true];
        let first = |choice: &'_ dyn Fn(&Frame) -> bool| frames.iter().position(|it| choice(it));
        let (first, is_shown) =
            choices.into_iter().find_map(|it| Some((first(it)?, it))).unwrap_or((0, choices[2]));
        let (inner, outer) = frames.split_at(first);
        let shown = || outer.iter().filter(|it| is_shown(it));

        let mut labels = self.labels_of(&self.threads[wait.thread as usize]);
        let kind = match labels.find(|(key, _)| *key == WAIT_LABEL).map(|(_, kind)| kind) {
            _ if self.state_of(wait.call) == Some(RUNNABLE) => CORE,
            Some("futex") => {
                let waiters = if inner.is_empty() { outer } else { inner };
                waiters.iter().find_map(|it| futex_kind(name(it))).unwrap_or("futex")
            }
            kind => kind.unwrap_or(""),
        };
        let line = shown().next().and_then(|it| it.line);
        let functions = shown().take(FUNCTIONS).map(name).collect();
        let call = inner.iter().rfind(|it| is_named(it)).map(name);
        (kind, functions, line.map(|(file, line)| (self.string(file), line)), call)
    }

    fn idle_threads(
        &self,
        waits: &[StackTotal],
        places: &[Place<'_>],
    ) -> HashSet<(u32, u32, &str)> {
        let counts = self.column(&ValueType::samples()).filter(|_| !self.has_estimated_counts);
        let mut lives = HashMap::<_, u64>::new();
        self.totals()
            .for_each(|it| add_to(lives.entry(self.identity(it.thread)).or_default(), it.value));
        let longest_life = lives.values().copied().max().unwrap_or(0);
        let mut idle = HashSet::new();
        for (wait, (kind, ..)) in waits.iter().zip(places) {
            let thread = self.identity(wait.thread);
            let is_one_wait =
                counts.is_some_and(|counts| counts.values[wait.row] <= 1) && *kind != CORE;
            if is_one_wait
                && wait.value >= longest_life - longest_life / LATE_START
                && lives.get(&thread).is_some_and(|life| wait.value >= life - life / IDLE_SHARE)
            {
                lives.remove(&thread);
                idle.extend((!kind.ends_with(LOCK)).then_some(thread));
            }
        }
        let at_work = lives.into_values().fold(0, u64::saturating_add);
        if idle.len() < 2 || at_work < longest_life / IDLE_SHARE { HashSet::new() } else { idle }
    }

    fn sum_by_place<'a>(&'a self, waits: Vec<(&StackTotal, Place<'a>)>) -> Vec<WaitTime<'a>> {
        // Threads are preempted anywhere, so that time is one place, named after its largest part.
        let mut parts = HashMap::<_, u64>::new();
        for (wait, (_, functions, ..)) in waits.iter().filter(|(_, place)| place.0 == CORE) {
            add_to(parts.entry(functions.first().copied()).or_default(), wait.value);
        }
        let largest = parts.into_iter().max_by_key(|(name, nanos)| (*nanos, *name));
        let largest = Vec::from_iter(largest.and_then(|(name, _)| name));
        let mut sums = HashMap::<_, (u64, HashSet<_>)>::new();
        for (wait, place) in waits {
            let place = if place.0 == CORE { (CORE, largest.clone(), None, None) } else { place };
            let (nanos, threads) = sums.entry(place).or_default();
            add_to(nanos, wait.value);
            threads.insert(self.identity(wait.thread));
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by(|(a, (x, _)), (b, (y, _))| (Reverse(x), a).cmp(&(Reverse(y), b)));
        let time =
            |((kind, functions, line, call), (nanos, threads)): (_, (_, HashSet<_>))| WaitTime {
                kind,
                functions,
                line,
                call,
                threads: threads.len(),
                time: Duration::from_nanos(nanos),
            };
        sums.into_iter().map(time).collect()
    }
}

fn futex_kind(function: &str) -> Option<&'static str> {
    // Template arguments name other types, as in `condition_variable::wait<mutex>`.
    let ShortName { owner, own, .. } = ShortName::of(function);
    let name = (owner + &own).to_ascii_lowercase();
    let found = FUTEX_KINDS.into_iter().find(|(_, parts)| parts.iter().any(|it| name.contains(it)));
    found.map(|(kind, _)| kind)
}
