//! `mlockall`: our mappings neither count against the program's limit, nor get locked.

use core::{ffi::c_int, ops::Range, ptr::NonNull};

use sigring_probe::{
    maps,
    signal::stacks,
    sys::{self, Errno, syscall},
};

use crate::{
    errno, next,
    state::{self, Attachment},
};

#[unsafe(no_mangle)]
unsafe extern "C" fn mlockall(flags: c_int) -> c_int {
    let is_known = flags & !(libc::MCL_CURRENT | libc::MCL_FUTURE | libc::MCL_ONFAULT) == 0;
    let attachment = state::attachment().filter(|_| is_known && flags & libc::MCL_CURRENT != 0);
    match attachment.and_then(|attachment| lock_around_ours(attachment, flags)) {
        Some(Ok(())) => 0,
        Some(Err(cause)) => {
            errno::set(cause);
            -1
        }
        // SAFETY: the program's own argument.
        None => unsafe { next::mlockall(flags) },
    }
}

/// `None` if the mappings cannot be listed.
fn lock_around_ours(attachment: &Attachment, flags: c_int) -> Option<Result<(), Errno>> {
    let mut size = 0;
    visit_programs_memory(attachment, |range| size += range.end - range.start).ok()?;
    Some(may_lock(size).and_then(|()| {
        let on_fault = if flags & libc::MCL_ONFAULT != 0 { libc::MLOCK_ONFAULT } else { 0 };
        // SAFETY: locking changes no contents.
        unsafe {
            // Each call of `mlockall` replaces what an earlier one asked for the future.
            match flags & libc::MCL_FUTURE {
                0 => syscall!(SYS_munlockall),
                _ => syscall!(SYS_mlockall, flags & !libc::MCL_CURRENT),
            }?;
            // As in the kernel's own loop, a range that cannot be filled is no failure.
            visit_programs_memory(attachment, |range| {
                let _ = syscall!(SYS_mlock2, range.start, range.end - range.start, on_fault);
            })
        }
    }))
}

/// Has the kernel judge a lock of this size, by the limit and by the caller's privileges.
fn may_lock(size: u64) -> Result<(), Errno> {
    if size <= sys::limit(libc::RLIMIT_MEMLOCK)? {
        return Ok(());
    }
    let trial = sys::map(size as usize, libc::PROT_NONE, None)?.cast::<u8>().as_ptr();
    // SAFETY: the mapping is ours, and locking it on faults takes no memory.
    unsafe {
        let locked = syscall!(SYS_mlock2, trial, size, libc::MLOCK_ONFAULT);
        sys::unmap(trial, size as usize);
        locked.map(drop)
    }
}

fn visit_programs_memory(
    attachment: &Attachment,
    mut visit: impl FnMut(Range<u64>),
) -> Result<(), Errno> {
    let Attachment { probe, shared_memory, .. } = attachment;
    let page = sys::page_size() as u64;
    let pages = |memory: NonNull<[u8]>| {
        let start = memory.addr().get() as u64;
        start..(start + memory.len() as u64).next_multiple_of(page)
    };
    let tables = [*shared_memory, probe.threads.memory(), probe.code.memory()].map(pages);
    let mut all =
        tables.into_iter().chain(stacks::chunks().map(|it| it.start as u64..it.end as u64));
    let mut ours: [_; 3 + stacks::CHUNKS] = core::array::from_fn(|_| all.next().unwrap_or(0..0));
    ours.sort_unstable_by_key(|range| range.start);
    maps::visit_own(&mut [0; 512], |mapping| {
        if mapping.path == b"[vsyscall]" || mapping.path == b"anon_inode:[perf_event]" {
            return;
        }
        // The kernel merges our anonymous mappings with their neighbours.
        let Range { mut start, end } = mapping.addresses;
        for hole in ours.iter().chain([&(end..end)]) {
            if start < hole.start.min(end) {
                visit(start..hole.start.min(end));
            }
            start = start.max(hole.end);
        }
    })
}
