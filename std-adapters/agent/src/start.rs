//! Joining the recorder, when a program starts.

use core::{
    ffi::{CStr, c_int},
    ptr,
    sync::atomic::Ordering::Relaxed,
};

use sigring_probe::{
    clock::Settings,
    code::ModuleObserver,
    config::{AgentConfig, VARIABLE},
    handler::Probe,
    maps::Mapping,
    shm::Channel,
    sys::{self, Fd, syscall},
};

use crate::{
    control_socket::ControlSocket,
    errno, handler,
    interpose::environment,
    lifecycle,
    next::{self, Strings},
    signals::{actions, thread_state::ThreadSignalState},
    state::{self, Attachment, LOCAL_PID, OWNER},
};

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, Strings, Strings) = start;

/// Linked to run before every other constructor, libc's too, so `getenv` may not work yet.
unsafe extern "C" fn start(_: c_int, _: Strings, environment: Strings) {
    errno::keeping(|| {
        #[cfg(feature = "causal")]
        crate::interpose::synchronization::prepare();
        // Without glibc, as in a child built for musl, `environment` is not even passed.
        if !next::resolve_all() {
            return;
        }
        LOCAL_PID.store(sys::process_id(), Relaxed);
        // SAFETY: the loader passes the environment, and `after_fork` stays loaded.
        let text = unsafe {
            next::__register_atfork(None, None, Some(after_fork), ptr::null_mut());
            environment::remember_own_path();
            environment::value(environment, VARIABLE)
        };
        let Some((pid, attachment)) = text.and_then(AgentConfig::parse).and_then(accept) else {
            return;
        };
        #[cfg(feature = "causal")]
        if !crate::causal::prepare() {
            return;
        }
        if ThreadSignalState::prepare(lifecycle::end_thread) && actions::prepare(handler::on_signal)
        {
            // SAFETY: the loader runs this once.
            let attachment = unsafe { state::attach(attachment) };
            attachment.probe.code.scan(&attachment.probe.channel, attachment);
            lifecycle::begin_program(&attachment.probe, pid);
            #[cfg(feature = "causal")]
            crate::causal::begin_thread(None);
        }
    });
}

unsafe extern "C" fn after_fork() {
    errno::keeping(lifecycle::after_fork);
}

impl ModuleObserver for Attachment {
    /// While libc has no environment, no constructor has run, and all that is mapped came with the
    /// program. Before glibc 2.34, libpthread's comes first and ours in its turn.
    fn is_permanent(&self, code: &Mapping<'_>) -> bool {
        // SAFETY: both only read a value.
        let (is_first, entry) =
            unsafe { (next::environ.is_null(), libc::getauxval(libc::AT_ENTRY)) };
        is_first
            || [entry, libc::getauxval as *const () as u64]
                .iter()
                .any(|it| code.addresses.contains(it))
    }

    fn is_new(&self, path: &CStr) {
        self.socket.send_module(path);
    }
}

/// Our process id as the recorder sees it, and the attachment.
fn accept(config: AgentConfig<'_>) -> Option<(u32, Attachment)> {
    let size = Channel::size(config.lanes)?;
    let socket = ControlSocket::new(config.socket);
    let (pid, file) = open_through_proc(&config, size).or_else(|| socket.request_shm())?;
    let memory = sys::map(size, libc::PROT_READ | libc::PROT_WRITE, Some(&file)).ok()?;
    // SAFETY: the advice covers our own mapping, which is never unmapped. The recorder sealed the
    // file against shrinking.
    let channel = unsafe {
        // The mapping keeps the lock, also in forks, so the recorder knows when the last has gone.
        let _ = syscall!(SYS_flock, file.0, libc::LOCK_SH | libc::LOCK_NB);
        let _ = syscall!(SYS_madvise, memory.cast::<u8>().as_ptr(), size, libc::MADV_DONTDUMP);
        Channel::attach(memory, config.lanes)?
    };
    let settings = Settings::new(config.source, config.period);
    let probe = Probe::new(channel.with_owner(&OWNER), settings).ok()?;
    (!channel.control.is_stopped())
        .then_some((pid, Attachment { probe, shared_memory: memory, socket }))
}

fn open_through_proc(config: &AgentConfig<'_>, size: usize) -> Option<(u32, Fd)> {
    let mut path = [0; 40];
    let path = config.path(&mut path)?;
    // The recorder may be gone, and its process id in use again.
    sys::status(path).ok().filter(|it| it.st_ino == config.inode && it.st_size as usize == size)?;
    Some((lifecycle::pid_in_proc()?, Fd::open(path, libc::O_RDWR).ok()?))
}
