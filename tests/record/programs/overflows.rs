//! Overflows a thread's stack, for which Rust prints a message from an alternate stack.

fn endless(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 32]);
    if depth == u64::MAX { 0 } else { endless(depth + 1) + frame[7] }
}

fn main() {
    let thread = std::thread::Builder::new().name("deep".into());
    thread.spawn(|| endless(0)).unwrap().join().unwrap();
}
