//! The backtrace in one call, in the places where a stack is hard to get.
#![cfg(sampler)]

use std::{
    ffi::{CString, c_int, c_void},
    fs,
    hint::black_box,
    io, mem,
    path::Path,
    process::Command,
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use sigring::backtrace::{self, SignalContext, Stop, Symbolizer, Walk};
use sigring_test_support as support;

type Callback = extern "C" fn();
type Handler = extern "C" fn(c_int, &libc::siginfo_t, &SignalContext);

static TAKEN: Mutex<Option<(Walk, [u64; 256])>> = Mutex::new(None);

#[inline(never)]
extern "C" fn take() {
    let mut frames = [0; 256];
    *TAKEN.lock().unwrap() = Some((backtrace::here(&mut frames), frames));
}

fn taken() -> (Walk, Vec<u64>) {
    let (walk, frames) = TAKEN.lock().unwrap().take().unwrap();
    (walk, frames[..walk.len].to_vec())
}

fn names(frames: &[u64]) -> String {
    let names = Symbolizer::new().stack(frames);
    Vec::from_iter(names.iter().rev().map(|it| it.name.rsplit("::").next().unwrap())).join(";")
}

fn install(signal: c_int, handler: Handler) {
    let (sa_sigaction, sa_flags) =
        (handler as usize, libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART);
    // SAFETY: the action is plain data, and the handlers below are safe where their signals come.
    unsafe {
        libc::sigaction(
            signal,
            &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() },
            ptr::null_mut(),
        )
    };
}

fn library(folder: &Path, name: &str, source: &str, flags: &[&str]) -> CString {
    fs::write(folder.join("source.c"), source).unwrap();
    let mut compile = Command::new("cc");
    support::succeed(
        compile
            .current_dir(folder)
            .args(["-O1", "-shared", "-fPIC", "source.c", "-o", name])
            .args(flags),
    );
    CString::new(folder.join(name).to_str().unwrap()).unwrap()
}

/// Loads a library, and calls its `run` with [`take`]. Returns the address of `run`.
fn run_in(path: &CString) -> *mut c_void {
    // SAFETY: each library defines the function so.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        let run = libc::dlsym(library, c"run".as_ptr());
        mem::transmute::<*mut c_void, extern "C" fn(Callback)>(run)(take);
        libc::dlclose(library);
        run
    }
}

#[test]
fn a_thread_older_than_the_call_gets_what_libgcc_gets_and_keeps_errno() {
    #[inline(never)]
    fn descend(depth: u32) {
        if depth > 0 {
            black_box(([0u8; 20_000], descend(depth - 1)));
            return;
        }
        let (mut ours, mut theirs) = ([0; 128], [ptr::null_mut(); 128]);
        // SAFETY: closing -1 only sets errno, and there is room for that many.
        let len = unsafe { (libc::backtrace(theirs.as_mut_ptr(), 128), libc::close(-1)).0 };
        let walk = backtrace::here(&mut ours);
        assert_eq!(io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
        assert_eq!((walk.stop, walk.len, walk.frame_pointer_steps), (Stop::Root, len as usize, 0));
        assert_eq!(ours[1..walk.len], theirs.map(|it| it as u64)[1..walk.len]);
    }
    let (_alone, (go, wait)) = (support::alone(), mpsc::channel());
    let old = thread::Builder::new().stack_size(8 << 20).spawn(move || wait.recv().map(descend));
    backtrace::init().unwrap();
    go.send(40).unwrap();
    old.unwrap().join().unwrap().unwrap();
}

#[test]
fn frames_keep_their_names_after_another_library_takes_their_address() {
    let (_alone, folder) = (support::alone(), tempfile::tempdir().unwrap());
    backtrace::init().unwrap();
    let plain = ["short_name", "a_name_that_is_much_longer"].map(|name| {
        let source = format!("static void {name}(void (*f)(void)) {{ f(); }} void run(void (*f)(void)) {{ {name}(f); }}");
        (name, library(folder.path(), name, &source, &["-O0", "-Wl,--build-id=none"]))
    });
    for (name, frames) in plain.map(|(name, path)| (name, (run_in(&path), taken().1).1)) {
        assert!(names(&frames).contains(&format!("run;{name};take")), "{}", names(&frames));
    }

    let source = "__attribute__((noinline)) static void NAME(void (*f)(void)) { f(); __asm__ volatile(\"\"); }
        void run(void (*f)(void)) { NAME(f); __asm__ volatile(\"\"); }
        const char changes_the_build_id[] = \"NAME\";";
    let paths = ["in_a", "in_b"]
        .map(|name| library(folder.path(), name, &source.replace("NAME", name), &[]));
    // Another test's thread may map memory in between.
    let mut tries = (0..20).map(|_| [0, 1, 0].map(|turn| (run_in(&paths[turn]), taken().1)));
    let stacks = tries.find(|it| it[0].0 == it[1].0).expect("both are loaded at one address");
    for ((_, frames), name) in
        stacks.iter().zip(["run;in_a;take", "run;in_b;take", "run;in_a;take"])
    {
        assert!(names(frames).contains(name), "{}", names(frames));
    }

    let place = backtrace::locate(stacks[1].1[1]).unwrap();
    fs::copy(folder.path().join("in_a"), folder.path().join("in_b")).unwrap();
    let refusal =
        Symbolizer::new().location(&folder.path().join("in_b"), place.build_id(), place.address());
    assert!(refusal.unwrap_err().to_string().contains("in_b has no names: it is not the file"));
}

#[test]
fn constructors_and_lazy_binding_are_walked_through() {
    let (_alone, folder) = (support::alone(), tempfile::tempdir().unwrap());
    backtrace::init().unwrap();
    let call =
        format!("((void (*)(void)){:#x})(); __asm__ volatile(\"\");", take as *const () as usize);
    let constructor = format!(
        "__attribute__((constructor)) static void first(void) {{ {call} }} void run() {{}}"
    );
    let resolver = format!(
        "static void chosen(void) {{}} static void *choose(void) {{ {call} return chosen; }}
         void bound(void) __attribute__((ifunc(\"choose\"))); void run() {{ bound(); __asm__ volatile(\"\"); }}"
    );
    for (name, source, calls) in [
        ("a", constructor, ["dlopen", "first;take"]),
        ("b", resolver, ["run_in;run;", "bound;take"]),
    ] {
        run_in(&library(folder.path(), name, &source, &["-Wl,-z,lazy"]));
        let (walk, frames) = taken();
        assert!(
            walk.stop == Stop::Root && calls.iter().all(|it| names(&frames).contains(it)),
            "{walk:?} {}",
            names(&frames)
        );
    }
}

#[test]
fn a_handler_walks_while_libraries_come_and_go() {
    static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    extern "C" fn count(_: c_int, _: &libc::siginfo_t, context: &SignalContext) {
        let walk = backtrace::interrupted(context, &mut [0; 64]);
        COUNTS[usize::from(walk.stop == Stop::Root)].fetch_add(1, Relaxed);
    }
    let (_alone, folder) = (support::alone(), tempfile::tempdir().unwrap());
    let source = "void run() { for (int i = 0; i < 20000; i++) __asm__ volatile(\"\"); }";
    let (path, is_done) = (library(folder.path(), "a", source, &[]), AtomicBool::new(false));
    backtrace::init().unwrap();
    install(libc::SIGPROF, count);
    thread::scope(|scope| {
        let (tell, loader) = mpsc::channel();
        let (path, is_done) = (&path, &is_done);
        scope.spawn(move || {
            let stack = Vec::leak(vec![0u8; 256 << 10]);
            let stack = libc::stack_t {
                ss_sp: stack.as_mut_ptr().cast(),
                ss_flags: 0,
                ss_size: stack.len(),
            };
            // SAFETY: the stack is never freed.
            tell.send(unsafe {
                (libc::sigaltstack(&stack, ptr::null_mut()), libc::pthread_self()).1
            })
            .unwrap();
            while !is_done.load(Relaxed) {
                run_in(path);
            }
        });
        let loader = loader.recv().unwrap();
        while COUNTS.iter().map(|it| it.load(Relaxed)).sum::<u64>() < 1000 {
            // SAFETY: the thread lives until `is_done`.
            unsafe { libc::pthread_kill(loader, libc::SIGPROF) };
            thread::sleep(std::time::Duration::from_micros(300));
        }
        is_done.store(true, Relaxed);
    });
    let [cut, whole] = COUNTS.each_ref().map(|it| it.load(Relaxed));
    // The code that a linker adds to a library's start and end has no rules.
    assert!(whole > 9 * cut, "{whole} whole and {cut} cut");
}

/// The stack that a `SIGSEGV` handler finds when a forked child does `fault`.
fn stack_at(fault: fn()) -> (Walk, Vec<u64>) {
    static PIPE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn report(_: c_int, _: &libc::siginfo_t, context: &SignalContext) {
        let mut frames = [0; 64];
        let found = (backtrace::interrupted(context, &mut frames), frames);
        // SAFETY: the value is that long.
        unsafe {
            libc::_exit(libc::write(
                PIPE.load(Relaxed) as c_int,
                (&raw const found).cast(),
                size_of_val(&found),
            ) as c_int)
        }
    }
    let (_alone, mut ends, mut stack) = (support::alone(), [0; 2], vec![0u8; 256 << 10]);
    backtrace::init().unwrap();
    // SAFETY: the child makes only system calls, and writes one value of the type that is read.
    let (walk, frames) = unsafe {
        libc::pipe(ends.as_mut_ptr());
        PIPE.store(ends[1] as u64, Relaxed);
        let child = libc::fork();
        if child == 0 {
            let stack = libc::stack_t {
                ss_sp: stack.as_mut_ptr().cast(),
                ss_flags: 0,
                ss_size: stack.len(),
            };
            libc::sigaltstack(&stack, ptr::null_mut());
            install(libc::SIGSEGV, report);
            fault();
        }
        libc::close(ends[1]);
        let mut found = mem::MaybeUninit::<(Walk, [u64; 64])>::uninit();
        assert_eq!(
            libc::read(ends[0], found.as_mut_ptr().cast(), size_of_val(&found)),
            size_of_val(&found) as isize
        );
        libc::waitpid(child, ptr::null_mut(), 0);
        found.assume_init()
    };
    (walk, frames[..walk.len].to_vec())
}

#[test]
fn an_overflowed_stack_has_its_frames() {
    #[inline(never)]
    fn endless(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX { 0 } else { black_box(endless(depth + 1)) + 1 }
    }
    let (walk, frames) = stack_at(|| _ = endless(0));
    assert_eq!((walk.stop, walk.len), (Stop::Full, 64));
    assert!(names(&frames).matches("endless").count() >= 62, "{}", names(&frames));
}

#[test]
fn a_call_through_null_has_its_callers() {
    #[inline(never)]
    fn culprit() {
        // SAFETY: none. The fault is what is tested.
        unsafe { mem::transmute::<usize, fn()>(black_box(0))() };
        black_box(0);
    }
    let (walk, frames) = stack_at(culprit);
    assert!(
        walk.stop == Stop::Root && names(&frames).ends_with("culprit;0x0"),
        "{walk:?} {}",
        names(&frames)
    );
}
