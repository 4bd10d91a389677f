//! Stopping the program's clocks when the recorder dies, even by `SIGKILL`.

use std::{ptr, sync::atomic::Ordering::Relaxed};

use sigring_probe::{shm::Control, sys};

/// The kernel's `robust_list_head`.
#[repr(C)]
struct RobustList {
    first: *const RobustList,
    futex_offset: isize,
    pending: *const u32,
}

/// Runs `work`. Should the calling thread die meanwhile, the kernel marks `control` as stopped, as it
/// does a robust futex. The thread must hold no robust mutex.
pub fn hold(control: &Control, work: impl FnOnce()) {
    let _ = control.collector.compare_exchange(0, sys::thread_id(), Relaxed, Relaxed);
    // The list is empty and private, so the program cannot lead the kernel anywhere else.
    let mut list =
        RobustList { first: ptr::null(), futex_offset: 0, pending: control.collector.as_ptr() };
    list.first = &raw const list;
    let (mut libcs, mut len) = (0usize, size_of::<RobustList>());
    // SAFETY: the kernel only reads the list, and libc's own is back before ours goes.
    unsafe {
        if libc::syscall(libc::SYS_get_robust_list, 0, &raw mut libcs, &raw mut len) != 0 {
            return work();
        }
        libc::syscall(libc::SYS_set_robust_list, &raw const list, len);
        work();
        libc::syscall(libc::SYS_set_robust_list, libcs, len);
    }
}
