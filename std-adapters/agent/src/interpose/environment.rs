//! Fitting `LD_PRELOAD` to the next program. One that could not load this library goes without it, or
//! the loader would complain on its standard error, and so does one under a seccomp filter that forbids
//! sampling. One with its own glibc gets [`own_glibc`]'s addition. The next program is also told of the
//! harmless filters that this one has installed, since it cannot read them.

use core::{
    ffi::{CStr, c_char},
    mem,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use sigring_probe::{
    config::{AgentConfig, VARIABLE},
    own_glibc, seccomp,
    sys::{self, syscall},
};

use crate::{
    next::Strings,
    state::{self, HARMLESS_FILTERS, HAS_ADDED_FILTER},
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
    unsafe { entries(environment) }.find_map(|entry| value_in(entry, name))
}

fn value_in<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// The recorder's variable, with a new count of harmless filters.
#[derive(Clone, Copy)]
struct NewConfig<'a> {
    entry: &'a CStr,
    around: (&'a [u8], &'a [u8]),
    digits: [u8; 5],
}

impl<'a> NewConfig<'a> {
    #[inline(never)]
    fn needed(mut entries: impl Iterator<Item = &'a CStr>) -> Option<Self> {
        (HAS_ADDED_FILTER.load(Relaxed) && !state::has_detached()).then_some(())?;
        let entry = entries.find(|entry| value_in(entry, VARIABLE).is_some())?;
        // A filter may be another thread's alone.
        let count = HARMLESS_FILTERS.load(Relaxed).min(seccomp::filter_count());
        let old = AgentConfig::parse(value_in(entry, VARIABLE)?)?.seccomp_filters;
        let digits = [10_000, 1000, 100, 10, 1].map(|unit| b'0' + (count / unit % 10) as u8);
        let around = AgentConfig::around_filters(entry.to_bytes_with_nul())?;
        (count != old).then_some(Self { entry, around, digits })
    }

    fn bytes(&self) -> impl Iterator<Item = &u8> {
        self.around.0.iter().chain(&self.digits).chain(self.around.1)
    }
}

/// A change to an environment's `LD_PRELOAD`, and to the recorder's variable. It is made without `malloc`, which is not safe after a fork.
pub struct Edit<'a> {
    environment: Strings,
    /// Counted once, since another thread may add to it.
    count: usize,
    entry: &'a CStr,
    /// The old value, less any addition.
    listed: &'a [u8],
    removed: Option<&'a [u8]>,
    addition: &'a [u8],
    config: Option<NewConfig<'a>>,
}

fn libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| b": ".contains(byte)).filter(|library| !library.is_empty())
}

impl Edit<'_> {
    /// `None` if `environment` can stay as it is.
    ///
    /// # Safety
    ///
    /// As for [`entries`].
    pub unsafe fn needed(
        environment: Strings,
        addition: impl FnOnce() -> own_glibc::Addition,
    ) -> Option<Self> {
        let own_path = NonNull::new(OWN_PATH.load(Relaxed))?;
        // SAFETY: the loader keeps the path, and the caller vouches for the environment.
        let (own_path, entries) =
            unsafe { (CStr::from_ptr(own_path.as_ptr()), || entries(environment)) };
        let entry = entries().find(|entry| entry.to_bytes().starts_with(PRELOAD))?;
        let old = &entry.to_bytes()[PRELOAD.len()..];
        let listed = own_glibc::without_addition(old);
        let own = libraries(listed).find(|library| *library == own_path.to_bytes())?;
        // SAFETY: the path ends in a zero byte. The check uses the real user, as after an exec.
        let is_readable = || unsafe {
            syscall!(SYS_faccessat, libc::AT_FDCWD, own_path.as_ptr(), libc::R_OK).is_ok()
        };
        let addition = (!state::has_detached() && is_readable()).then(addition).flatten();
        let (removed, addition) =
            (addition.is_none().then_some(own), addition.unwrap_or("").as_bytes());
        let config = NewConfig::needed(entries());
        (removed.is_some() || old[listed.len()..] != *addition || config.is_some()).then(|| Self {
            environment,
            count: entries().count(),
            entry,
            listed,
            removed,
            addition,
            config,
        })
    }

    /// Passes the new environment to `exec`. One of a usual size is on the stack, because a mapping
    /// would stay with the parent of a `vfork`.
    #[inline(never)]
    pub fn during<T>(&self, exec: impl FnOnce(Strings) -> T) -> T {
        let mut words = [0usize; 512];
        if self.size() <= size_of_val(&words) {
            // SAFETY: the words are zero, and enough.
            return exec(unsafe { self.write(words.as_mut_ptr().cast()) });
        }
        let Some(strings) = self.in_a_mapping() else { return exec(self.environment) };
        let result = exec(strings);
        // SAFETY: the mapping is ours.
        unsafe { sys::unmap(strings.cast_mut().cast(), self.size()) };
        result
    }

    pub fn in_a_mapping(&self) -> Option<Strings> {
        let memory = sys::map(self.size(), libc::PROT_READ | libc::PROT_WRITE, None).ok()?;
        // SAFETY: the mapping is new, and large enough.
        Some(unsafe { self.write(memory.as_ptr().cast()) })
    }

    fn array_bytes(&self) -> usize {
        (self.count + 1) * size_of::<*const c_char>()
    }

    /// Where the new `LD_PRELOAD` may end.
    fn preload_end(&self) -> usize {
        self.array_bytes() + PRELOAD.len() + self.listed.len() + self.addition.len() + 1
    }

    fn size(&self) -> usize {
        self.preload_end() + self.config.map_or(0, |it| it.bytes().count())
    }

    /// # Safety
    ///
    /// `memory` is aligned for pointers, and has [`size`](Self::size) zeros. They end both the array
    /// and the new `LD_PRELOAD`.
    unsafe fn write(&self, memory: *mut u8) -> Strings {
        let staying = libraries(self.listed).filter(|library| Some(*library) != self.removed);
        let value = staying.flat_map(|library| b":".iter().chain(library)).skip(1);
        // SAFETY: the text lies after the array, and is no longer than `size` allows for. The caller of
        // `needed` vouched for the environment.
        unsafe {
            let text = memory.add(self.array_bytes());
            let bytes = PRELOAD.iter().chain(value).chain(self.addition).enumerate();
            let len = bytes.inspect(|(index, byte)| text.add(*index).write(**byte)).count();
            let replacement = (len > PRELOAD.len()).then_some(text.cast_const().cast());
            let config = memory.add(self.preload_end());
            let bytes = self.config.iter().flat_map(NewConfig::bytes).enumerate();
            bytes.for_each(|(index, byte)| config.add(index).write(*byte));
            let kept =
                entries(self.environment).take(self.count).filter_map(|entry| match self.config {
                    _ if ptr::eq(entry, self.entry) => replacement,
                    Some(new) if ptr::eq(entry, new.entry) => Some(config.cast_const().cast()),
                    _ => Some(entry.as_ptr()),
                });
            let array = memory.cast::<*const c_char>();
            kept.enumerate().for_each(|(index, entry)| array.add(index).write(entry));
            array
        }
    }
}
