//! See `linux.rs`.

#[cfg(target_os = "linux")]
mod shapes;

sigring_benches::main_on_linux!();
