//! Progress points for `sigring causal`, through the interface that Coz defined.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Marks progress, for `sigring causal`. While nobody profiles, it is a load and a branch.
///
/// ```
/// # let requests = 0..3;
/// for _request in requests {
///     sigring::progress!(begin "request"); // With `end`, the latency of a request.
///     // ...
///     sigring::progress!(end "request");
///     sigring::progress!("served"); // Throughput.
/// }
/// ```
#[macro_export]
macro_rules! progress {
    (begin $name:literal) => { $crate::progress!(@ Begin, $name) };
    (end $name:literal) => { $crate::progress!(@ End, $name) };
    ($name:literal) => { $crate::progress!(@ Throughput, $name) };
    (@ $kind:ident, $name:literal) => {{
        static MARK: $crate::Mark = $crate::Mark::new($crate::progress::Kind::$kind, $name);
        MARK.visit();
    }};
}

/// What [`progress!`] expands to.
#[doc(hidden)]
#[derive(Debug)]
pub struct Mark {
    kind: crate::progress::Kind,
    name: &'static str,
    counter: OnceLock<Option<&'static AtomicUsize>>,
}

impl Mark {
    pub const fn new(kind: crate::progress::Kind, name: &'static str) -> Self {
        Self { kind, name, counter: OnceLock::new() }
    }

    #[inline]
    pub fn visit(&self) {
        if let Some(counter) = self.counter.get_or_init(|| self.look_up()) {
            counter.fetch_add(1, Relaxed);
        }
    }

    /// No profiler runs there, but a portable program still has to build.
    #[cfg(not(unix))]
    fn look_up(&self) -> Option<&'static AtomicUsize> {
        let _ = (self.kind, self.name);
        None
    }

    #[cfg(unix)]
    #[cold]
    fn look_up(&self) -> Option<&'static AtomicUsize> {
        use std::{
            ffi::{CString, c_char, c_int, c_void},
            mem,
        };

        type GetCounter = unsafe extern "C" fn(c_int, *const c_char) -> *const AtomicUsize;
        let name = CString::new(self.name).ok()?;
        // SAFETY: a profiler defines the function so, and its counters last as long as the process.
        unsafe {
            let function = libc::dlsym(libc::RTLD_DEFAULT, c"_coz_get_counter".as_ptr());
            mem::transmute::<*mut c_void, Option<GetCounter>>(function)?(
                self.kind as c_int,
                name.as_ptr(),
            )
            .as_ref()
        }
    }
}
