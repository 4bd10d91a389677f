//! The libc calls that we wrap, one family to a file. Each wrapper has its original's contract.

mod actions;
mod alt_stack;
pub mod environment;
mod exec;
#[cfg(feature = "causal")]
mod gnu_openmp;
mod labels;
#[cfg(feature = "causal")]
mod llvm_openmp;
mod loading;
mod locking;
mod masks;
#[cfg(feature = "causal")]
mod polling;
mod prctl;
#[cfg(feature = "causal")]
mod progress;
#[cfg(feature = "causal")]
mod real;
mod sanitizers;
mod seccomp;
#[cfg(feature = "causal")]
mod synchronization;
pub mod syscall;
mod threads;
mod timers;
#[cfg(feature = "causal")]
mod transfers;
mod users;
mod waits;

/// Looks up what the wrappers of causal profiling hide.
#[cfg(feature = "causal")]
pub fn prepare_hand_overs() {
    synchronization::prepare();
    transfers::prepare();
    polling::prepare();
    gnu_openmp::prepare();
}
