//! How one thread's beats get past its signal mask.

use core::{
    ffi::{c_int, c_void},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use sigring_probe::SIGNAL;

use super::{OUR_BITS, SPARE_SIGNAL};

static KEY: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ThreadSignalState {
    pub uses_spare: bool,
    /// Those of our signals that the program left open when it last blocked the witness, as bits.
    pub left_open: u64,
    /// The program wants both of our signals for itself, so the clock is stopped.
    pub is_muted: bool,
}

impl ThreadSignalState {
    /// `at_end` gets each thread's stance as the thread ends, for [`ThreadSignalState::from_value`].
    pub fn prepare(at_end: unsafe extern "C" fn(*mut c_void)) -> bool {
        // SAFETY: the key is writable, and no other thread reads it before we are attached.
        unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(at_end)) == 0 }
    }

    pub fn get() -> Self {
        // SAFETY: `prepare` made the key. For one made so early, glibc only reads an array.
        Self::from_value(unsafe { libc::pthread_getspecific(KEY.load(Relaxed)) })
    }

    pub fn from_value(value: *mut c_void) -> Self {
        let bits = value.addr() as u64;
        Self { uses_spare: bits & 1 != 0, is_muted: bits & 2 != 0, left_open: bits & OUR_BITS }
    }

    pub fn set(self) {
        let bits = u64::from(self.uses_spare) | u64::from(self.is_muted) << 1 | self.left_open;
        // SAFETY: `prepare` made the key. For one made so early, glibc only writes an array. The
        // value is never null, so that the destructor runs.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed), (8 | bits) as *const c_void) };
    }

    /// The one that this thread's clock sends.
    pub fn signal(self) -> c_int {
        if self.uses_spare { SPARE_SIGNAL } else { SIGNAL }
    }
}
