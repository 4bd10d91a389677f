//! A Rust library with its own allocator, panic handler and unwinder.

/// It would abort if the linker had given it our panic handler.
#[unsafe(no_mangle)]
pub extern "C" fn other_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| panic!("{:?}", vec![1, 2])).is_err()
}
