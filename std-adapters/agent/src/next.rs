//! The definitions that ours hide: libc's, or those of the next preloaded library.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use libc::{pid_t, sighandler_t, sigset_t, uid_t};

pub type Strings = *const *const c_char;
pub type Routine<T> = unsafe extern "C" fn(*mut c_void) -> T;
pub type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;
unsafe extern "C" {
    pub static mut environ: Strings;
}

/// Any pointer or integer argument that we only pass on.
pub type Word = usize;
type Hook = Option<unsafe extern "C" fn()>;
type Actions = *const libc::posix_spawn_file_actions_t;
type Attributes = *const libc::posix_spawnattr_t;

/// `name` ends in a zero byte.
#[inline]
pub fn resolve(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut function = cache.load(Relaxed);
    if let (true, Ok(name)) = (function.is_null(), CStr::from_bytes_with_nul(name.as_bytes())) {
        // SAFETY: the name ends in a zero byte.
        function = unsafe { look_up(libc::RTLD_NEXT, name) };
        cache.store(function, Relaxed);
    }
    function
}

/// The calls that changed on x86-64, by the starts of their names, and the versions that programs use.
const CHANGED: [(&[u8], &CStr); 3] = [
    (b"pthread_cond_", c"GLIBC_2.3.2"),
    (b"timer_create", c"GLIBC_2.3.3"),
    (b"posix_spawn", c"GLIBC_2.15"),
];

/// Before glibc 2.36, `dlsym` may give a symbol's oldest version.
unsafe fn look_up(library: *mut c_void, name: &CStr) -> *mut c_void {
    type Versioned = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    // SAFETY: the names end in a zero byte, and glibc defines `dlvsym` so.
    unsafe {
        let found = libc::dlsym(library, name.as_ptr());
        let changed = CHANGED.iter().find(|(start, _)| name.to_bytes().starts_with(start));
        let newer = changed.filter(|_| cfg!(target_arch = "x86_64")).and_then(|(_, version)| {
            let dlvsym = libc::dlsym(libc::RTLD_NEXT, c"dlvsym".as_ptr());
            let dlvsym = mem::transmute::<*mut c_void, Option<Versioned>>(dlvsym)?;
            // Another preloaded library's definition stays in the chain.
            let is_oldest = found == dlvsym(library, name.as_ptr(), c"GLIBC_2.2.5".as_ptr());
            is_oldest.then(|| dlvsym(library, name.as_ptr(), version.as_ptr()))
        });
        newer.filter(|it| !it.is_null()).unwrap_or(found)
    }
}

pub fn dlopen_address() -> *mut c_void {
    static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    resolve(&CACHE, "dlopen\0")
}

/// Before glibc 2.34 it is in librt, which few programs start with.
///
/// # Safety
///
/// That of libc's function.
pub unsafe fn timer_create(
    clock: libc::clockid_t,
    event: *mut libc::sigevent,
    timer: *mut libc::timer_t,
) -> c_int {
    type Call =
        unsafe extern "C" fn(libc::clockid_t, *mut libc::sigevent, *mut libc::timer_t) -> c_int;
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    let mut function = resolve(&CACHE, "timer_create\0");
    // SAFETY: libc defines both with these signatures, and the caller keeps the contract.
    unsafe {
        if function.is_null() {
            let open = mem::transmute::<*mut c_void, Open>(dlopen_address());
            function = look_up(open(c"librt.so.1".as_ptr(), libc::RTLD_NOW), c"timer_create");
            CACHE.store(function, Relaxed);
        }
        mem::transmute::<*mut c_void, Call>(function)(clock, event, timer)
    }
}

macro_rules! next {
    ($resolve_all:ident: $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(= $absent:expr)?;)*) => {
        /// Looks all of them up now, because `dlsym` is not safe in a handler or after a fork.
        /// Says whether all were found.
        pub fn $resolve_all() -> bool {
            $(!$name::address().is_null())&*
        }

        $(mod $name {
            use super::*;

            #[inline]
            pub fn address() -> *mut c_void {
                static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                resolve(&CACHE, concat!(stringify!($name), "\0"))
            }
        }

        #[allow(dead_code, reason = "some are for causal profiling alone")]
        pub unsafe fn $name($($argument: $type),*) -> $result {
            let function = $name::address();
            $(if function.is_null() {
                return $absent;
            })?
            // SAFETY: libc defines the function with this signature, and the caller keeps its contract.
            unsafe {
                mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(function)($($argument),*)
            }
        })*
    };
}

fn not_implemented() -> c_int {
    crate::errno::set(libc::ENOSYS);
    -1
}

// Newer than glibc 2.28. Only a program that finds them in its libc calls ours.
next! {
    resolve_newer:
    fn execveat(folder: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int = not_implemented();
    fn pidfd_spawn(fd: *mut c_int, path: *const c_char, actions: Actions, attributes: Attributes, arguments: Strings, environment: Strings) -> c_int = libc::ENOSYS;
    fn pidfd_spawnp(fd: *mut c_int, file: *const c_char, actions: Actions, attributes: Attributes, arguments: Strings, environment: Strings) -> c_int = libc::ENOSYS;
    fn epoll_pwait2(poller: c_int, events: Word, count: c_int, timeout: Word, mask: *const sigset_t) -> c_int = not_implemented();
}

next! {
    resolve_all:
    fn pthread_create(thread: *mut libc::pthread_t, attributes: *const libc::pthread_attr_t, routine: Routine<*mut c_void>, argument: *mut c_void) -> c_int;
    fn thrd_create(thread: *mut libc::pthread_t, routine: Routine<c_int>, argument: *mut c_void) -> c_int;
    fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int;
    fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigaction(signal: c_int, action: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn __sigaction(signal: c_int, action: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    fn sigaltstack(new: Word, old: Word) -> c_int;
    fn sigsuspend(mask: *const sigset_t) -> c_int;
    fn ppoll(descriptors: Word, count: Word, timeout: Word, mask: *const sigset_t) -> c_int;
    fn pselect(count: c_int, read: Word, write: Word, except: Word, timeout: Word, mask: *const sigset_t) -> c_int;
    fn epoll_pwait(poller: c_int, events: Word, count: c_int, timeout: c_int, mask: *const sigset_t) -> c_int;
    fn prctl(option: c_int, a: Word, b: Word, c: Word, d: Word) -> c_int;
    fn siglongjmp(target: Word, value: c_int) -> !;
    fn __longjmp_chk(target: Word, value: c_int) -> !;
    fn setsid() -> pid_t;
    fn __ppoll_chk(descriptors: Word, count: Word, timeout: Word, mask: *const sigset_t, bytes: Word) -> c_int;
    fn dlclose(library: *mut c_void) -> c_int;
    fn sigset(signal: c_int, disposition: sighandler_t) -> sighandler_t;
    fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int;
    fn _exit(status: c_int) -> !;
    fn mlockall(flags: c_int) -> c_int;
    fn execv(path: *const c_char, arguments: Strings) -> c_int;
    fn execvp(file: *const c_char, arguments: Strings) -> c_int;
    fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn execvpe(file: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn fexecve(fd: c_int, arguments: Strings, environment: Strings) -> c_int;
    fn posix_spawn(pid: *mut pid_t, path: *const c_char, actions: Actions, attributes: Attributes, arguments: Strings, environment: Strings) -> c_int;
    fn posix_spawnp(pid: *mut pid_t, file: *const c_char, actions: Actions, attributes: Attributes, arguments: Strings, environment: Strings) -> c_int;
    fn setuid(user: uid_t) -> c_int;
    fn setreuid(real: uid_t, effective: uid_t) -> c_int;
    fn setresuid(real: uid_t, effective: uid_t, saved: uid_t) -> c_int;
    fn mount(source: *const c_char, target: *const c_char, kind: *const c_char, flags: libc::c_ulong, data: *const c_void) -> c_int;
    fn umount2(target: *const c_char, flags: c_int) -> c_int;
    fn setns(fd: c_int, kind: c_int) -> c_int;
    fn chroot(path: *const c_char) -> c_int;
    fn __register_atfork(before: Hook, in_parent: Hook, in_child: Hook, library: *mut c_void) -> c_int;
}
