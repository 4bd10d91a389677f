//! What a sampler found: CPU time by thread name and stack, and the files that it can be saved as.

mod coverage;
mod flame_graph;
mod folded;
mod hot;
mod output;
mod pprof;

use std::{iter, time::Duration};

pub use coverage::Coverage;
pub use hot::{FunctionTime, LineTime};
pub use output::{Format, Output, OutputError};

/// The root of a stack that does not reach its thread's entry point.
pub(crate) const TRUNCATED: &str = "[truncated]";

/// CPU time by thread name and stack. Names are the program's own text, with U+FFFD for bytes that
/// are not UTF-8, so escape them where you print them.
#[derive(Debug)]
pub struct Profile {
    // Each `u32` in these tables is an index into the table of that name.
    pub(crate) coverage: Coverage,
    pub(crate) totals: Vec<StackTotal>,
    pub(crate) calls: Vec<Call>,
    pub(crate) locations: Vec<Location>,
    pub(crate) functions: Vec<Function>,
    pub(crate) threads: Vec<String>,
    pub(crate) files: Vec<String>,
    pub(crate) modules: Vec<Module>,
}

#[derive(Debug)]
pub(crate) struct StackTotal {
    pub thread: u32,
    /// The innermost.
    pub call: u32,
    pub samples: u64,
    pub nanos: u64,
}

impl StackTotal {
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

/// A node in the tree of calls, which stacks share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub caller: Option<u32>,
    pub location: u32,
}

#[derive(Debug)]
pub(crate) struct Location {
    pub module: Option<u32>,
    pub address: u64,
    /// The function at this address, then each one inlined into the one before. Never empty.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub function: u32,
    /// The file, and the line in it.
    pub line: Option<(u32, u32)>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub name: String,
    pub module: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Module {
    pub path: String,
    pub build_id: String,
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

    /// Every stack, in no order. Two that differ only in their addresses have the same names.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.totals.iter().map(|total| {
            let names =
                self.frames(total).map(|frame| &*self.functions[frame.function as usize].name);
            let mut frames: Vec<_> = names.collect();
            frames.reverse();
            Stack { thread: &self.threads[total.thread as usize], frames, time: total.time() }
        })
    }

    /// Innermost first.
    fn location_ids(&self, total: &StackTotal) -> impl Iterator<Item = u32> {
        let call = |id: u32| self.calls[id as usize];
        iter::successors(Some(call(total.call)), move |inner| inner.caller.map(call))
            .map(|call| call.location)
    }

    /// Innermost first.
    fn frames(&self, total: &StackTotal) -> impl Iterator<Item = &Frame> {
        self.location_ids(total).flat_map(|id| self.locations[id as usize].frames.iter().rev())
    }
}

/// The last part of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
