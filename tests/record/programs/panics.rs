//! Spins in an inlined function, then panics and catches it in a loop.

use std::{hint::black_box, panic, time::Instant};

#[inline(always)]
fn inner() {
    for i in 0..200_000_000u64 {
        black_box(i);
    }
}

#[inline(never)]
fn outer() {
    inner();
}

fn main() {
    outer();
    panic::set_hook(Box::new(|_| {}));
    let start = Instant::now();
    while start.elapsed().as_millis() < 300 {
        assert!(panic::catch_unwind(|| panic!("{}", black_box(1))).is_err());
    }
    println!("survived");
}
