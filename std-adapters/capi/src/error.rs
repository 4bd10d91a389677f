//! Statuses, and the message behind the last failure.

use std::{
    cell::RefCell,
    error::Error,
    ffi::{CString, c_char},
    iter,
    path::Path,
};

use sigring_status::*;

/// The statuses of `sigring.h` that this library gives. The C tests compare each.
#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum sigring_status {
    SIGRING_OK = 0,
    SIGRING_ERROR_NULL = 1,
    SIGRING_ERROR_MISALIGNED = 2,
    SIGRING_ERROR_TOO_SMALL = 3,
    SIGRING_ERROR_BAD_CAPACITY = 4,
    SIGRING_ERROR_INVALID = 5,
    SIGRING_ERROR_CLOSED = 6,
    SIGRING_ERROR_BUSY = 7,
    SIGRING_ERROR_FULL = 8,
    SIGRING_ERROR_NOT_FOUND = 9,
    SIGRING_ERROR_TOO_LONG = 10,
    SIGRING_ERROR_SYSTEM = 22,
    SIGRING_ERROR_BAD_FILE = 23,
}

/// What a handler can make and return: a status, and a constant message.
pub(crate) struct Refusal(pub(crate) sigring_status, pub(crate) &'static str);

/// A status, and the message for `sigring_last_error`.
pub(crate) struct Failure(sigring_status, String);

impl Failure {
    /// The message has the error's causes too.
    pub(crate) fn new(status: sigring_status, error: &dyn Error) -> Self {
        let causes = iter::successors(Some(error), |error| (*error).source());
        Self(status, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self(self.0, format!("{}: {}", path.display(), self.1))
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal(status, message): Refusal) -> Self {
        Self(status, message.into())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The body of a function that is not for handlers.
pub(crate) fn report(body: impl FnOnce() -> Result<(), Failure>) -> sigring_status {
    let Err(Failure(status, message)) = body() else { return SIGRING_OK };
    // A C++ destructor may call this after the thread's own variables are gone.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

/// The body of a function that a handler may call, which cannot keep a message.
#[inline]
pub(crate) fn status(body: impl FnOnce() -> Result<(), Refusal>) -> sigring_status {
    body().map_or_else(|Refusal(status, _)| status, |()| SIGRING_OK)
}

/// Why this thread's last failed call of this library failed, with the file and the cause. Calls that
/// are async-signal-safe leave it alone. It is never null, and lasts until the thread's next failure.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub extern "C" fn sigring_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
