//! CPU time by thread and stack: its tables, its files, and the difference between two. Nothing here
//! needs the sampler, or any one platform.

pub mod builder;
mod clock;
mod coverage;
mod diff;
mod firefox;
mod flame_graph;
mod folded;
#[doc(hidden)]
pub mod function_name;
mod hot;
mod interner;
mod narrow;
mod output;
mod pprof;
mod read;
#[doc(hidden)]
pub mod replace;
mod threads;
mod timeline;

use std::{
    iter,
    time::{Duration, SystemTime},
};

pub use clock::Clock;
pub use coverage::Coverage;
pub use diff::{Diff, FunctionChange};
pub use hot::{FunctionTime, LineTime};
pub use narrow::Calls;
pub use output::{Format, Output, OutputError};
pub use read::{ReadError, Reader};
pub use threads::TaskTime;

/// The root of a stack that does not reach its thread's entry point.
pub const TRUNCATED: &str = "[truncated]";

/// CPU time by thread name and stack. Names are the program's own text, with U+FFFD for bytes that
/// are not UTF-8, so escape them where you print them.
#[derive(Debug)]
pub struct Profile {
    coverage: Coverage,
    start: Option<SystemTime>,
    wall_time: Option<Duration>,
    /// Whether the counts of samples were worked out from times.
    has_estimated_counts: bool,
    timeline: Option<timeline::Timeline>,
    // Each `u32` in these tables is an index into the table of that name.
    /// Sorted by call and then by thread name.
    totals: Vec<StackTotal>,
    calls: Vec<Call>,
    locations: Vec<Location>,
    functions: Vec<Function>,
    threads: Vec<Thread>,
    files: Vec<String>,
    modules: Vec<Module>,
}

#[derive(Clone, Copy, Debug)]
struct StackTotal {
    thread: u32,
    /// The innermost.
    call: u32,
    samples: u64,
    nanos: u64,
}

impl StackTotal {
    fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

/// A node in the tree of calls, which stacks share. It comes after its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Call {
    /// `u32::MAX` at a root: calls are most of a large profile, and an `Option` would add half.
    caller: u32,
    location: u32,
}

impl Call {
    fn new(caller: Option<u32>, location: u32) -> Self {
        Self { caller: caller.unwrap_or(u32::MAX), location }
    }

    fn caller(self) -> Option<u32> {
        (self.caller != u32::MAX).then_some(self.caller)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Location {
    module: Option<u32>,
    address: u64,
    /// The function at this address, then each one inlined into the one before. Never empty.
    frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Frame {
    function: u32,
    /// The file, and the line in it.
    line: Option<(u32, u32)>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    module: Option<u32>,
}

/// A thread while it and its process kept their names. An id of zero is unknown.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Thread {
    name: String,
    tid: u32,
    pid: u32,
    process: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Module {
    path: String,
    build_id: String,
}

/// The time that threads of one name spent in one stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack<'a> {
    /// The threads' name.
    pub thread: &'a str,
    /// Function names, outermost first, inlined ones included. A function with no symbol reads
    /// `module+0xoffset`, and a stack that was cut short starts with `[truncated]`.
    pub frames: Vec<&'a str>,
    /// CPU time.
    pub time: Duration,
}

impl Profile {
    /// How much of the run the samples cover.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// The coverage, for a producer to complete.
    pub fn coverage_mut(&mut self) -> &mut Coverage {
        &mut self.coverage
    }

    /// When the sampling began, if that is known.
    pub fn start_time(&self) -> Option<SystemTime> {
        self.start
    }

    /// How long it went on by the clock on the wall, if that is known.
    pub fn wall_time(&self) -> Option<Duration> {
        self.wall_time
    }

    /// Every stack, in no order. Two that differ only in their addresses have the same names.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        let thread = |total: &StackTotal| &*self.threads[total.thread as usize].name;
        let alike = self.totals.chunk_by(move |a, b| a.call == b.call && thread(a) == thread(b));
        alike.map(move |totals| {
            let names = self.frames(&totals[0]).map(|frame| self.name(frame.function));
            let mut frames: Vec<_> = names.collect();
            frames.reverse();
            let time = totals.iter().map(StackTotal::time).sum();
            Stack { thread: thread(&totals[0]), frames, time }
        })
    }

    fn name(&self, function: u32) -> &str {
        &self.functions[function as usize].name
    }

    /// Innermost first.
    fn location_ids(&self, total: &StackTotal) -> impl Iterator<Item = u32> {
        let call = |id: u32| self.calls[id as usize];
        iter::successors(Some(call(total.call)), move |inner| inner.caller().map(call))
            .map(|call| call.location)
    }

    /// Innermost first.
    fn frames(&self, total: &StackTotal) -> impl Iterator<Item = &Frame> {
        self.location_ids(total).flat_map(|id| self.locations[id as usize].frames.iter().rev())
    }
}

/// The last part of a path.
#[doc(hidden)]
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
