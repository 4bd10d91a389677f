//! See `linux.rs`.

sigring_benches::main_on_linux!();
