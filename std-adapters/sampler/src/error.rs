//! Why there is no profile.

use std::{io, path::PathBuf};

use super::Options;

/// Why sampling could not start or finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another [`Sampler`](super::Sampler), or another recording, is running in this process.
    #[error("a sampler is already running in this process")]
    AlreadyRunning,
    /// The rate is zero or above [`Options::MAX_HZ`].
    #[error("{0} Hz is not between 1 and {max}", max = Options::MAX_HZ)]
    BadRate(u32),
    /// The perf clock was asked for, and the kernel refuses it.
    #[error(
        "perf events are refused (see kernel.perf_event_paranoid), but the timer clock needs none"
    )]
    PerfRefused(#[source] io::Error),
    /// The sampler was stopped in a forked child. It runs only in the parent.
    #[error("the sampler belongs to the process that started it, not to a forked child")]
    Forked,
    /// The program cannot be started.
    #[error("cannot run {}", program.display())]
    CannotRun {
        /// The program, as given.
        program: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The loader would not put the preload library into the program.
    #[error("cannot profile {}: {reason}, so the sampler cannot be preloaded into it. {}", program.display(), remedy(reason))]
    CannotPreload {
        /// The program, or its interpreter.
        program: PathBuf,
        /// What kind of program it is.
        reason: &'static str,
    },
    /// The system refused something that sampling needs.
    #[error("cannot {action}")]
    System {
        /// What was being done.
        action: String,
        /// The cause.
        source: io::Error,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn during(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::System { action: action.into(), source }
    }
}

/// What to do about a program that cannot be preloaded for this `reason`.
#[doc(hidden)]
pub fn remedy(reason: &str) -> &'static str {
    match reason {
        _ if reason.contains("static") => {
            "Link it dynamically (for Go, with -ldflags=-linkmode=external), or use `perf record -g`, \
             whose folded stacks `sigring report` reads"
        }
        _ if reason.contains("musl") => {
            "Build it for glibc, or use `perf record -g`, whose folded stacks `sigring report` reads"
        }
        _ if reason.contains("architecture") => {
            "Build it for this machine, or use `perf record -g`"
        }
        _ => "Record a copy of it without those rights, or run `perf record -g` as root",
    }
}
