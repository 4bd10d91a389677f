//! `dlopen` and `dlclose`: the recorder gets a library's file before the program can delete it.

use core::{
    arch::naked_asm,
    ffi::{CStr, c_char, c_int, c_void},
};

use crate::{errno, next, state};

/// Returns libc's `dlopen`.
unsafe extern "C" fn before_dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    if let Some(state::Entered(attachment)) = &state::enter()
        && !path.is_null()
        && flags & libc::RTLD_NOLOAD == 0
        && !attachment.probe.channel.control.is_stopped()
    {
        // SAFETY: the program passes a string.
        let path = unsafe { CStr::from_ptr(path) };
        // A library that is found by its name alone is an installed one.
        if path.to_bytes().contains(&b'/') {
            attachment.socket.send_module(path);
        }
    }
    errno::keeping(next::dlopen_address)
}

/// It jumps on, and does not call: libc searches by the run path of the module that it returns to.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {before}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        before = sym before_dlopen,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32",
        ".cfi_offset x29, -32",
        ".cfi_offset x30, -24",
        "stp x0, x1, [sp, 16]",
        "bl {before}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldp x29, x30, [sp], 32",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        before = sym before_dlopen,
    );
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    // SAFETY: the program's own argument.
    let result = unsafe { next::dlclose(library) };
    // A module with a build id is checked in every sample, whoever unloads it. This is for the rest.
    if let Some(probe) = state::probe() {
        probe.code.expire();
    }
    #[cfg(feature = "causal")]
    crate::causal::openmp_runtime::forget_callers();
    result
}
