//! The definitions that the wrappers of causal profiling hide.

use crate::next::Word;

/// All of these calls take their arguments in registers, and a function ignores those that it does not take.
pub type Real<T> = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word) -> T;

/// Defines `$name::real` for each, and `$group`, which looks them all up.
macro_rules! real {
    ($group:ident -> $result:ty: $($name:ident)*) => {
        fn $group() {
            $($name::real();)*
        }

        $(mod $name {
            use core::{ffi::c_void, mem, ptr, sync::atomic::AtomicPtr};

            use crate::{interpose::real::Real, next};

            #[inline]
            pub fn real() -> Option<Real<$result>> {
                static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                let function = next::resolve(&CACHE, concat!(stringify!($name), "\0"));
                // SAFETY: see `Real`.
                unsafe { mem::transmute::<*mut c_void, Option<Real<$result>>>(function) }
            }
        })*
    };
}

/// Defines a wrapper for each name, and `$group` as for `real`. While there are experiments it runs `$body`,
/// with a number for the function, a closure that makes the call, and the arguments.
macro_rules! wrap {
    ($group:ident -> $result:ty: $($name:ident)* => |$thread:ident, $kind:pat_param, $call:ident, $arguments:pat_param| $body:expr) => {
        $crate::interpose::real::real!($group -> $result: $($name)*);
        $(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> $result {
            // An older libc lacks it, and only a program that probes for it gets here.
            let Some(real) = $name::real() else { return libc::ENOSYS as $result };
            // SAFETY: the program's own arguments.
            let $call = || unsafe { real(a, b, c, d, e, f) };
            let Some($thread) = $crate::causal::current() else { return $call() };
            let ($kind, $arguments) = (real as usize as u64, [a, b, c, d, e, f]);
            $body
        }
    )*};
}

pub(super) use {real, wrap};
