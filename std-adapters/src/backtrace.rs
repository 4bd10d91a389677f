//! A thread's call stack in one call, from a signal handler, an allocator or anywhere else, and its names
//! later. For Linux with glibc on x86-64 and aarch64.
//!
//! ```
//! use sigring::backtrace::{self, Symbolizer};
//!
//! backtrace::init()?;
//! let mut frames = [0; 64];
//! let walk = backtrace::here(&mut frames); // Safe in a handler.
//!
//! let names = Symbolizer::new().stack(&frames[..walk.len]); // Not in a handler.
//! assert_eq!(&*names.last().unwrap().name, "_start");
//! # Ok::<(), backtrace::InitError>(())
//! ```
//!
//! [`sigring_probe::backtrace`] lists the system calls that a walk may make.

use std::{
    collections::HashMap,
    env,
    ffi::OsStr,
    fmt,
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

#[doc(hidden)]
pub use sigring_probe::backtrace::from_registers;
pub use sigring_probe::backtrace::{
    InitError, Location, SignalContext, Stop, Walk, address, here, init, interrupted, locate,
};
pub use sigring_symbols::Symbol;
use sigring_symbols::{Symbols, hexadecimal};

/// Finds the functions and lines of frames. It keeps each file open once it has read it, and allocates,
/// so it is not for a handler.
#[derive(Default)]
pub struct Symbolizer {
    /// By path and build id.
    files: HashMap<(PathBuf, String), io::Result<Symbols>>,
}

impl Symbolizer {
    /// One that has read no file yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The functions of a backtrace of this process, innermost first, with the inlined ones. A frame
    /// whose file cannot be read is called `file+0xaddress`, and one in no file `0xaddress`.
    pub fn stack(&mut self, frames: &[u64]) -> Vec<Symbol> {
        let inside = |(depth, frame): (usize, &u64)| frame.wrapping_sub((depth > 0).into());
        frames.iter().enumerate().map(inside).flat_map(|frame| self.frame(frame)).collect()
    }

    /// The same for one frame. Pass a return address less one, since it can lie in the next function.
    pub fn frame(&mut self, frame: u64) -> Vec<Symbol> {
        let unnamed = |name: String| vec![Symbol { name: name.into(), line: None }];
        let Some(place) = locate(frame) else { return unnamed(format!("{:#x}", address(frame))) };
        let path = Path::new(OsStr::from_bytes(place.path()));
        self.location(path, place.build_id(), place.address()).unwrap_or_else(|_| {
            unnamed(format!(
                "{}+{:#x}",
                path.file_name().unwrap_or_default().display(),
                place.address()
            ))
        })
    }

    /// The functions at a [`Location`], innermost first. It may have come from another process.
    ///
    /// # Errors
    /// If the file cannot be read, or does not have this build id.
    pub fn location(
        &mut self,
        path: &Path,
        build_id: &[u8],
        address: u64,
    ) -> io::Result<Vec<Symbol>> {
        Ok(self.file(path, &hexadecimal(build_id))?.find(address).into_iter().rev().collect())
    }

    pub(crate) fn file(&mut self, path: &Path, build_id: &str) -> io::Result<&mut Symbols> {
        let file = self.files.entry((path.into(), build_id.into()));
        file.or_insert_with(|| open(path, build_id)).as_mut().map_err(|cause| {
            io::Error::new(cause.kind(), format!("{} has no names: {cause}", path.display()))
        })
    }
}

fn open(path: &Path, build_id: &str) -> io::Result<Symbols> {
    // This program's own file may have been replaced, or be out of its user's reach.
    let is_own = |own: PathBuf| own.as_os_str().as_bytes().starts_with(path.as_os_str().as_bytes());
    let own = env::current_exe().is_ok_and(is_own).then_some(Path::new("/proc/self/exe"));
    let open = |file: &Path| {
        let symbols = Symbols::open(File::open(file)?, path)?;
        // A location has only the start of a long build id.
        let is_same = symbols.build_id().starts_with(build_id);
        is_same
            .then_some(symbols)
            .ok_or_else(|| io::Error::other("it is not the file that was loaded"))
    };
    open(path).or_else(|cause| own.and_then(|own| open(own).ok()).ok_or(cause))
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.files.keys()).finish()
    }
}
