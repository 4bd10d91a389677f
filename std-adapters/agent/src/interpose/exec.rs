//! `exec` and `posix_spawn`: the next program gets an `LD_PRELOAD` that it can load. `system` and
//! `popen` start the system's shell with `environ`, which [`super::users`] keeps loadable.

use core::{
    arch::naked_asm,
    ffi::{CStr, c_char, c_int},
};

use libc::{pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};
use sigring_probe::{
    own_glibc::{self, Addition},
    sys,
};

use super::environment::{self, Edit};
use crate::next::{self, Strings, environ};

/// # Safety
///
/// `path` is null or a C string.
unsafe fn at_path(path: *const c_char) -> Addition {
    // SAFETY: the caller's promise.
    unsafe { in_folder(libc::AT_FDCWD, path) }
}

/// # Safety
///
/// As for [`at_path`].
pub unsafe fn in_folder(folder: c_int, path: *const c_char) -> Addition {
    // SAFETY: the caller's promise.
    let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
    own_glibc::addition_at(folder, path)
}

/// Searches as libc will. Apart, so that only these calls need its stack.
///
/// # Safety
///
/// `file` is a C string.
#[inline(never)]
unsafe fn on_search_path(file: *const c_char) -> Addition {
    // SAFETY: the caller's promise, and `environ` is an environment.
    let (file, search) = unsafe { (CStr::from_ptr(file), environment::value(environ, "PATH")) };
    if file.to_bytes().contains(&b'/') {
        return own_glibc::addition_for(file);
    }
    // A crash handler may call this on a small stack, so longer paths are passed over.
    let mut buffer = [0; 512];
    let mut folders = search.unwrap_or(b"/bin:/usr/bin").split(|byte| *byte == b':');
    let found = folders.find_map(|folder| {
        let folder = if folder.is_empty() { b"." } else { folder };
        let bytes = folder.iter().chain(b"/").chain(file.to_bytes_with_nul());
        let len = buffer.iter_mut().zip(bytes).map(|(to, from)| *to = *from).count();
        let path = CStr::from_bytes_with_nul(buffer.get(..len)?).ok()?;
        let mode = sys::status(path).ok()?.st_mode;
        (mode & libc::S_IFMT == libc::S_IFREG && mode & 0o111 != 0)
            .then(|| own_glibc::addition_for(path))
    });
    found.unwrap_or(Some(""))
}

/// Calls `exec` with an environment that the next program can start with.
///
/// # Safety
///
/// `environment` is null or an environment.
pub unsafe fn with_edited<T>(
    environment: Strings,
    addition: impl FnOnce() -> Addition,
    exec: impl FnOnce(Strings) -> T,
) -> T {
    // SAFETY: the caller's promise.
    match unsafe { Edit::needed(environment, addition) } {
        Some(edit) => edit.during(exec),
        None => exec(environment),
    }
}

macro_rules! with_loadable_environment {
    ($(fn $name:ident($($argument:ident: $type:ty),*) adds $addition:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type,)* environment: Strings) -> c_int {
            // SAFETY: the program's own arguments, but for an environment that outlives the call.
            unsafe { with_edited(environment, || $addition, |edited| next::$name($($argument,)* edited)) }
        }
    )*};
}

with_loadable_environment! {
    fn execve(path: *const c_char, arguments: Strings) adds at_path(path);
    fn execvpe(file: *const c_char, arguments: Strings) adds on_search_path(file);
    fn fexecve(fd: c_int, arguments: Strings) adds own_glibc::addition_at(fd, c"");
    fn posix_spawn(pid: *mut pid_t, path: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings) adds at_path(path);
    fn posix_spawnp(pid: *mut pid_t, file: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings) adds on_search_path(file);
    fn pidfd_spawn(fd: *mut c_int, path: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings) adds at_path(path);
    fn pidfd_spawnp(fd: *mut c_int, file: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings) adds on_search_path(file);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: Strings,
    environment: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: as above.
    unsafe {
        let exec = |edited| next::execveat(folder, path, arguments, edited, flags);
        with_edited(environment, || in_folder(folder, path), exec)
    }
}

macro_rules! with_loadable_environ {
    ($(fn $name:ident or $explicit:ident adds $addition:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(program: *const c_char, arguments: Strings) -> c_int {
            // SAFETY: as above.
            unsafe {
                match Edit::needed(environ, || $addition(program)) {
                    Some(edit) => edit.during(|edited| next::$explicit(program, arguments, edited)),
                    None => next::$name(program, arguments),
                }
            }
        }
    )*};
}

with_loadable_environ! {
    fn execv or execve adds at_path;
    fn execvp or execvpe adds on_search_path;
}

unsafe extern "C" fn with_environment_last(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: `execle`'s environment follows the null that ends its arguments.
    unsafe {
        let last = arguments.add(environment::entries(arguments).count() + 1);
        execve(path, arguments, last.read().cast())
    }
}

/// Rust cannot define a variadic function. These put the arguments that came in registers in front of
/// those on the stack, which makes an array of them.
macro_rules! with_listed_arguments {
    ($(fn $name:ident is $array_form:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() -> c_int {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "mov rax, [rsp]",
                "sub rsp, 40",
                ".cfi_adjust_cfa_offset 40",
                "mov [rsp], rax",
                ".cfi_offset rip, -48",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {array_form}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
                "ret",
                ".cfi_endproc",
                array_form = sym $array_form,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "str x1, [sp, 24]",
                "stp x2, x3, [sp, 32]",
                "stp x4, x5, [sp, 48]",
                "stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {array_form}",
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                array_form = sym $array_form,
            );
        }
    )*};
}

with_listed_arguments! {
    fn execl is execv;
    fn execlp is execvp;
    fn execle is with_environment_last;
}
