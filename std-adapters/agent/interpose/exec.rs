//! The `exec` and `posix_spawn` calls that take an environment. The others use `environ`, which
//! [`super::users`] keeps loadable.

use core::ffi::{c_char, c_int};

use libc::{pid_t, posix_spawn_file_actions_t, posix_spawnattr_t};

use super::environment::{Edited, without_unreadable_preload};
use crate::next::{self, Strings};

macro_rules! with_loadable_environment {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type,)* environment: Strings) -> c_int {
            // SAFETY: the program's own arguments, but for an environment that outlives the call.
            unsafe {
                let edited = without_unreadable_preload(environment);
                next::$name($($argument,)* edited.as_ref().map_or(environment, Edited::strings))
            }
        }
    )*};
}

with_loadable_environment! {
    fn execve(path: *const c_char, arguments: Strings);
    fn execvpe(file: *const c_char, arguments: Strings);
    fn fexecve(fd: c_int, arguments: Strings);
    fn posix_spawn(pid: *mut pid_t, path: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings);
    fn posix_spawnp(pid: *mut pid_t, file: *const c_char, actions: *const posix_spawn_file_actions_t, attributes: *const posix_spawnattr_t, arguments: Strings);
}
