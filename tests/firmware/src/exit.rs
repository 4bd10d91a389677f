//! Ending the run under QEMU, with a failure on a panic.

use cortex_m_semihosting::{debug, hprintln};

pub fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    hprintln!("{}", panic.message().as_str().unwrap_or("panic"));
    exit(debug::EXIT_FAILURE)
}
