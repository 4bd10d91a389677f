//! The calling thread's claim on a stack of labels, from its first scope to its end.

use std::{
    cell::Cell,
    ffi::c_void,
    mem,
    sync::atomic::{AtomicBool, Ordering},
};

use sigring_probe::labels::{LabelStack, LabelTable};

thread_local! {
    static STACK: Cell<Option<&'static LabelStack>> = const { Cell::new(None) };
    static CLAIM: Claim = const { Claim };
}

struct Claim;

impl Drop for Claim {
    fn drop(&mut self) {
        STACK.take().inspect(|stack| stack.release());
    }
}

/// The thread's stack, if it has claimed one.
#[inline]
pub fn claimed() -> Option<&'static LabelStack> {
    STACK.get()
}

/// `None` without memory, or late among the thread's destructors.
#[inline]
pub fn stack() -> Option<&'static LabelStack> {
    claimed().or_else(claim)
}

#[cold]
fn claim() -> Option<&'static LabelStack> {
    prepare_process();
    CLAIM.try_with(|_| STACK.set(LabelTable::current().claim())).ok()?;
    claimed()
}

/// Threads may race here. A lock could be inherited, held, by a forked child.
fn prepare_process() {
    type GetTable = extern "C" fn() -> &'static LabelTable;
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    // Acquire: pairs with the swap below.
    if IS_PREPARED.load(Ordering::Acquire) {
        return;
    }
    // SAFETY: only the preload library defines the function, with this signature, and it is never unloaded.
    let recorders = unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"sigring_label_table_v1".as_ptr());
        // The program's next `dlerror` must not report our failure.
        libc::dlerror();
        mem::transmute::<*mut c_void, Option<GetTable>>(function)
    };
    recorders.inspect(|table| table().make_current());
    // Release: pairs with the load above, publishing the choice of table.
    if !IS_PREPARED.swap(true, Ordering::Release) {
        // SAFETY: libc forgets the handler if the library that has it is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    }
}

extern "C" fn after_fork() {
    STACK.set(LabelTable::current().after_fork(claimed()));
}
