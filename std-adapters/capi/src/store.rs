//! The counter store.

use std::{
    ffi::{c_char, c_void},
    path::Path,
    sync::Arc,
};

use sigring::store::{CounterId, Error, KernelId, Record, Store};

use crate::{
    argument::{self, NULL, array, input, list, optional, output},
    error::{Failure, Refusal, report, sigring_status, sigring_status::*},
    object::{Kind, Object, close, shared, vacant},
    record::{Visitor, pairs, sigring_dispatch, sigring_record_fn, sigring_value, values_of},
};

/// A crash-safe file of counter records, which `sigring counters` reads. Any number of threads append
/// to it and read it at once. A handler cannot: it pushes to a `sigring_drain`.
#[repr(C)]
pub struct sigring_store {
    opaque: [u64; 4],
}

impl Object for sigring_store {
    type State = Arc<Store>;
    const KIND: Kind = Kind::Store;
}

pub(crate) fn status_of(error: &Error) -> sigring_status {
    match error {
        Error::Locked => SIGRING_ERROR_BUSY,
        Error::NotAStore | Error::NewerVersion(_) | Error::Damaged { .. } => SIGRING_ERROR_BAD_FILE,
        Error::Forked => SIGRING_ERROR_CLOSED,
        Error::NotARecord(_) => SIGRING_ERROR_NOT_FOUND,
        Error::DiskFull(_) | Error::TooManyNames => SIGRING_ERROR_FULL,
        Error::ReadOnly | Error::UnknownId | Error::ForeignRecord => SIGRING_ERROR_INVALID,
        Error::TooManyValues | Error::NameTooLong => SIGRING_ERROR_TOO_LONG,
        _ => SIGRING_ERROR_SYSTEM,
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(status_of(&error), &error)
    }
}

/// The body of a function that opens a file.
///
/// # Safety
/// The pointers follow the header's rules.
unsafe fn open_file(
    store: *mut sigring_store,
    path: *const c_char,
    how: fn(&Path) -> Result<Store, Error>,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (open, path) = unsafe { (vacant(store)?, argument::path(path)?) };
        open(Arc::new(how(path).map_err(|error| Failure::from(error).in_file(path))?));
        Ok(())
    })
}

/// The body of a `_name` function.
///
/// # Safety
/// The pointers follow the header's rules.
unsafe fn give_name(
    store: *const sigring_store,
    (name, capacity, size): (*mut c_char, usize, *mut usize),
    find: impl FnOnce(&Store) -> Option<Arc<str>>,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (store, fill) = unsafe { (shared(store)?, list(name.cast::<u8>(), capacity, size)?) };
        let name = find(store)
            .ok_or(Refusal(SIGRING_ERROR_NOT_FOUND, "the store has no name with this id"))?;
        Ok(fill(&[name.as_bytes(), b"\0"].concat())?)
    })
}

/// Opens `store` as a new file with no name, which is gone once it is closed.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_temporary(store: *mut sigring_store) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let open = unsafe { vacant(store) }?;
        open(Arc::new(Store::temporary()?));
        Ok(())
    })
}

/// Opens `store` as a new file. It is an error if `path` exists.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_create(
    store: *mut sigring_store,
    path: *const c_char,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { open_file(store, path, |path| Store::create(path)) }
}

/// Opens `store` on a file, to append and to read. This verifies the whole file, and cuts off an
/// interrupted write. It is `BUSY` while another writer has the file.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_open(
    store: *mut sigring_store,
    path: *const c_char,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { open_file(store, path, |path| Store::open(path)) }
}

/// Opens `store` on what a file holds now, without changing or locking it, so a writer may be at work.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_open_read_only(
    store: *mut sigring_store,
    path: *const c_char,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { open_file(store, path, |path| Store::open_read_only(path)) }
}

/// The id of the counter called `name`. A new name is added to the store.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_counter(
    store: *mut sigring_store,
    name: *const c_char,
    id: *mut u32,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (store, name, id) = unsafe { (shared(store)?, argument::name(name)?, output(id)?) };
        id.write(store.counter(name)?.0);
        Ok(())
    })
}

/// Copies a counter's name. `size` gets its length with the final zero, also after `TOO_SMALL`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_counter_name(
    store: *const sigring_store,
    id: u32,
    name: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_name(store, (name, capacity, size), |store| store.counter_name(CounterId(id))) }
}

/// The id of the kernel called `name`. A new name is added to the store.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_kernel(
    store: *mut sigring_store,
    name: *const c_char,
    id: *mut u32,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (store, name, id) = unsafe { (shared(store)?, argument::name(name)?, output(id)?) };
        id.write(store.kernel(name)?.0);
        Ok(())
    })
}

/// Copies a kernel's name. `size` gets its length with the final zero, also after `TOO_SMALL`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_kernel_name(
    store: *const sigring_store,
    id: u32,
    name: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_name(store, (name, capacity, size), |store| store.kernel_name(KernelId(id))) }
}

/// Appends a record, which can be read at once at the optional `position`, and is in the file after the
/// next flush. Without values nothing is written. After an error the store is as it was.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_append(
    store: *mut sigring_store,
    dispatch: *const sigring_dispatch,
    values: *const sigring_value,
    len: usize,
    position: *mut u64,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (store, dispatch, values, set_position) =
            unsafe { (shared(store)?, input(dispatch)?, array(values, len)?, optional(position)?) };
        set_position(store.append(&dispatch.to_rust()?, pairs(values))?.into());
        Ok(())
    })
}

/// Reads the record at `position`. `len` gets its number of values, also after `TOO_SMALL`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_read(
    store: *const sigring_store,
    position: u64,
    dispatch: *mut sigring_dispatch,
    values: *mut sigring_value,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (store, dispatch, fill) =
            unsafe { (shared(store)?, output(dispatch)?, list(values, capacity, len)?) };
        let record = store.read(position.into())?;
        fill(values_of(&record))?;
        dispatch.write(sigring_dispatch::new(&record.dispatch));
        Ok(())
    })
}

/// Passes each record to `visit`, oldest first. It goes on past damage, and then gives `BAD_FILE`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_scan(
    store: *const sigring_store,
    visit: sigring_record_fn,
    context: *mut c_void,
) -> sigring_status {
    report(|| {
        visit.ok_or(NULL)?;
        // SAFETY: the header's rules.
        let (store, visitor) = unsafe { (shared(store)?, Visitor::new(visit, context)) };
        let (mut scan, mut record, mut outcome) = (store.scan(), Record::default(), Ok(()));
        while let Some(read) = scan.next_into(&mut record) {
            outcome = outcome.and(read.map(|position| visitor.visit(position, &record)));
        }
        outcome?;
        match &store.condition().missing {
            Some(_) => Err(Refusal(SIGRING_ERROR_BAD_FILE, "the file has lost its end").into()),
            None => Ok(()),
        }
    })
}

/// Hands every earlier append to the operating system, so that it outlives this process.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_flush(store: *mut sigring_store) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { shared(store) }?.flush()?))
}

/// Flushes, and waits until the disk has it all, so that it outlives a loss of power.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_sync(store: *mut sigring_store) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { shared(store) }?.sync()?))
}

/// Flushes and closes the store, which is closed even if the flush fails. A drain that still runs keeps
/// the file open until it finishes. In a forked child it is `CLOSED`, as an append, a flush and a sync
/// are, and leaves the file alone.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_store_close(store: *mut sigring_store) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { close(store) }?.flush()?))
}
