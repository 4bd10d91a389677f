//! An allocation profiler as a `GlobalAlloc`: it counts the bytes that each call stack asks for.
//! `cargo run --example heap_profiler -- FILE` also saves the profile.

#[cfg(sampler)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use sigring::profile::{ProfileBuilder, Unit, ValueType};
    use sigring::{backtrace, stack::StackTable};
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::hint::black_box;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    static STACKS: StackTable<{ 1 << 20 }> = StackTable::new();
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);

    struct Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    // SAFETY: every request goes on to the system's allocator, and counting does not allocate.
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            if IS_COUNTING.load(Relaxed) {
                let mut frames = [0; 64];
                let walk = backtrace::here(&mut frames);
                STACKS.add_weighted(&frames[..walk.len], layout.size() as u64);
            }
            // SAFETY: the caller's promise.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            // SAFETY: the caller's promise.
            unsafe { System.dealloc(pointer, layout) }
        }
    }

    // `black_box` keeps each from ending in a tail call, which would leave no frame.
    #[inline(never)]
    fn load_rows() -> Vec<Vec<u8>> {
        black_box((0..1000).map(|_| vec![1; 30_000]).collect())
    }

    #[inline(never)]
    fn format_names() -> Vec<String> {
        black_box((0..100_000).map(|number| format!("name {number}")).collect())
    }

    backtrace::init()?;
    IS_COUNTING.store(true, Relaxed);
    black_box((load_rows(), format_names()));
    IS_COUNTING.store(false, Relaxed);

    let mut builder = ProfileBuilder::with_values([ValueType::new("space", Unit::Bytes)]);
    builder.add_table_with("all threads", &STACKS, &[1]);
    let profile = builder.finish();
    std::env::args_os().nth(1).map(|path| profile.save(path)).transpose()?;
    let under = |name| {
        let stacks =
            profile.stacks().filter(|stack| stack.frames.iter().any(|it| it.ends_with(name)));
        stacks.map(|stack| stack.value).sum::<u64>()
    };
    println!("{} bytes in all, {} of them under load_rows", profile.total(), under("load_rows"));
    (under("load_rows") >= 30_000_000).then_some(()).ok_or("the rows are missing".into())
}

#[cfg(not(sampler))]
fn main() {
    eprintln!("this example needs Linux with glibc, on x86-64 or aarch64");
}
