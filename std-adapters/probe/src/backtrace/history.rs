//! Every module that has been seen in this process, and where, so that a frame can be told from one of a
//! library that was at the same address before.

use core::{
    fmt,
    ops::Range,
    sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering},
};

use sigring_core::stack::StackTableView;

use super::{ADDRESS_BITS, address};
use crate::{
    code::ModuleObserver,
    shm::module::{Description, MAX_WORDS},
};

/// Frames of further modules are not located.
const MAX_LOADS: usize = 1 << 14;
/// The mark of a frame that is in none of them.
pub const NO_MODULE: u16 = u16::MAX;

/// Written once, before [`History::len`] counts it.
struct Load {
    start: AtomicU64,
    end: AtomicU64,
    bias: AtomicU64,
    module: AtomicU32,
}

impl Load {
    fn addresses(&self) -> Range<u64> {
        self.start.load(Ordering::Relaxed)..self.end.load(Ordering::Relaxed)
    }
}

/// All-zero is empty. Only the holder of the code map's publisher adds to it.
pub struct History {
    len: AtomicUsize,
    loads: [Load; MAX_LOADS],
}

impl ModuleObserver for History {
    /// Zero for the first module at its addresses, and otherwise its place in the history plus one.
    fn mark(&self, code: &Range<u64>, module: u32, bias: u64) -> u16 {
        let (loads, mut overlaps) = (self.loads(), false);
        let known = loads.iter().position(|load| {
            let addresses = load.addresses();
            let is_same = addresses == *code
                && (load.module.load(Ordering::Relaxed), load.bias.load(Ordering::Relaxed))
                    == (module, bias);
            overlaps |= !is_same && addresses.start < code.end && code.start < addresses.end;
            is_same
        });
        if known.is_none() {
            let Some(load) = self.loads.get(loads.len()) else { return NO_MODULE };
            load.start.store(code.start, Ordering::Relaxed);
            load.end.store(code.end, Ordering::Relaxed);
            load.bias.store(bias, Ordering::Relaxed);
            load.module.store(module, Ordering::Relaxed);
            // Release: pairs with the Acquire in `loads`.
            self.len.store(loads.len() + 1, Ordering::Release);
        }
        if overlaps { known.unwrap_or(loads.len()) as u16 + 1 } else { 0 }
    }
}

impl History {
    fn loads(&self) -> &[Load] {
        // Acquire: pairs with the Release in `mark`.
        self.loads.get(..self.len.load(Ordering::Acquire)).unwrap_or_default()
    }

    fn first_at(&self, address: u64) -> Option<&Load> {
        self.loads().iter().find(|load| load.addresses().contains(&address))
    }

    pub fn mark_for_no_module(&self, address: u64) -> u16 {
        self.first_at(address).map_or(0, |_| NO_MODULE)
    }

    pub fn locate(&self, frame: u64, descriptions: &StackTableView) -> Option<Location> {
        let load = match (frame >> ADDRESS_BITS) as usize {
            0 => self.first_at(frame)?,
            mark => self.loads().get(mark - 1)?,
        };
        let mut location = Location {
            address: address(frame).wrapping_sub(load.bias.load(Ordering::Relaxed)),
            description: [[0; 8]; MAX_WORDS],
        };
        let words = descriptions.get(load.module.load(Ordering::Relaxed))?.frames();
        location.description.iter_mut().zip(words).for_each(|(to, word)| *to = word.to_le_bytes());
        Some(location)
    }
}

/// A place in a file: all that it takes to name a frame, in this process or in another. Its methods are
/// **handler-safe**.
#[derive(Clone)]
pub struct Location {
    address: u64,
    description: [[u8; 8]; MAX_WORDS],
}

impl Location {
    /// The file's own address, as `addr2line` takes it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The file's path, as `/proc/self/maps` had it, or `[vdso]`.
    pub fn path(&self) -> &[u8] {
        Description::read(self.description.as_flattened()).map_or(&[], |it| it.path)
    }

    /// Up to 32 bytes of its GNU build id. It is empty if the file has none.
    pub fn build_id(&self) -> &[u8] {
        Description::read(self.description.as_flattened()).map_or(&[], |it| it.build_id)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{:#x}", self.path().escape_ascii(), self.address)
    }
}
