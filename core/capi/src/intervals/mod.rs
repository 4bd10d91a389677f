//! Intervals in one block of the caller's memory: their own state, then three tables.

mod stack_table;
mod tally;

use core::{alloc::Layout, mem::MaybeUninit};

use sigring_core::{
    MemoryError,
    interval::{Intervals, Table},
};

const TABLES: usize = 3;

type Memory = &'static mut [MaybeUninit<u8>];
type State<View> = Intervals<&'static mut View, TABLES>;

/// The whole block's layout, and where its tables start.
fn parts<View: ?Sized + 'static>(table: Layout) -> Result<(Layout, usize), MemoryError> {
    let size = table.size().checked_mul(TABLES);
    let tables = size.and_then(|size| Layout::from_size_align(size, table.align()).ok());
    let (whole, start) = tables
        .and_then(|tables| Layout::new::<State<View>>().extend(tables).ok())
        .ok_or(MemoryError::BadCapacity)?;
    Ok((whole.pad_to_align(), start))
}

fn set_up<View: ?Sized>(
    memory: Memory,
    table: Layout,
    init: impl Fn(Memory) -> Result<&'static mut View, MemoryError>,
) -> Result<&'static State<View>, MemoryError>
where
    &'static mut View: Table,
{
    let (whole, start) = parts::<View>(table)?;
    if !memory.as_ptr().addr().is_multiple_of(whole.align()) {
        return Err(MemoryError::Misaligned);
    }
    let split = |memory: Memory, len| memory.split_at_mut_checked(len).ok_or(MemoryError::TooSmall);
    let (memory, _) = split(memory, whole.size())?;
    let (state, rest) = split(memory, start)?;
    let (first, rest) = split(rest, table.size())?;
    let (second, third) = split(rest, table.size())?;
    let tables = [init(first)?, init(second)?, init(third)?];
    // SAFETY: those bytes are ours for good, and are as long and as aligned as the state.
    let state = unsafe { &mut *state.as_mut_ptr().cast::<MaybeUninit<State<View>>>() };
    Ok(state.write(Intervals::new(tables)))
}
