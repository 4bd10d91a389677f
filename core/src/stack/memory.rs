//! What the walker and the `.eh_frame` reader may read.

use core::{fmt, ops::Range};

/// Memory that can refuse a read. Both architectures are little-endian.
pub trait Memory {
    /// Fills all of `into` from `address` and returns true, or returns false.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// The 8 bytes at `address`.
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }

    /// Memory around `address` that can be read in place, with the bytes that [`read`](Self::read)
    /// would give. An [`EhFrame`](super::EhFrame) then copies nothing, and uses it only until its own
    /// call returns.
    #[inline]
    fn mapped_around(&mut self, _address: u64) -> Option<LiveMemory> {
        None
    }
}

/// Bytes that stand for the memory at an address, such as a copy of a stack. **Handler-safe.**
#[derive(Clone, Copy)]
pub struct SliceMemory<'a> {
    address: u64,
    bytes: &'a [u8],
}

impl<'a> SliceMemory<'a> {
    /// Memory whose first byte is at `address`. **Handler-safe.**
    pub const fn new(address: u64, bytes: &'a [u8]) -> Self {
        Self { address, bytes }
    }
}

impl Memory for SliceMemory<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let start = address.checked_sub(self.address).and_then(|start| start.try_into().ok());
        let bytes = start.and_then(|start: usize| self.bytes.get(start..)?.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

impl fmt::Debug for SliceMemory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SliceMemory({} bytes at {:#x})", self.bytes.len(), self.address)
    }
}

/// A range of this process's own memory, such as a thread's stack. **Handler-safe.**
#[derive(Clone, Copy, Debug)]
pub struct LiveMemory {
    start: u64,
    size: u64,
    /// At how many addresses a whole word starts, so that a word takes one comparison.
    words: u64,
}

impl LiveMemory {
    pub(super) const EMPTY: Self = Self { start: 0, size: 0, words: 0 };

    /// Memory that reads `addresses` and refuses all else. **Handler-safe.**
    ///
    /// # Safety
    ///
    /// The addresses stay mapped and readable while this is in use. On x86-64 and aarch64 they
    /// may hold anything; elsewhere they are initialized, and no other thread writes them.
    #[inline]
    pub const unsafe fn new(addresses: Range<u64>) -> Self {
        let size = addresses.end.saturating_sub(addresses.start);
        Self { start: addresses.start, size, words: size.saturating_sub(7) }
    }
}

impl Memory for LiveMemory {
    #[inline]
    fn read(&mut self, mut address: u64, into: &mut [u8]) -> bool {
        let room = self.size.checked_sub(address.wrapping_sub(self.start));
        if room.is_none_or(|room| room < into.len() as u64) {
            return false;
        }
        let (words, bytes) = into.as_chunks_mut();
        for word in words {
            // SAFETY: all of the read lies in the range that `new`'s caller vouched for.
            *word = unsafe { load_word(address) }.to_le_bytes();
            address = address.wrapping_add(8);
        }
        for byte in bytes {
            // SAFETY: as above.
            *byte = unsafe { load_byte(address) };
            address = address.wrapping_add(1);
        }
        true
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the word lies in the range that `new`'s caller vouched for.
        (address.wrapping_sub(self.start) < self.words).then(|| unsafe { load_word(address) })
    }

    #[inline]
    fn mapped_around(&mut self, _address: u64) -> Option<LiveMemory> {
        Some(*self)
    }
}

/// Defines a volatile load from a readable address. It is in assembly where it can be, because a
/// stack holds padding, others' borrows and sanitizers' red zones, which Rust code may not read.
macro_rules! load {
    ($name:ident, $type:ty, $x86_64:literal, $aarch64:literal) => {
        #[inline(always)]
        unsafe fn $name(address: u64) -> $type {
            let value: u64;
            // SAFETY: the caller vouches for the address.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                core::arch::asm!(
                    $x86_64, lateout(reg) value, in(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
                #[cfg(target_arch = "aarch64")]
                core::arch::asm!(
                    $aarch64, lateout(reg) value, in(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
                #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
                {
                    let bytes = address as usize as *const [u8; size_of::<$type>()];
                    value = <$type>::from_le_bytes(bytes.read_volatile()) as u64;
                }
            }
            value as $type
        }
    };
}
load!(load_word, u64, "mov {}, qword ptr [{}]", "ldr {}, [{}]");
load!(load_byte, u8, "movzx {:e}, byte ptr [{}]", "ldrb {:w}, [{}]");
