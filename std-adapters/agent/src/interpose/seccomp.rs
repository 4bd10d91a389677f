//! A program that sandboxes itself. Each filter is read before the kernel gets it. If it could kill the
//! program for a call of ours, the sampler leaves the process first, and that is reported.

use core::{slice, sync::atomic::Ordering::Relaxed};

use sigring_probe::{
    memory::{PAGE, is_readable},
    seccomp,
};

use super::users::keep_environ_loadable;
use crate::{
    errno, lifecycle,
    next::Word,
    state::{self, HARMLESS_FILTERS, HAS_ADDED_FILTER},
};

/// Makes a call that installs `program`, or strict mode if that is `None`.
///
/// # Safety
///
/// The filter stays as it is until this returns.
pub unsafe fn installing<T>(program: Option<Word>, call: impl FnOnce() -> T) -> T {
    // libseccomp passes null, to learn what the kernel has.
    if program == Some(0) || state::has_detached() || !state::is_own_process() {
        return call();
    }
    // SAFETY: the program passes a filter.
    let is_harmless = match program.map(|program| unsafe { filter_at(program) }) {
        Some(None) => return call(),
        filter => filter.flatten().is_some_and(seccomp::lets_sampler_work),
    };
    if !is_harmless {
        errno::keeping(lifecycle::leave_process);
        keep_environ_loadable();
        return call();
    }
    let are_all_known = seccomp::filter_count() <= HARMLESS_FILTERS.load(Relaxed);
    let result = call();
    if are_all_known {
        HARMLESS_FILTERS.fetch_max(seccomp::filter_count(), Relaxed);
        HAS_ADDED_FILTER.store(true, Relaxed);
        keep_environ_loadable();
    }
    result
}

/// `None` for one that the kernel will fail to read.
unsafe fn filter_at<'a>(program: Word) -> Option<&'a [libc::sock_filter]> {
    let can_read = |start: usize, len: usize| {
        let (start, end) = (start as u64, start.saturating_add(len) as u64);
        (start / PAGE..end.div_ceil(PAGE)).all(|page| is_readable(page * PAGE))
    };
    can_read(program, size_of::<libc::sock_fprog>()).then_some(())?;
    // SAFETY: both are readable, and only integers and a pointer.
    unsafe {
        let libc::sock_fprog { len, filter } =
            (program as *const libc::sock_fprog).read_unaligned();
        (len != 0 && filter.is_aligned() && can_read(filter.addr(), 8 * usize::from(len)))
            .then(|| slice::from_raw_parts(filter, len.into()))
    }
}

/// # Safety
///
/// As for [`installing`].
pub unsafe fn in_seccomp<T>(
    operation: u32,
    flags: u32,
    program: Word,
    call: impl FnOnce() -> T,
) -> T {
    // SAFETY: the program's own arguments.
    unsafe {
        match (operation, flags) {
            (libc::SECCOMP_SET_MODE_STRICT, 0) => installing(None, call),
            (libc::SECCOMP_SET_MODE_FILTER, _) => installing(Some(program), call),
            _ => call(),
        }
    }
}
