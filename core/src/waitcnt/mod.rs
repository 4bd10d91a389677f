//! AMDGPU wait counters: which memory operations does each `s_waitcnt` or `s_wait_*` retire?
//!
//! [`Instruction::decode`] reads a line of assembly once, into eight bytes. A [`Tracker`] takes
//! those in executed order and never sees text. [`Operands::decode`] reads the same line for its
//! registers, to tell whether it uses one that a pending operation has yet to write.
//!
//! A memory operation joins one [`Lane`] on each [`Counter`] that it raises. A wait for N retires
//! it from a counter when N is 0, or when its lane finishes in issue order and holds at least N
//! younger operations.
//!
//! ```
//! use sigring_core::waitcnt::{Counter, Instruction, Target, Tracker};
//!
//! let target = Target::from_name("gfx942").unwrap();
//! let code = [
//!     "global_load_dword v1, v0, s[0:1]",
//!     "global_load_dword v2, v0, s[2:3]",
//!     "s_waitcnt vmcnt(1)",
//! ];
//! let mut tracker = Tracker::<64>::new();
//! let mut retired = Vec::new();
//! for (line, text) in (1..).zip(code) {
//!     let instruction = Instruction::decode(text, target)?;
//!     tracker.step(&instruction, line, |operation| retired.push((operation.id, operation.counter)));
//! }
//! assert_eq!(retired, [(1, Counter::Vm)]);
//! # Ok::<(), sigring_core::waitcnt::DecodeError<'static>>(())
//! ```

mod banks;
mod counter;
mod error;
mod expression;
mod instruction;
mod operands;
mod operation;
mod registers;
mod rules;
mod target;
mod text;
mod tracker;
mod wait;

pub use banks::VgprBanks;
pub use counter::{Counter, Lane};
pub use error::DecodeError;
pub use instruction::{Fate, Instruction};
pub use operands::{LateWrite, Operands};
pub use registers::Registers;
pub use target::Target;
pub use tracker::{Retired, Tracker, TrackerView};
