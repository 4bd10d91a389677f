//! Names for a backtrace's frames.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_void},
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use sigring::backtrace::{self, Symbol, Symbolizer};

use crate::{
    argument::{NULL, array, input, output},
    error::{Failure, Refusal, report, sigring_status, sigring_status::*, status},
    object::{Kind, Object, close, shared, vacant},
};

/// Finds the functions and lines of frames, static and inlined functions too. It keeps each file that
/// it has read until it is closed.
#[repr(C)]
pub struct sigring_symbolizer {
    opaque: [u64; 4],
}

impl Object for sigring_symbolizer {
    type State = Mutex<Symbolizer>;
    const KIND: Kind = Kind::Symbolizer;
}

/// A function that a frame is in.
#[repr(C)]
pub struct sigring_symbol {
    /// Demangled. Where the file cannot be read it is `file+0xaddress`, and in no file `0xaddress`.
    pub name: *const c_char,
    /// The source file, or null if that is unknown.
    pub file: *const c_char,
    /// The line in it, or 0.
    pub line: u32,
    /// The index of its frame. Functions that were inlined into another share that one's frame.
    pub frame: usize,
}

/// Gets a function. The pointers last until this returns.
pub type sigring_symbol_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, symbol: *const sigring_symbol)>;

/// Where a frame is, in a form that another process can name. It holds no pointer.
#[repr(C)]
pub struct sigring_location {
    /// The address in the file's own terms, as `addr2line` takes it.
    pub address: u64,
    /// How many bytes of `build_id` are set: 0 if the file has none.
    pub build_id_len: u64,
    /// The file's build id, or the start of a long one.
    pub build_id: [u8; 64],
    /// The file's path, which ends in a zero.
    pub path: [c_char; 4096],
}

/// # Safety
/// `symbolizer` follows the header's rules.
unsafe fn lock(
    symbolizer: *mut sigring_symbolizer,
) -> Result<MutexGuard<'static, Symbolizer>, Refusal> {
    // SAFETY: the header's rules.
    Ok(unsafe { shared(symbolizer) }?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// # Safety
/// `visit` may be called with `context`.
unsafe fn deliver(
    symbols: Vec<Symbol>,
    frame: usize,
    visit: sigring_symbol_fn,
    context: *mut c_void,
) {
    let text = |text: &str| CString::new(text.replace('\0', " ")).unwrap_or_default();
    for (symbol, visit) in symbols.iter().filter_map(|symbol| Some((symbol, visit?))) {
        let (name, place) =
            (text(&symbol.name), symbol.line.as_ref().map(|(file, line)| (text(file), *line)));
        let (file, line) =
            place.as_ref().map_or((std::ptr::null(), 0), |(file, line)| (file.as_ptr(), *line));
        // SAFETY: the caller's function gets its own context, and pointers that last for the call.
        unsafe { visit(context, &sigring_symbol { name: name.as_ptr(), file, line, frame }) };
    }
}

/// Opens `symbolizer`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_symbolizer_open(
    symbolizer: *mut sigring_symbolizer,
) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { vacant(symbolizer) }.map(|open| open(Mutex::default()))?))
}

/// Passes each function of a backtrace of this process to `visit`, innermost first. A library that has
/// been unloaded since is named from its file.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_symbolize_stack(
    symbolizer: *mut sigring_symbolizer,
    frames: *const u64,
    len: usize,
    visit: sigring_symbol_fn,
    context: *mut c_void,
) -> sigring_status {
    report(|| {
        visit.ok_or(NULL)?;
        // SAFETY: the header's rules.
        let (_, frames) = unsafe { (shared(symbolizer)?, array(frames, len)?) };
        for (index, frame) in frames.iter().enumerate() {
            // SAFETY: the header's rules. The lock is not held during the visit, which may need it.
            unsafe {
                let symbols = lock(symbolizer)?.frame(frame.wrapping_sub((index > 0).into()));
                deliver(symbols, index, visit, context);
            }
        }
        Ok(())
    })
}

/// Finds the file of a frame, even if that has been unloaded since, or gives `NOT_FOUND` for generated
/// code. A return address can lie in the next function, so pass each frame but the first less one. It
/// needs room on the stack for a second location.
///
/// **Async-signal-safe.** It makes no system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_backtrace_locate(
    frame: u64,
    location: *mut sigring_location,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let location = unsafe { output(location) }?;
        let found = backtrace::locate(frame);
        let found =
            found.as_ref().ok_or(Refusal(SIGRING_ERROR_NOT_FOUND, "the frame is in no file"))?;
        // SAFETY: all zero is a location.
        let location = unsafe {
            location.as_mut_ptr().write_bytes(0, 1);
            location.assume_init_mut()
        };
        location.address = found.address();
        let build_id = location.build_id.iter_mut().zip(found.build_id());
        location.build_id_len = build_id.map(|(to, from)| *to = *from).count() as u64;
        let [path @ .., _zero] = &mut location.path;
        path.iter_mut()
            .zip(found.path())
            .for_each(|(to, from)| *to = c_char::from_ne_bytes([*from]));
        Ok(())
    })
}

/// Passes each function at a location to `visit`, innermost first. The location may have come from another
/// process. It is `SYSTEM` if the file cannot be read, and `BAD_FILE` if it has another build id.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_symbolize_location(
    symbolizer: *mut sigring_symbolizer,
    location: *const sigring_location,
    visit: sigring_symbol_fn,
    context: *mut c_void,
) -> sigring_status {
    report(|| {
        visit.ok_or(NULL)?;
        // SAFETY: the header's rules.
        let location = unsafe { input(location) }?;
        let path = location.path.map(|byte| byte.to_ne_bytes()[0]);
        let path =
            CStr::from_bytes_until_nul(&path).ok().map(|path| OsStr::from_bytes(path.to_bytes()));
        let (path, build_id) = path
            .zip(location.build_id.get(..location.build_id_len as usize))
            .ok_or(Refusal(SIGRING_ERROR_INVALID, "the location's path or build id is too long"))?;
        // SAFETY: the header's rules.
        let found =
            unsafe { lock(symbolizer) }?.location(path.as_ref(), build_id, location.address);
        let symbols = found.map_err(|error| {
            let is_ours = matches!(error.kind(), ErrorKind::Other | ErrorKind::InvalidData);
            Failure::new(
                if is_ours { SIGRING_ERROR_BAD_FILE } else { SIGRING_ERROR_SYSTEM },
                &error,
            )
        })?;
        // SAFETY: the header's rules.
        unsafe { deliver(symbols, 0, visit, context) };
        Ok(())
    })
}

/// Closes the symbolizer, and its files.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_symbolizer_close(
    symbolizer: *mut sigring_symbolizer,
) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { close(symbolizer) }.map(drop)?))
}
