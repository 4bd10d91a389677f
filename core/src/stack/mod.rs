//! Call stacks, walked and counted inside a handler.
//!
//! [`walk()`] turns [`Registers`] into return addresses. It reads the stack through a [`Memory`], and
//! asks a [`Code`] for each frame's [`Rule`], which is one word. [`EhFrame`] works a rule out from
//! a module's `.eh_frame`, and a [`RuleCache`] keeps it. [`LoadedCode`] joins those two for a
//! process's own modules. A [`StackTable`] counts the stacks, and gives each a small id.
//!
//! ```
//! use sigring_core::stack::{Arch, Registers, Rule, SliceMemory, Stop, walk};
//!
//! // A function at 0x1000 has pushed one word. Its caller, at 0x2000, is the outermost.
//! let words = [0xdead_u64, 0x2005].map(u64::to_le_bytes);
//! let mut stack = SliceMemory::new(0x7000, words.as_flattened());
//! let mut code = |address| match address {
//!     0x1000..0x1100 => Some(Rule::stack_pointer_plus(16)),
//!     0x2000..0x2100 => Some(Rule::ROOT),
//!     _ => None,
//! };
//!
//! let registers = Registers { pc: 0x1010, sp: 0x7000, ..Registers::default() };
//! let mut frames = [0; 8];
//! let walk = walk(Arch::X86_64, registers, &mut stack, &mut code, &mut frames);
//! assert_eq!((&frames[..walk.len], walk.stop), (&[0x1010, 0x2005][..], Stop::Root));
//! ```

mod arch;
mod blocked;
#[cfg(target_has_atomic = "64")]
mod cache;
mod cfi;
mod guess;
mod instructions;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod loaded;
mod memory;
mod recover;
mod register_set;
mod rule;
mod step;
mod table;
mod walk;

pub use arch::{Arch, Registers};
pub use blocked::walk_blocked;
#[cfg(target_has_atomic = "64")]
pub use cache::{RuleCache, RuleCacheView};
pub use cfi::{EhFrame, FrameSection};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use loaded::LoadedCode;
pub use memory::{LiveMemory, Memory, SliceMemory};
pub use register_set::RegisterSet;
pub use rule::Rule;
pub use table::{Added, Entry, StackTable, StackTableView};
pub use walk::{Code, Stop, Walk, walk, walk_from};
