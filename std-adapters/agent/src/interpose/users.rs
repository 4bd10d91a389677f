//! `setuid`, its relatives, and changes of mounts: afterwards this library may be out of reach, and then
//! `environ` must stop naming it. So may `/proc`.

use core::ffi::{c_char, c_int, c_ulong, c_void};

use libc::uid_t;

use super::environment::Edit;
use crate::{
    next::{self, environ},
    state,
};

pub fn keep_environ_loadable() {
    // SAFETY: `environ` is an environment. The old array stays valid for any thread that is reading
    // it, and the new one is never freed.
    unsafe {
        if let Some(edited) =
            Edit::needed(environ, || Some("")).and_then(|edit| edit.in_a_mapping())
        {
            environ = edited;
        }
    }
}

macro_rules! then_check_environ {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // The call may hide `/proc`, where a library's first sample would have looked it up.
            state::enter().inspect(|it| it.0.probe.code.scan(&it.0.probe.channel, it.0));
            // SAFETY: the program's own arguments.
            let result = unsafe { next::$name($($argument),*) };
            if result == 0 && !state::has_detached() && state::is_own_process() {
                keep_environ_loadable();
            }
            result
        }
    )*};
}

then_check_environ! {
    fn setuid(user: uid_t);
    fn setreuid(real: uid_t, effective: uid_t);
    fn setresuid(real: uid_t, effective: uid_t, saved: uid_t);
    fn mount(source: *const c_char, target: *const c_char, kind: *const c_char, flags: c_ulong, data: *const c_void);
    fn umount2(target: *const c_char, flags: c_int);
    fn setns(fd: c_int, kind: c_int);
    fn chroot(path: *const c_char);
}
