//! Symbols that show what the program was linked with. Rust has no stable way to refer to one that may
//! be absent.

macro_rules! optional {
    ($($(#[$doc:meta])* fn $test:ident: $symbol:literal as $address:ident;)*) => {$(
        core::arch::global_asm!(
            concat!(".weak ", $symbol),
            ".pushsection .data.rel.ro.optional, \"aw\"",
            ".balign 8",
            concat!(".globl ", stringify!($address)),
            concat!(".hidden ", stringify!($address)),
            concat!(stringify!($address), ": .quad ", $symbol),
            ".popsection",
        );

        $(#[$doc])*
        pub fn $test() -> bool {
            unsafe extern "C" {
                safe static $address: usize;
            }
            $address != 0
        }
    )*};
}

optional! {
    fn has_address_sanitizer: "__asan_init" as ASAN_INIT;
    /// A plug-in's runtime is not seen.
    fn has_go: "_cgo_topofstack" as CGO_TOP_OF_STACK;
}
