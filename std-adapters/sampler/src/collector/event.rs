//! What the collector makes of the records. Times are nanoseconds of the monotonic clock.

use std::{fs::File, io, path::Path, time::SystemTime};

use sigring_probe::perf_map::InheritedMap;
pub use sigring_probe::shm::record::{Ending, Frame};

pub trait Sink {
    fn take(&mut self, event: Event<'_>);
}

/// A process starts before all else about it, and a module is opened before a sample uses it.
/// Otherwise events are only roughly in order of time.
pub enum Event<'a> {
    Sample(Sample<'a>),
    /// Time that is only wall time. `waits` and `cause` are as in a [`Span`](crate::wall::Span).
    Span {
        sample: Sample<'a>,
        state: ThreadState,
        waits: u64,
        cause: Option<crate::wall::Cause>,
    },
    ProcessStarted {
        process: &'a Process,
        time: u64,
    },
    /// No more events of this process follow.
    ProcessEnded {
        pid: u32,
        time: u64,
    },
    ThreadStarted {
        process: &'a Process,
        tid: u32,
        time: u64,
    },
    ThreadEnded {
        process: &'a Process,
        tid: u32,
        time: u64,
    },
    ModuleOpened {
        module: u32,
        path: &'a Path,
        build_id: &'a [u8],
        file: io::Result<File>,
    },
    /// It comes before the first sample in that function. `name` ends with `file`, in brackets.
    PythonFunction {
        function: u32,
        name: &'a str,
        file: &'a str,
    },
    /// A sentence for the report.
    Remark(String),
    /// Let go of the file. The module may be opened again.
    ModuleClosed {
        module: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    Blocked,
    Runnable,
    /// Running, as far as the kernel's account exceeds the samples.
    Unsampled,
}

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub process: &'a Process,
    pub tid: u32,
    /// Padded with zeros.
    pub thread_name: [u8; 16],
    pub time: u64,
    /// The CPU time that it stands for.
    pub nanos: u64,
    /// Innermost first, and never empty.
    pub frames: &'a [Frame],
    pub ending: Ending,
    /// The thread's, as it encoded them.
    pub labels: &'a [u64],
}

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    /// Its id in its own namespace.
    pub local_pid: u32,
    /// That of the program that it runs now, padded with zeros.
    pub name: [u8; 16],
    pub started: SystemTime,
    /// What names the generated code that it got by a fork.
    pub inherited_map: Option<InheritedMap>,
}

/// A name from the kernel, as text.
pub fn text_of(name: &[u8; 16]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default())
}
