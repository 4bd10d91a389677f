//! Single-steps each operation with the x86 trap flag. At every instruction it runs each other
//! operation from a signal handler, and it abandons the operation for good. It also counts
//! instructions at a small and a large capacity.
//!
//! Usage: `interrupt [PART]...`

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod harness;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> std::process::ExitCode {
    harness::run()
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> Result<(), &'static str> {
    Err("single-stepping needs Linux on x86-64")
}
