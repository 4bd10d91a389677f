//! Finding the copy of GNU's OpenMP runtime that a caller of our wrappers was linked with.
//!
//! A program that starts with the runtime has it next in the search order. A plug-in, such as a Python
//! module, may bring a copy of its own that only it can see.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering},
};

use sigring_probe::causal::mix;

use crate::{errno, next};

pub const MAX_FUNCTIONS: usize = 48;
const MAX_RUNTIMES: usize = 64;
const CACHED_CALLERS: usize = 1024;

/// The functions of one copy, in the order of their names. The first tells the copies apart.
pub struct Runtime([AtomicPtr<c_void>; MAX_FUNCTIONS]);

static RUNTIMES: [Runtime; MAX_RUNTIMES] = [const { Runtime::new() }; MAX_RUNTIMES];
static GLOBAL: Runtime = Runtime::new();
/// An address in a caller, above a byte with its place in [`RUNTIMES`].
static CALLERS: [AtomicU64; CACHED_CALLERS] = [const { AtomicU64::new(0) }; CACHED_CALLERS];
/// The key of the runtime whose parallel region a thread is in, plus one.
static REGION_KEY: AtomicU32 = AtomicU32::new(0);

impl Runtime {
    const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; MAX_FUNCTIONS])
    }

    /// Null if this copy is too old to have it.
    #[inline]
    pub fn function(&self, index: usize) -> *mut c_void {
        self.0[index].load(Ordering::Relaxed)
    }

    /// # Safety
    ///
    /// `library` is a handle for `dlsym`.
    unsafe fn fill(&self, library: *mut c_void, names: &[&CStr]) {
        for (function, name) in self.0.iter().zip(names) {
            // SAFETY: the caller's promise.
            function.store(unsafe { libc::dlsym(library, name.as_ptr()) }, Ordering::Relaxed);
        }
    }
}

/// At the program's start.
pub fn prepare(names: &[&CStr]) {
    // SAFETY: the names end in a zero byte, and the key is writable.
    unsafe {
        if !libc::dlsym(libc::RTLD_NEXT, names[0].as_ptr()).is_null() {
            return GLOBAL.fill(libc::RTLD_NEXT, names);
        }
        let mut key = 0;
        if libc::pthread_key_create(&raw mut key, None) == 0 {
            REGION_KEY.store(key + 1, Ordering::Relaxed);
        }
    }
}

/// After `dlclose`, other code may come to the same addresses.
pub fn forget_callers() {
    let used = CALLERS.iter().filter(|it| it.load(Ordering::Relaxed) != 0);
    used.for_each(|it| it.store(0, Ordering::Relaxed));
}

/// Notes whose region the thread is in, and returns what was noted before.
pub fn set_region(runtime: Option<&'static Runtime>) -> Option<&'static Runtime> {
    let (key, before) = (REGION_KEY.load(Ordering::Relaxed).checked_sub(1)?, region());
    // SAFETY: `prepare` made the key.
    unsafe { libc::pthread_setspecific(key, runtime.map_or(ptr::null(), ptr::from_ref).cast()) };
    before
}

fn region() -> Option<&'static Runtime> {
    let key = REGION_KEY.load(Ordering::Relaxed).checked_sub(1)?;
    // SAFETY: only `set_region` sets the value.
    unsafe { libc::pthread_getspecific(key).cast::<Runtime>().as_ref() }
}

/// For a call that passes a function of the caller's, at `address`.
#[inline]
pub fn of_module(address: usize, names: &[&CStr]) -> &'static Runtime {
    known(address).unwrap_or_else(|| find(address, names))
}

/// For a call that returns to `address`, which after a tail call is not in the caller. The threads of a
/// region keep out of the loader, whose lock the first may hold.
#[inline]
pub fn of_caller(address: usize, names: &[&CStr]) -> &'static Runtime {
    known(address).or_else(region).unwrap_or_else(|| find(address, names))
}

fn entry(address: usize) -> &'static AtomicU64 {
    &CALLERS[(mix(0, address as u64) >> 32) as usize % CACHED_CALLERS]
}

#[inline]
fn known(address: usize) -> Option<&'static Runtime> {
    if !GLOBAL.function(0).is_null() {
        return Some(&GLOBAL);
    }
    // Acquire: pairs with the Release in `find`.
    let word = entry(address).load(Ordering::Acquire);
    RUNTIMES.get(usize::from(word as u8)).filter(|_| word >> 8 == address as u64)
}

/// Searches as the loader does: the global scope, and then the module's dependencies. A module may also
/// rely on a dependency of the one that loaded it, so all the others are tried last.
#[cold]
fn find(address: usize, names: &[&CStr]) -> &'static Runtime {
    // SAFETY: `Dl_info` is plain data, and the paths are the loader's.
    let index = errno::keeping(|| unsafe {
        let mut module: libc::Dl_info = mem::zeroed();
        libc::dladdr(ptr::without_provenance(address), &raw mut module);
        adopt(libc::RTLD_NEXT, names)
            .or_else(|| adopt_from(module.dli_fname, names))
            .or_else(|| (0..).map_while(path_of_module).find_map(|path| adopt_from(path, names)))
    });
    // SAFETY: with no runtime at all, the loader would have ended the program too.
    let index = index.unwrap_or_else(|| unsafe { libc::abort() });
    // Release: pairs with the Acquire in `known`.
    entry(address).store((address as u64) << 8 | index as u64, Ordering::Release);
    &RUNTIMES[index]
}

unsafe fn adopt_from(path: *const c_char, names: &[&CStr]) -> Option<usize> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: libc defines `dlopen` so, and the caller passes a string or null.
    unsafe {
        // The program itself has no path, and its scope has our wrappers.
        path.as_ref().filter(|first| **first != 0)?;
        let open = mem::transmute::<*mut c_void, Open>(next::dlopen_address());
        let library = ptr::NonNull::new(open(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
        let index = adopt(library, names);
        next::dlclose(library);
        index
    }
}

/// The place in [`RUNTIMES`] of the copy that `library` sees, if it sees one.
unsafe fn adopt(library: *mut c_void, names: &[&CStr]) -> Option<usize> {
    // SAFETY: the caller passes a handle.
    let first = unsafe { libc::dlsym(library, names[0].as_ptr()) };
    if first.is_null() || is_ours(first) {
        return None;
    }
    let index = RUNTIMES.iter().position(|runtime| {
        let claimed = runtime.0[0].compare_exchange(
            ptr::null_mut(),
            first,
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
        claimed.err().is_none_or(|held| held == first)
    })?;
    // SAFETY: as above. Threads that race here store the same values.
    unsafe { RUNTIMES[index].fill(library, names) };
    Some(index)
}

fn is_ours(function: *mut c_void) -> bool {
    // SAFETY: `Dl_info` is plain data, and the call only fills it.
    let base = |address: *const c_void| unsafe {
        let mut module: libc::Dl_info = mem::zeroed();
        libc::dladdr(address, &raw mut module);
        module.dli_fbase
    };
    base(function) == base(is_ours as *const c_void)
}

/// One at a time, since `dlopen` must not be called under the lock of the list.
fn path_of_module(index: usize) -> Option<*const c_char> {
    type Search = (usize, Option<*const c_char>);
    unsafe extern "C" fn visit(
        module: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes `module`, and `search` is the one below.
        let (path, (left, found)) = unsafe { ((*module).dlpi_name, &mut *search.cast::<Search>()) };
        *found = (*left == 0).then_some(path);
        *left = left.saturating_sub(1);
        found.is_some().into()
    }
    let mut search: Search = (index, None);
    // SAFETY: `visit` takes a `Search`, which outlives the call.
    unsafe { next::dl_iterate_phdr(visit, (&raw mut search).cast()) };
    search.1
}
