//! Cache-line padding for memory that processes share. crossbeam's may change with an update, and
//! this must not.

use core::ops::Deref;

macro_rules! lines {
    ($($bytes:literal: $($arch:literal)*;)*) => {
        /// A value with a cache line to itself.
        #[repr(C)]
        $(#[cfg_attr(any($(target_arch = $arch),*), repr(align($bytes)))])*
        #[cfg_attr(not(any($($(target_arch = $arch,)*)*)), repr(align(64)))]
        pub(in crate::ring) struct Line<T>(pub(in crate::ring) T);
    };
}

lines! {
    16: "m68k";
    32: "arm" "hexagon" "mips" "mips32r6" "mips64" "mips64r6" "sparc";
    128: "aarch64" "arm64ec" "powerpc64" "x86_64";
    256: "s390x";
}

impl<T> Deref for Line<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
