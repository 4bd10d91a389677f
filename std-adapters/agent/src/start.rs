//! Joining the recorder, when a program starts.

use core::{
    ffi::{CStr, c_int},
    ptr::{self, NonNull},
    sync::atomic::Ordering::Relaxed,
};

use sigring_probe::{
    clock::Settings,
    code::ModuleObserver,
    config::{AgentConfig, VARIABLE},
    handler::Probe,
    seccomp,
    shm::Channel,
    sys::{self, Fd, syscall},
    thread_name::RENAMES,
    vdso,
};

use crate::{
    control_socket::ControlSocket,
    errno, handler,
    interpose::{self, environment},
    lifecycle,
    next::{self, Strings},
    signals::{actions, thread_state::ThreadSignalState},
    state::{self, Attachment, HARMLESS_FILTERS, LOCAL_PID, OWNER},
};

/// Under a limit on its address space, a program is sampled only if we take under one part in this many.
const MAX_SHARE_OF_ADDRESS_SPACE: u64 = 16;

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, Strings, Strings) = start;

/// Linked to run before every other constructor, libc's too, so `getenv` may not work yet.
unsafe extern "C" fn start(_: c_int, _: Strings, environment: Strings) {
    errno::keeping(|| {
        #[cfg(feature = "causal")]
        interpose::prepare_hand_overs();
        interpose::syscall::prepare();
        // Without glibc, as in a child built for musl, `environment` is not even passed.
        if !next::resolve_all() {
            return;
        }
        next::resolve_newer();
        // SAFETY: the loader passes the environment.
        let text = unsafe {
            environment::remember_own_path();
            environment::value(environment, VARIABLE)
        };
        let accepted = text.and_then(AgentConfig::parse).and_then(accept);
        if !state::has_detached() {
            LOCAL_PID.store(sys::process_id(), Relaxed);
            // SAFETY: both functions stay loaded.
            unsafe {
                next::__register_atfork(Some(before_fork), None, Some(after_fork), ptr::null_mut())
            };
        }
        let Some((pid, attachment)) = accepted else { return };
        #[cfg(feature = "causal")]
        if !crate::causal::prepare() {
            return;
        }
        if ThreadSignalState::prepare(lifecycle::end_thread) && actions::prepare(handler::on_signal)
        {
            vdso::enable();
            // The wrappers of causal profiling read the exact time twice for each call.
            #[cfg(feature = "causal")]
            vdso::allow_counter();
            RENAMES.watch();
            // SAFETY: the loader runs this once.
            let attachment = unsafe { state::attach(attachment) };
            attachment.probe.code.scan(&attachment.probe.channel, attachment);
            if !attachment.is_before_constructors() {
                actions::reinstall_all();
            }
            lifecycle::begin_program(&attachment.probe, pid);
            #[cfg(feature = "causal")]
            crate::causal::begin_thread(None, || {});
        }
    });
}

unsafe extern "C" fn before_fork() {
    #[cfg(feature = "causal")]
    crate::causal::before_fork();
    lifecycle::before_fork();
}

unsafe extern "C" fn after_fork() {
    errno::keeping(lifecycle::after_fork);
    #[cfg(feature = "causal")]
    crate::causal::after_fork();
}

impl ModuleObserver for Attachment {
    /// libc's constructor sets the environment. Before glibc 2.34, libpthread's comes first and ours in
    /// its turn.
    fn is_before_constructors(&self) -> bool {
        // SAFETY: only a value is read.
        unsafe { next::environ.is_null() }
    }

    fn is_new(&self, path: &CStr) {
        self.socket.send_module(path);
    }
}

/// Our process id as the recorder sees it, and the attachment.
fn accept(config: AgentConfig<'_>) -> Option<(u32, Attachment)> {
    let size = Channel::size(config.lanes)?;
    let socket = ControlSocket::new(config.socket);
    // Until every filter is known to be harmless, only calls are made that the loader has made too.
    let (filters, mut file) = (seccomp::filter_count(), open_through_proc(&config, size));
    let mut attached = file.as_ref().and_then(|file| map(file, config.lanes));
    let control = attached.map(|(_, channel)| channel.control);
    HARMLESS_FILTERS.store(filters, Relaxed);
    if filters > config.seccomp_filters {
        control.map(|it| it.sandboxed_processes.fetch_add(1, Relaxed));
        attached.inspect(|(memory, _)| unmap(*memory));
        state::stay_detached();
        return None;
    }
    if sys::limit(libc::RLIMIT_AS)
        .is_ok_and(|limit| limit / MAX_SHARE_OF_ADDRESS_SPACE < size as u64)
    {
        attached.inspect(|(memory, _)| unmap(*memory));
        return None;
    }
    let pid = match attached.and_then(|_| lifecycle::pid_in_proc()) {
        Some(pid) => pid,
        None => {
            attached.inspect(|(memory, _)| unmap(*memory));
            let (pid, memory) = socket.request_shm()?;
            attached = map(file.insert(memory), config.lanes);
            pid
        }
    };
    let ((memory, channel), file) = attached.zip(file)?;
    // SAFETY: the advice covers our own mapping.
    unsafe {
        // The mapping keeps the lock, also in forks, so the recorder knows when the last has gone.
        let _ = syscall!(SYS_flock, file.0, libc::LOCK_SH | libc::LOCK_NB);
        let _ = syscall!(SYS_madvise, memory.cast::<u8>().as_ptr(), size, libc::MADV_DONTDUMP);
    }
    let settings = Settings::new(config.source, config.safety, config.period);
    let probe = Probe::new(channel.with_owner(&OWNER), settings).ok()?;
    (!channel.control.is_stopped())
        .then_some((pid, Attachment { probe, shared_memory: memory, socket }))
}

fn map(file: &Fd, lanes: usize) -> Option<(NonNull<[u8]>, Channel<'static>)> {
    let memory =
        sys::map(Channel::size(lanes)?, libc::PROT_READ | libc::PROT_WRITE, Some(file)).ok()?;
    // SAFETY: the recorder sealed the file against shrinking, and it is unmapped only if unused.
    Some((memory, unsafe { Channel::attach(memory, lanes) }?))
}

fn unmap(memory: NonNull<[u8]>) {
    // SAFETY: it came from `map`, and its channel is not used again.
    unsafe { sys::unmap(memory.as_ptr().cast(), memory.len()) };
}

fn open_through_proc(config: &AgentConfig<'_>, size: usize) -> Option<Fd> {
    let mut path = [0; 40];
    let path = config.path(&mut path)?;
    // The recorder may be gone, and its process id in use again.
    sys::status(path).ok().filter(|it| it.st_ino == config.inode && it.st_size as usize == size)?;
    Fd::open(path, libc::O_RDWR).ok()
}
