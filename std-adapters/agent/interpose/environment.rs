//! Fitting `LD_PRELOAD` to the next program. One that could not read this library goes without it, or
//! the loader would complain on its standard error. One with its own glibc gets [`own_glibc`]'s addition.

use core::{
    ffi::{CStr, c_char},
    mem,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use crate::{
    errno,
    next::Strings,
    probe::{own_glibc, sys},
};

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// Set once, by the constructor.
static OWN_PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

pub fn remember_own_path() {
    // SAFETY: `Dl_info` is plain data, and the address is in this library.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr((&raw const OWN_PATH).cast(), &raw mut info);
        OWN_PATH.store(info.dli_fname.cast_mut(), Relaxed);
    }
}

/// # Safety
///
/// `strings` is null, or a null-terminated array of C strings that lives for `'a`.
pub unsafe fn entries<'a>(strings: Strings) -> impl Iterator<Item = &'a CStr> {
    (0..).map_while(move |index| {
        // SAFETY: the caller's promise. The iterator stops at the terminator.
        unsafe {
            let entry =
                NonNull::new(NonNull::new(strings.cast_mut())?.add(index).read().cast_mut())?;
            Some(CStr::from_ptr(entry.as_ptr()))
        }
    })
}

/// # Safety
///
/// As for [`entries`].
pub unsafe fn value<'a>(environment: Strings, name: &str) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { entries(environment) }
        .find_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// An environment in a mapping of its own, because `malloc` is not safe after a fork.
pub struct Edited(NonNull<[u8]>);

impl Edited {
    pub fn strings(&self) -> Strings {
        self.0.as_ptr().cast()
    }
}

impl Drop for Edited {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { sys::unmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

/// `None` if `environment` can stay as it is.
///
/// # Safety
///
/// As for [`entries`].
pub unsafe fn made_loadable(
    environment: Strings,
    addition: impl FnOnce() -> &'static str,
) -> Option<Edited> {
    let own_path = NonNull::new(OWN_PATH.load(Relaxed))?;
    // SAFETY: the loader keeps the path, and the caller vouches for the environment.
    let (own_path, entries) =
        unsafe { (CStr::from_ptr(own_path.as_ptr()), || entries(environment)) };
    let preload = entries().find(|entry| entry.to_bytes().starts_with(PRELOAD))?;
    let old = &preload.to_bytes()[PRELOAD.len()..];
    let listed = own_glibc::without_addition(old);
    let libraries = || listed.split(|byte| b": ".contains(byte)).filter(|it| !it.is_empty());
    libraries().find(|library| *library == own_path.to_bytes())?;
    // SAFETY: the path ends in a zero byte. The check uses the real user, as after an exec.
    let is_readable =
        errno::keeping(|| unsafe { libc::access(own_path.as_ptr(), libc::R_OK) }) == 0;
    let addition = if is_readable { addition().as_bytes() } else { &[] };
    if is_readable && old[listed.len()..] == *addition {
        return None;
    }

    // The mapping starts as zeros, which end both the array and the one new string.
    let array_bytes = (entries().count() + 1) * size_of::<*const c_char>();
    let size = array_bytes + preload.count_bytes() + addition.len() + 1;
    let edited = Edited(sys::map(size, libc::PROT_READ | libc::PROT_WRITE, None).ok()?);
    // SAFETY: the mapping is new, and the text lies after the array.
    let text = unsafe { &mut (&mut *edited.0.as_ptr())[array_bytes..] };
    let staying = libraries().filter(|library| is_readable || *library != own_path.to_bytes());
    let new = staying.flat_map(|library| b":".iter().chain(library)).skip(1).chain(addition);
    let len = text.iter_mut().zip(PRELOAD.iter().chain(new)).map(|(to, from)| *to = *from).count();

    let replacement = (len > PRELOAD.len()).then_some(text.as_ptr().cast());
    let kept = entries().filter_map(|entry| {
        if ptr::eq(entry, preload) { replacement } else { Some(entry.as_ptr()) }
    });
    for (index, entry) in kept.enumerate() {
        // SAFETY: the array has room for every entry and a terminator.
        unsafe { edited.strings().cast_mut().add(index).write(entry) };
    }
    Some(edited)
}
