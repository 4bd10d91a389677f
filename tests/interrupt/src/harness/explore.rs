//! The trials of one structure.
//!
//! An operation is stepped once from each state. At each instruction the process forks, once for
//! each operation that a handler could run there and once to abandon it, and each child checks
//! what became of the structure.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
};

use super::{
    heap,
    process::{self, VERDICTS, Verdict},
    step::{self, Mode},
};

/// Who makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Setup,
    Main,
    Handler,
    Check,
}

/// A structure, and a ledger of what was done to it.
pub trait World: Sized + 'static {
    const NAME: &str;
    /// The bytes of stack that each handler-safe operation has to stay within.
    const MAX_STACK: u32 = 8192;
    const STATES: &[State<Self>];
    const OPERATIONS: &[Operation<Self>];

    /// Panics unless the contents and counts match the ledger and the structure still works. If
    /// `abandoned`, the main caller's call has not returned and may have its stated cost.
    fn check(&'static self, abandoned: bool);
}

pub struct State<W> {
    pub name: &'static str,
    pub build: fn() -> W,
    /// A state that is there for its long paths: they are counted, and not forked at every step.
    pub is_large: bool,
}

impl<W> State<W> {
    pub const fn new(name: &'static str, build: fn() -> W) -> Self {
        Self { name, build, is_large: false }
    }

    pub const fn large(name: &'static str, build: fn() -> W) -> Self {
        Self { name, build, is_large: true }
    }
}

/// An operation that is not for handlers also runs in the handler, standing for another thread.
pub struct Operation<W: 'static> {
    pub name: &'static str,
    /// Makes one [`stepped`](step::stepped) call, and enters it in the ledger.
    pub run: fn(&'static W, Caller),
    pub is_handler_safe: bool,
}

impl<W> Operation<W> {
    pub const fn handler_safe(name: &'static str, run: fn(&'static W, Caller)) -> Self {
        Self { name, run, is_handler_safe: true }
    }

    pub const fn not_for_handlers(name: &'static str, run: fn(&'static W, Caller)) -> Self {
        Self { name, run, is_handler_safe: false }
    }
}

/// What was seen of one operation, in memory that all trials share.
#[derive(Clone, Copy)]
pub struct Score(&'static [AtomicU32]);

impl Score {
    fn new() -> Self {
        Self(process::shared_counters(VERDICTS.len() + 3))
    }

    pub fn trials(self, verdict: Verdict) -> u32 {
        self.0[verdict as usize].load(Relaxed)
    }

    /// How many instructions it was interrupted at, over all states.
    pub fn points(self) -> &'static AtomicU32 {
        &self.0[VERDICTS.len()]
    }

    pub fn max_instructions(self) -> &'static AtomicU32 {
        &self.0[VERDICTS.len() + 1]
    }

    pub fn max_stack(self) -> &'static AtomicU32 {
        &self.0[VERDICTS.len() + 2]
    }
}

thread_local! {
    /// The memory's fingerprint before the instruction that has just been stepped.
    static BEFORE: Cell<Option<u64>> = const { Cell::new(None) };
}

/// One operation from one state.
struct Scene<W: 'static> {
    state: &'static State<W>,
    main: usize,
    scores: &'static [Score],
    reports_failures: bool,
}

impl<W: World> Scene<W> {
    fn run(&self, world: &'static W, operation: usize, caller: Caller, mode: Mode) {
        let steps = step::run(mode, || (W::OPERATIONS[operation].run)(world, caller));
        self.scores[operation].max_instructions().fetch_max(steps, Relaxed);
        self.scores[operation].max_stack().fetch_max(step::stack_used(), Relaxed);
    }

    /// Waits for a trial and enters its verdict.
    fn judge(&self, describe: impl Fn() -> String) {
        let verdict = process::wait().unwrap();
        let before = self.scores[self.main].0[verdict as usize].fetch_add(1, Relaxed);
        if verdict != Verdict::Passed && self.reports_failures && before < 3 {
            let (operation, state) = (W::OPERATIONS[self.main].name, self.state.name);
            eprintln!("{verdict:?}: {} {operation}, {state}, {}\n", W::NAME, describe());
        }
    }

    fn trial(&self, describe: impl Fn() -> String, body: impl FnOnce(&'static W)) {
        if process::fork() {
            let world = Box::leak(Box::new((self.state.build)()));
            body(world);
            process::limit_cpu_time(CHECK_TIME);
            world.check(false);
            process::exit(Verdict::Passed);
        }
        self.judge(describe);
    }

    fn play(&'static self) {
        let everywhere = |world| {
            let on_step = Box::leak(Box::new(move |step| self.fork_trials(world, step)));
            self.run(world, self.main, Caller::Main, Mode::Interrupted(on_step));
        };
        self.trial(
            || "alone".into(),
            |world| match self.state.is_large {
                true => self.run(world, self.main, Caller::Main, self.counted(self.main)),
                false => everywhere(world),
            },
        );
        if W::OPERATIONS[self.main].is_handler_safe {
            (0..W::OPERATIONS.len()).for_each(|rival| self.besiege(rival));
        }
    }

    fn counted(&self, operation: usize) -> Mode {
        if W::OPERATIONS[operation].is_handler_safe { Mode::Counted } else { Mode::Free }
    }

    /// Returns `false` in a child, whose interrupted call then runs on to its end.
    fn fork_trials(&self, world: &'static W, step: u32) -> bool {
        self.scores[self.main].points().fetch_add(1, Relaxed);
        // Stepping is most of a trial's cost. On unchanged memory a rival takes the path that it
        // took at the last instruction, where it was stepped, so it now runs at full speed.
        let is_changed = BEFORE.get() != Some(heap::fingerprint());
        for (rival, operation) in W::OPERATIONS.iter().enumerate() {
            if process::fork() {
                process::limit_cpu_time(CHECK_TIME);
                let mode = if is_changed { self.counted(rival) } else { Mode::Free };
                self.run(world, rival, Caller::Handler, mode);
                return false;
            }
            self.judge(|| format!("interrupted by {} at step {step}", operation.name));
        }
        if process::fork() {
            process::limit_cpu_time(CHECK_TIME);
            world.check(true);
            process::exit(Verdict::Passed);
        }
        self.judge(|| format!("abandoned at step {step}"));
        BEFORE.set(Some(heap::fingerprint()));
        true
    }

    /// Runs `rival` after every single instruction. A loop that retries until it wins never ends.
    fn besiege(&'static self, rival: usize) {
        let describe = || format!("with {} at every step", W::OPERATIONS[rival].name);
        self.trial(describe, |world| {
            let on_step = Box::leak(Box::new(move |_| {
                process::limit_cpu_time(CHECK_TIME);
                self.run(world, rival, Caller::Handler, Mode::Free);
                true
            }));
            self.run(world, self.main, Caller::Main, Mode::Interrupted(on_step));
        });
    }
}

/// In microseconds of CPU time.
const CHECK_TIME: i64 = 1_000_000;

/// Runs every trial, a scene to a core, and returns a score for each operation.
pub fn explore<W: World>(reports_failures: bool) -> &'static [Score] {
    let scores = &*Vec::leak(W::OPERATIONS.iter().map(|_| Score::new()).collect());
    let mut idle_cores = thread::available_parallelism().map_or(1, usize::from);
    let finished = |verdict| assert_eq!(verdict, Verdict::Passed, "the harness itself failed");
    for state in W::STATES {
        for main in 0..W::OPERATIONS.len() {
            match idle_cores {
                0 => finished(process::wait().unwrap()),
                _ => idle_cores -= 1,
            }
            if process::fork() {
                Box::leak(Box::new(Scene { state, main, scores, reports_failures })).play();
                process::exit(Verdict::Passed);
            }
        }
    }
    std::iter::from_fn(process::wait).for_each(finished);
    scores
}
