//! Tells dependents where this crate's source is, as `DEP_SIGRING_PROBE_ROOT`.

fn main() {
    // Read at compile time, so that cargo runs this again when the checkout moves.
    println!("cargo::metadata=root={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
