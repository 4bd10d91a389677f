//! Preloading into a program that brings its own glibc.
//!
//! The preload library needs libdl and libpthread. The loader does not search the program's
//! `DT_RUNPATH` for what another library needs, so it would take the system's, which fit no other libc.
//! It does search it for what `LD_PRELOAD` names. Only such programs get those names, since a preloaded
//! libpthread hides the wrappers of a sanitizer that the program links.

use core::{
    ffi::{CStr, c_int},
    mem,
};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::{
    script,
    sys::{self, Fd, syscall},
};

const SYSTEM_LOADER: &[u8] = if cfg!(target_arch = "aarch64") {
    b"/lib/ld-linux-aarch64.so.1\0"
} else {
    b"/lib64/ld-linux-x86-64.so.2\0"
};
const MACHINE: u16 = if cfg!(target_arch = "aarch64") { libc::EM_AARCH64 } else { libc::EM_X86_64 };
const PARTS: [&[u8]; 2] = [b"libdl.so.2\0", b"libpthread.so.0\0"];
/// The ends of `LD_PRELOAD`, by a bit for each part. The empty entry tells them from a user's own.
const ADDITIONS: [&str; 4] =
    ["", "::libdl.so.2", "::libpthread.so.0", "::libdl.so.2:libpthread.so.0"];
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_RUNPATH: u64 = 29;

/// A value of `LD_PRELOAD` without what was added for an earlier program.
pub fn without_addition(preload: &[u8]) -> &[u8] {
    ADDITIONS.iter().rev().find_map(|it| preload.strip_suffix(it.as_bytes())).unwrap_or(preload)
}

/// What to add to `LD_PRELOAD`, or `None` for a program that cannot load the library at all.
pub type Addition = Option<&'static str>;

/// For a program or a script. Safe after a `vfork`.
pub fn addition_for(path: &CStr) -> Addition {
    addition_at(libc::AT_FDCWD, path)
}

/// The same for a path relative to a descriptor, as in `execveat`.
pub fn addition_at(folder: c_int, path: &CStr) -> Addition {
    let mut file = match path.is_empty() {
        // The descriptor may not be open for reading.
        true => sys::descriptor_path(folder, &mut [0; _]).and_then(Fd::open_plain),
        false => Fd::open_plain_at(folder, path),
    };
    for _ in 0..script::MAX_SCRIPTS {
        let mut line = script::LINE;
        let Some(name) = file.as_ref().and_then(|it| script::interpreter(it, &mut line)) else {
            break;
        };
        file = Fd::open_plain(name);
    }
    let Some(Fd(program)) = &file else { return Some("") };
    // SAFETY: a file header is only integers.
    let header = unsafe { plain_at::<Elf64_Ehdr>(*program, 0) };
    let Some(header) = header.filter(|it| it.e_ident.starts_with(b"\x7fELF")) else {
        return Some("");
    };
    let is_native =
        header.e_ident[libc::EI_CLASS] == libc::ELFCLASS64 && header.e_machine == MACHINE;
    is_native.then(|| ADDITIONS[unlinked_parts(*program, &header).unwrap_or(0) % ADDITIONS.len()])
}

/// A bit for each part that the program does not link. `None` if its glibc is found without help.
fn unlinked_parts(file: c_int, header: &Elf64_Ehdr) -> Option<usize> {
    // SAFETY: a program header is only integers.
    let segments = || unsafe { table::<Elf64_Phdr>(file, header.e_phoff, header.e_phnum.into()) };
    let loader = segments().find(|it| it.p_type == libc::PT_INTERP)?;
    (!has_at(file, loader.p_offset, SYSTEM_LOADER)).then_some(())?;

    let dynamic = segments().find(|it| it.p_type == libc::PT_DYNAMIC)?;
    let tagged = |tag| {
        // SAFETY: an entry is a tag and a value.
        let entries = unsafe { table::<[u64; 2]>(file, dynamic.p_offset, dynamic.p_filesz / 16) };
        entries.take_while(|it| it[0] != 0).filter(move |it| it[0] == tag).map(|it| it[1])
    };
    tagged(DT_RUNPATH).next()?;
    let names = tagged(DT_STRTAB).next()?;
    let around = segments()
        .find(|it| it.p_type == libc::PT_LOAD && names.wrapping_sub(it.p_vaddr) < it.p_filesz)?;
    let names = around.p_offset.wrapping_add(names.wrapping_sub(around.p_vaddr));
    let [dl, pthread] =
        PARTS.map(|part| !tagged(DT_NEEDED).any(|at| has_at(file, names.wrapping_add(at), part)));
    Some(usize::from(dl) | usize::from(pthread) << 1)
}

/// Says whether all was read.
fn read_at(file: c_int, offset: u64, into: &mut [u8]) -> bool {
    // SAFETY: `into` is writable for its length.
    unsafe { syscall!(SYS_pread64, file, into.as_mut_ptr(), into.len(), offset) == Ok(into.len()) }
}

fn has_at(file: c_int, offset: u64, text: &[u8]) -> bool {
    [0; 32].get_mut(..text.len()).is_some_and(|found| read_at(file, offset, found) && found == text)
}

/// # Safety
///
/// Any bytes are a valid `T`, which has no padding.
unsafe fn plain_at<T>(file: c_int, offset: u64) -> Option<T> {
    // SAFETY: the caller's promise.
    unsafe {
        let mut value: T = mem::zeroed();
        let bytes = core::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>());
        read_at(file, offset, bytes).then_some(value)
    }
}

/// # Safety
///
/// As for [`plain_at`].
unsafe fn table<T>(file: c_int, offset: u64, len: u64) -> impl Iterator<Item = T> {
    let place = move |index: u64| offset.wrapping_add(index * size_of::<T>() as u64);
    // SAFETY: the caller's promise.
    (0..len).map_while(move |index| unsafe { plain_at(file, place(index)) })
}
