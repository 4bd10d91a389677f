//! Finding the copy of GNU's OpenMP runtime that a caller of our wrappers was linked with.
//!
//! A program that starts with the runtime has it next in the search order. A plug-in, such as a Python
//! module, may bring a copy of its own that only it can see.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    mem,
    ops::ControlFlow,
    ptr,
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
/// An address in a caller, or a module's first address, above a byte with its place in [`RUNTIMES`].
static CALLERS: [AtomicU64; CACHED_CALLERS] = [const { AtomicU64::new(0) }; CACHED_CALLERS];
/// The key of the runtime whose parallel region a thread is in, plus one.
static REGION_KEY: AtomicU32 = AtomicU32::new(0);
/// The same for the runtime of its last call.
static LAST_KEY: AtomicU32 = AtomicU32::new(0);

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
        for place in [&REGION_KEY, &LAST_KEY] {
            let mut key = 0;
            if libc::pthread_key_create(&raw mut key, None) == 0 {
                place.store(key + 1, Ordering::Relaxed);
            }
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
    let before = get(&REGION_KEY);
    set(&REGION_KEY, runtime);
    before
}

fn set(key: &AtomicU32, runtime: Option<&'static Runtime>) {
    let Some(key) = key.load(Ordering::Relaxed).checked_sub(1) else { return };
    // SAFETY: `prepare` made the key.
    unsafe { libc::pthread_setspecific(key, runtime.map_or(ptr::null(), ptr::from_ref).cast()) };
}

fn get(key: &AtomicU32) -> Option<&'static Runtime> {
    let key = key.load(Ordering::Relaxed).checked_sub(1)?;
    // SAFETY: only `set` sets the value.
    unsafe { libc::pthread_getspecific(key).cast::<Runtime>().as_ref() }
}

/// For a call that passes a function at `address`, or that returns there. After a tail call, that is not
/// in the caller.
#[inline]
pub fn of_caller(address: usize, names: &[&CStr]) -> &'static Runtime {
    let runtime = known(address).unwrap_or_else(|| errno::keeping(|| find(address, names)));
    set(&LAST_KEY, Some(runtime));
    runtime
}

fn entry(address: usize) -> &'static AtomicU64 {
    &CALLERS[(mix(0, address as u64) >> 32) as usize % CACHED_CALLERS]
}

#[inline]
fn known(address: usize) -> Option<&'static Runtime> {
    if !GLOBAL.function(0).is_null() {
        return Some(&GLOBAL);
    }
    // Acquire: pairs with the Release in `remember`.
    let word = entry(address).load(Ordering::Acquire);
    RUNTIMES.get(usize::from(word as u8)).filter(|_| word >> 8 == address as u64)
}

fn remember(address: usize, runtime: &'static Runtime) -> &'static Runtime {
    let index = RUNTIMES.iter().position(|it| ptr::eq(it, runtime)).unwrap_or(0);
    // Release: pairs with the Acquire in `known`.
    entry(address).store((address as u64) << 8 | index as u64, Ordering::Release);
    runtime
}

/// The threads of a region keep out of the loader where they can, since the first may hold its lock.
#[cold]
fn find(address: usize, names: &[&CStr]) -> &'static Runtime {
    let (module, copies) = survey(address);
    if let Some(runtime) = module.and_then(|it| known(it.start)) {
        return remember(address, runtime);
    }
    let is_after_tail_call = module.is_none_or(|it| it.is_runtime || it.is_ours);
    match get(&REGION_KEY) {
        Some(region) if is_after_tail_call => return region,
        Some(region) if copies <= 1 => return remember(address, region),
        _ => {}
    }
    // SAFETY: the names end in a zero byte, and the paths are the loader's.
    unsafe {
        // As the loader does, it tries the global scope as that was when the module came, and then the
        // module's dependencies.
        let global = adopt(libc::RTLD_NEXT, names).map(|index| &RUNTIMES[index]);
        let position = |it: Option<Module>| it.map(|it| it.position);
        let is_older = |it: &&Runtime| position(survey(it.function(0).addr()).0) < position(module);
        let own = || adopt_from(module?.path, names).map(|index| &RUNTIMES[index]);
        if let Some(runtime) = global.filter(is_older).or_else(own).or(global) {
            module.map(|it| remember(it.start, runtime));
            return remember(address, runtime);
        }
        // The module has none. It relies on that of its loader, or a function that it called has ended in
        // a jump, such as to the end of a critical section.
        let any = || (0..).map_while(path_of_module).find_map(|path| adopt_from(path, names));
        let runtime = get(&LAST_KEY).or_else(|| Some(&RUNTIMES[any()?]));
        // With no runtime at all, the loader would have ended the program too.
        let runtime = runtime.unwrap_or_else(|| libc::abort());
        if copies <= 1 { remember(address, runtime) } else { runtime }
    }
}

#[derive(Clone, Copy)]
struct Module {
    /// In the order of loading.
    position: usize,
    /// The address of its program headers, where no call is.
    start: usize,
    path: *const c_char,
    is_runtime: bool,
    is_ours: bool,
}

/// The module around `address`, and how many OpenMP runtimes are loaded, going by their names. Unlike
/// `dladdr`, this does not wait for a `dlopen` that is running constructors.
fn survey(address: usize) -> (Option<Module>, usize) {
    let (mut found, mut copies) = (None, 0);
    for_each_module(&mut |position, module| {
        // SAFETY: the loader passes a string, and that many headers.
        let (name, headers) = unsafe {
            let headers = core::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into());
            (CStr::from_ptr(module.dlpi_name).to_bytes(), headers)
        };
        let has = |address: usize| {
            let own = (address as u64).wrapping_sub(module.dlpi_addr);
            let is_around = |it: &libc::Elf64_Phdr| own.wrapping_sub(it.p_vaddr) < it.p_memsz;
            headers.iter().any(|it| it.p_type == libc::PT_LOAD && is_around(it))
        };
        let name = name.rsplit(|byte| *byte == b'/').next().unwrap_or(name);
        let is_runtime =
            name.windows(4).take(8).any(|it| matches!(it, [b'o', b'm', b'p', b'.' | b'-' | b'5']));
        if has(address) {
            let (start, path) = (module.dlpi_phdr.addr(), module.dlpi_name);
            let is_ours = has((survey as *const ()).addr());
            found = Some(Module { position, start, path, is_runtime, is_ours });
        }
        copies += usize::from(is_runtime);
        ControlFlow::Continue(())
    });
    (found, copies)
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
    survey(function.addr()).0.is_some_and(|it| it.is_ours)
}

/// One at a time, since `dlopen` must not be called under the lock of the list.
fn path_of_module(index: usize) -> Option<*const c_char> {
    let mut path = None;
    for_each_module(&mut |position, module| {
        if position < index {
            return ControlFlow::Continue(());
        }
        path = Some(module.dlpi_name);
        ControlFlow::Break(())
    });
    path
}

/// Gets a module's position in the order of loading, and what the loader says of it.
type Visit<'a> = &'a mut dyn FnMut(usize, &libc::dl_phdr_info) -> ControlFlow<()>;

/// `visit` runs under the lock of the loader's list.
fn for_each_module(visit: Visit<'_>) {
    unsafe extern "C" fn call(
        module: *mut libc::dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes `module`, and `state` is the one below.
        let (module, (visited, visit)) =
            unsafe { (&*module, &mut *state.cast::<(usize, Visit<'_>)>()) };
        *visited += 1;
        visit(*visited - 1, module).is_break().into()
    }
    let mut state: (usize, Visit<'_>) = (0, visit);
    // SAFETY: `call` takes such a state, which outlives the call.
    unsafe { next::dl_iterate_phdr(call, (&raw mut state).cast()) };
}
