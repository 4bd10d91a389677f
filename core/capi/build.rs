//! Names the shared library. The Makefile installs it under the same name.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libsigring.so.{major},-z,now,-z,defs");
}
