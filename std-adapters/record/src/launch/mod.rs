//! Starting another program with the preload library, and with this process as its collector. The
//! ring is shared memory, so a crash of the program loses nothing.

mod control_socket;
mod group_signals;
mod preload;
pub mod program;
mod robust_futex;
mod signals;
mod socket_path;

use std::{
    ffi::OsStr,
    fs::File,
    io, mem,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt, process::ExitStatusExt},
    },
    process::{self, Command, ExitStatus},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread::{self, Scope, ScopedJoinHandle},
};

use sigring_probe::{
    config::{AgentConfig, VARIABLE},
    own_glibc, seccomp,
    shm::Channel,
};
use sigring_sampler::{
    Error, Options, clock_choice::ClockChoice, collector::Collector, memory::ChannelMemory,
    usage::CpuTime, wall::WallSampler,
};

use control_socket::ControlSocket;
pub use preload::is_library;
use signals::SignalForwarder;

/// All is ready for the program to start, as often as the caller likes.
pub struct Launcher<'a> {
    pub channel: Channel<'a>,
    pub collector: Collector<'a>,
    pub clock: &'a ClockChoice,
    pub command: &'a mut Command,
    pub forwarder: &'a mut SignalForwarder,
    /// The shared memory, on which each attached process holds a lock, and its inode.
    pub memory: (&'a File, u64),
    /// What the report should say about the program.
    pub remarks: Vec<String>,
    started: mpsc::Sender<u32>,
}

impl Launcher<'_> {
    /// Returns the program's id. Its end wakes the collector.
    pub fn start(&mut self) -> Result<u32, Error> {
        let child = self.command.spawn();
        let child = child.map_err(|source| Error::CannotRun {
            program: self.command.get_program().into(),
            source,
        })?;
        let _ = self.started.send(child.id());
        Ok(child.id())
    }

    /// Passes signals on to the program. Once that has ended, gives its status, and its CPU time with
    /// that of the children that it waited for.
    pub fn poll_program(&mut self, pid: u32) -> Result<Option<(ExitStatus, CpuTime)>, Error> {
        self.forwarder.pass_on(pid);
        let mut status = 0;
        // SAFETY: `rusage` is plain data.
        let mut usage = unsafe { mem::zeroed() };
        // SAFETY: both pointers are writable.
        match unsafe {
            libc::wait4(pid as libc::pid_t, &raw mut status, libc::WNOHANG, &raw mut usage)
        } {
            -1 => Err(Error::during("wait for the program")(io::Error::last_os_error())),
            0 => Ok(None),
            _ => Ok(Some((ExitStatus::from_raw(status), CpuTime::from_usage(&usage)))),
        }
    }
}

/// Runs `work`, which must see each program that it starts to its end.
pub fn with_launcher<T>(
    mut command: Command,
    options: Options,
    library: &[u8],
    work: impl FnOnce(Launcher<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let program = program::Program::find(&command)?;
    let remarks = Vec::from_iter(program.check_preloadable()?);
    // Before the first thread starts, which the choice of the clock takes.
    let mut forwarder = SignalForwarder::install(&mut command)?;
    let clock = ClockChoice::new(options)?;

    let library = preload::extract(library)?;
    let (memory, file) =
        ChannelMemory::shared().map_err(Error::during("create the shared ring"))?;
    let memory = Arc::new(memory);
    let channel = memory.channel();
    let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
    let inode = file.metadata().map_err(Error::during("examine the shared ring"))?.ino();
    // Without a socket, what would have come through it is reported as missing.
    let socket = socket_path::prepare(&library.with_file_name(""), inode);
    let socket = ControlSocket::open(socket, path.clone()).ok();
    let config = AgentConfig {
        path: &path,
        inode,
        lanes: memory.lanes,
        period: clock.settings.period,
        source: clock.settings.source,
        safety: clock.settings.safety,
        seccomp_filters: seccomp::filter_count(),
        socket: socket.as_ref().and_then(|socket| socket.path.to_str()).unwrap_or_default(),
    };
    let mut preload = library.into_os_string();
    let others = program::variable(&command, "LD_PRELOAD").unwrap_or_default();
    let others = own_glibc::without_addition(others.as_bytes()).split(|byte| b": ".contains(byte));
    // Under another recorder's library as well as ours, the program's time would count twice.
    for other in
        others.map(OsStr::from_bytes).filter(|it| !it.is_empty() && !is_library(it.as_ref()))
    {
        preload.extend([":".as_ref(), other]);
    }
    preload.push(program.preload_addition());
    command.env("LD_PRELOAD", preload).env(VARIABLE, config.to_string());
    raise_file_limit(&mut command);

    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _shutdown = OnDrop(|| {
            socket.iter().for_each(ControlSocket::shut);
            is_over.store(true, Relaxed);
            signals::end_wait();
        });
        spawn(scope, || socket.iter().for_each(ControlSocket::serve_until_shut))?;
        spawn(scope, || {
            robust_futex::hold(channel.control, || {
                while !is_over.load(Relaxed) {
                    signals::wait();
                    channel.wake_collector();
                }
            });
        })?;
        let (started, programs) = mpsc::channel();
        spawn(scope, move || {
            for pid in programs {
                watch_for_end(pid);
                channel.wake_collector();
            }
        })?;
        let (mut cursors, inbox) =
            (Vec::new(), || socket.as_ref().map_or(Vec::new(), ControlSocket::take_files));
        let mut collector = Collector::new(channel, &mut cursors, &inbox);
        let wall = || WallSampler::start(Arc::clone(&memory), clock.settings.period, None);
        collector.wall =
            options.has_wall.then(wall).transpose().map_err(Error::during("start a thread"))?;
        let (clock, command, forwarder, memory) =
            (&clock, &mut command, &mut forwarder, (&file, inode));
        work(Launcher { channel, collector, clock, command, forwarder, memory, remarks, started })
    })
}

pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, Error> {
    thread::Builder::new().spawn_scoped(scope, work).map_err(Error::during("start a thread"))
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Blocks until a child has ended, and leaves it to be waited for.
fn watch_for_end(pid: u32) {
    // SAFETY: `siginfo_t` is plain data, and the call only fills it.
    while unsafe {
        libc::waitid(libc::P_PID, pid, &mut mem::zeroed(), libc::WEXITED | libc::WNOWAIT)
    } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

/// Raises our limit on open files, and leaves the program's as it was.
fn raise_file_limit(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    /// The limits before and after the last raise, which outlasts its recording.
    static LAST: Mutex<Option<[libc::rlimit; 2]>> = Mutex::new(None);

    let pair = |limit: libc::rlimit| (limit.rlim_cur, limit.rlim_max);
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: `limit` is writable, and the hook makes only a system call.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            let raised = libc::rlimit { rlim_cur: limit.rlim_max, ..limit };
            let limit = last.filter(|it| pair(it[1]) == pair(limit)).map_or(limit, |it| it[0]);
            *last = Some([limit, raised]);
            libc::setrlimit(libc::RLIMIT_NOFILE, &raised);
            command.pre_exec(move || {
                // An earlier hook may have set a limit of its own.
                let mut now = raised;
                libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut now);
                if pair(now) == pair(raised) {
                    libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
                }
                Ok(())
            });
        }
    }
}
