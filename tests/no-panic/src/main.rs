//! A program that is linked and never run. It has no allocator, and its panic handler calls a
//! function that does not exist, so it links only if the optimizer has removed every way to panic.
//!
//! Each module is named after the part of the core whose handler-safe operations it lists.
#![no_std]
#![no_main]

/// Keeps each call as a function of its own, about whose arguments the compiler knows nothing. The
/// result is dropped there too.
macro_rules! link {
    ($(|$($name:ident: $type:ty),*| $call:expr;)*) => {
        $(core::hint::black_box::<fn($($type),*)>(|$($name),*| {
            core::hint::black_box(&$call);
        });)*
    };
}

#[cfg(target_has_atomic = "64")]
mod delay;
mod event;
mod flight;
mod handle;
mod interval;
mod lanes;
mod mpsc;
#[cfg(target_has_atomic = "64")]
mod progress;
mod range;
mod record;
mod spsc;
mod stack;
mod table;
mod tally;
mod waitcnt;
mod wakeup;

type Memory = [core::mem::MaybeUninit<u8>];

/// A callback that the compiler cannot see through.
fn keep<T>(value: T) {
    core::hint::black_box(value);
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    #[cfg(target_has_atomic = "64")]
    delay::link();
    event::link();
    flight::link();
    handle::link();
    interval::link();
    lanes::link();
    mpsc::link();
    #[cfg(target_has_atomic = "64")]
    progress::link();
    range::link();
    record::link();
    spsc::link();
    stack::link();
    table::link();
    tally::link();
    waitcnt::link();
    wakeup::link();

    #[cfg(feature = "panics")]
    link! { |bytes: &[u8], place: usize| bytes[place]; }
    #[cfg(feature = "allocates")]
    {
        extern crate alloc;
        link! { |byte: u8| alloc::boxed::Box::new(byte); }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn a_handler_safe_operation_can_panic() -> !;
    }
    a_handler_safe_operation_can_panic()
}
