//! How one thread's clock gets past its signal mask, and which signal stack is its. Both are in one
//! word of thread-specific data.

use core::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use sigring_probe::signal::stacks::SignalStack;

use super::{SIGNAL, SPARE_SIGNAL, bit};

static KEY: AtomicU32 = AtomicU32::new(0);

// The word's low bits. The rest is the address of the stack's header.
const USES_SPARE: usize = 1;
const IS_MUTED: usize = 2;
const SIGNAL_OPEN: usize = 4;
const SPARE_OPEN: usize = 8;
/// Keeps the value from being null, so that the destructor runs.
const IS_SET: usize = 16;
const FLAGS: usize = align_of::<SignalStack>() - 1;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ThreadSignalState {
    pub uses_spare: bool,
    /// Those of our signals that the program left open when it last blocked the marker, as bits.
    pub left_open: u64,
    /// The program wants both of our signals for itself, so the clock is stopped.
    pub is_muted: bool,
}

fn load() -> usize {
    // SAFETY: `prepare` made the key. For one made so early, glibc only reads an array.
    unsafe { libc::pthread_getspecific(KEY.load(Relaxed)) }.addr()
}

fn store(value: usize) {
    // SAFETY: `prepare` made the key. For one made so early, glibc only writes an array.
    unsafe {
        libc::pthread_setspecific(KEY.load(Relaxed), ptr::without_provenance(value | IS_SET))
    };
}

/// The calling thread's, from its start until its destructors run.
#[inline]
pub fn own_stack() -> Option<&'static SignalStack> {
    // SAFETY: only `set_own_stack` writes these bits.
    unsafe { ptr::with_exposed_provenance::<SignalStack>(load() & !FLAGS).as_ref() }
}

pub fn set_own_stack(stack: &'static SignalStack) {
    store(load() & FLAGS | ptr::from_ref(stack).expose_provenance());
}

impl ThreadSignalState {
    /// `at_end` gets each thread's word as the thread ends, for [`Self::from_value`].
    pub fn prepare(at_end: unsafe extern "C" fn(*mut c_void)) -> bool {
        // SAFETY: the key is writable, and no other thread reads it before we are attached.
        unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(at_end)) == 0 }
    }

    pub fn get() -> Self {
        Self::from_value(load())
    }

    pub fn from_value(value: usize) -> Self {
        let has = |flag| value & flag != 0;
        let left_open = bit(SIGNAL) * u64::from(has(SIGNAL_OPEN))
            + bit(SPARE_SIGNAL) * u64::from(has(SPARE_OPEN));
        Self { uses_spare: has(USES_SPARE), is_muted: has(IS_MUTED), left_open }
    }

    pub fn set(self) {
        let flags = [
            (USES_SPARE, self.uses_spare),
            (IS_MUTED, self.is_muted),
            (SIGNAL_OPEN, self.left_open & bit(SIGNAL) != 0),
            (SPARE_OPEN, self.left_open & bit(SPARE_SIGNAL) != 0),
        ];
        store(flags.iter().fold(load() & !FLAGS, |all, (flag, on)| all + flag * usize::from(*on)));
    }

    /// The one that this thread's clock sends.
    pub fn signal(self) -> c_int {
        if self.uses_spare { SPARE_SIGNAL } else { SIGNAL }
    }

    /// `None` stops the clock. Our handler is then known to be there only for `SIGURG`.
    pub fn with_signal(self, signal: Option<c_int>) -> Self {
        Self { uses_spare: signal == Some(SPARE_SIGNAL), is_muted: signal.is_none(), ..self }
    }
}
