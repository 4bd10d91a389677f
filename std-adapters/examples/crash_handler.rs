//! A crash handler that saves its stack and the flight recorder, and a second process that names them.
//! `cargo run --example crash_handler -- overflow` overflows the stack; with no argument it calls null.

#[cfg(sampler)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use sigring::backtrace::{self, SignalContext, Symbolizer};
    use sigring::ring::flight::FlightRecorder;
    use std::{env, hint::black_box, io::Write, mem, path::Path, process::Command, ptr};

    static RECORDER: FlightRecorder<2, 1024> = FlightRecorder::new();

    /// Formats on the stack, and writes with one system call.
    fn save(line: std::fmt::Arguments<'_>) {
        let mut buffer = [0; 1024];
        let mut rest = &mut buffer[..];
        let _ = writeln!(rest, "{line}");
        let len = 1024 - rest.len();
        // SAFETY: the buffer has that many bytes.
        unsafe { libc::write(libc::STDOUT_FILENO, buffer.as_ptr().cast(), len) };
    }

    extern "C" fn on_crash(_: i32, _: &libc::siginfo_t, context: &SignalContext) {
        let mut frames = [0; 8];
        let walk = backtrace::interrupted(context, &mut frames);
        for (depth, frame) in frames[..walk.len].iter().enumerate() {
            match backtrace::locate(frame - u64::from(depth > 0)) {
                Some(it) => save(format_args!(
                    "frame {} {:?} {}",
                    it.address(),
                    it.build_id(),
                    it.path().escape_ascii()
                )),
                None => save(format_args!("in no file: {frame:#x}")),
            }
        }
        let _ = RECORDER.snapshot(&mut [0; 1024], |event| {
            save(format_args!("event: {}", event.bytes().escape_ascii()))
        });
        // SAFETY: it takes no pointers.
        unsafe { libc::_exit(3) }
    }

    #[inline(never)]
    fn crash(overflows: bool, depth: u64) -> u64 {
        if overflows && black_box(depth) < u64::MAX {
            return black_box(crash(overflows, depth + 1)) + 1;
        }
        // SAFETY: none. This is the fault that the handler is there for.
        black_box(unsafe { mem::transmute::<usize, fn() -> u64>(black_box(0))() })
    }

    if env::var_os("CRASH_NOW").is_some() {
        backtrace::init()?;
        let stack = Vec::leak(vec![0u8; 128 << 10]);
        // SAFETY: the structures are plain data, and the stack is never freed.
        unsafe {
            let stack = libc::stack_t {
                ss_sp: stack.as_mut_ptr().cast(),
                ss_flags: 0,
                ss_size: stack.len(),
            };
            libc::sigaltstack(&stack, ptr::null_mut());
            let (sa_sigaction, sa_flags) =
                (on_crash as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigaction(
                libc::SIGSEGV,
                &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() },
                ptr::null_mut(),
            );
        }
        ["started", "read the request"]
            .iter()
            .try_for_each(|event| RECORDER.push(event.as_bytes()).map(drop))?;
        crash(env::args().len() > 1, 0);
    }

    let crashed = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("CRASH_NOW", "1")
        .output()?;
    let (mut symbolizer, mut has_culprit) = (Symbolizer::new(), false);
    for line in String::from_utf8(crashed.stdout)?.lines() {
        let frame = line.strip_prefix("frame ").and_then(|it| it.split_once(" ["));
        let Some((address, (id, path))) =
            frame.and_then(|(address, rest)| Some((address, rest.split_once("] ")?)))
        else {
            println!("{line}");
            continue;
        };
        let id = Vec::from_iter(id.split(", ").filter_map(|byte| byte.parse().ok()));
        for symbol in symbolizer.location(Path::new(path), &id, address.parse()?)? {
            has_culprit |= symbol.name.ends_with("::crash");
            println!("at {}", symbol.name);
        }
    }
    has_culprit.then_some(()).ok_or("the stack lacks the function that crashed".into())
}

#[cfg(not(sampler))]
fn main() {
    eprintln!("this example needs Linux with glibc, on x86-64 or aarch64");
}
