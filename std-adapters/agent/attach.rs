//! Joining the recorder: when a program starts, and again in each forked child.

use core::{
    cell::UnsafeCell,
    ffi::{CStr, c_int},
    mem::{self, MaybeUninit},
    num::NonZeroU32,
    ptr,
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
};

use sigring_core::ring::record::Owner;

use crate::{
    interpose::{actions, environment, threads},
    next::{self, Strings},
    notes,
    probe::{
        clock::Settings,
        handler::Probe,
        invitation::{Invitation, VARIABLE},
        sys::{self, Fd},
        wire::{Channel, PID_BITS},
    },
};

struct Attachment {
    probe: UnsafeCell<MaybeUninit<Probe<'static>>>,
    is_set: AtomicBool,
}

// SAFETY: `probe` is written once, before `is_set`, and only read after it.
unsafe impl Sync for Attachment {}

static ATTACHMENT: Attachment =
    Attachment { probe: UnsafeCell::new(MaybeUninit::uninit()), is_set: AtomicBool::new(false) };
static OWNER: Owner = Owner::new(NonZeroU32::MAX);
/// See `Note::image`. It changes only while the process has one thread.
static IMAGE: AtomicU32 = AtomicU32::new(0);
/// What `getpid` says in the process that `IMAGE` names.
static LOCAL_PID: AtomicU32 = AtomicU32::new(0);

/// The probe, if a recorder was found.
#[inline]
pub fn probe() -> Option<&'static Probe<'static>> {
    // Acquire: pairs with the Release in `start`.
    let is_set = ATTACHMENT.is_set.load(Ordering::Acquire);
    // SAFETY: once set, the probe is initialized and never written again.
    is_set.then(|| unsafe { (*ATTACHMENT.probe.get()).assume_init_ref() })
}

/// False in a child of `vfork`, which shares our memory and must leave it alone.
pub fn is_own_process() -> bool {
    LOCAL_PID.load(Ordering::Relaxed) == sys::process_id()
}

pub fn image() -> u32 {
    IMAGE.load(Ordering::Relaxed)
}

/// Our process id as the recorder sees it.
pub fn pid() -> u32 {
    image() & ((1 << PID_BITS) - 1)
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, Strings, Strings) = start;

/// Linked to run before every other constructor, libc's too, so `getenv` does not work yet.
unsafe extern "C" fn start(_: c_int, _: Strings, environment: Strings) {
    sys::keeping_errno(|| {
        // Without glibc, as in a child built for musl, `environment` is not even passed.
        if !next::resolve_all() {
            return;
        }
        LOCAL_PID.store(sys::process_id(), Ordering::Relaxed);
        // SAFETY: the loader passes the environment, and `after_fork` stays loaded.
        let text = unsafe {
            next::__register_atfork(None, None, Some(after_fork), ptr::null_mut());
            environment::remember_own_path();
            environment::entries(environment).find_map(|entry| {
                entry.to_bytes().strip_prefix(VARIABLE.as_bytes())?.strip_prefix(b"=")
            })
        };
        let Some(probe) = text.and_then(Invitation::parse).and_then(accept) else { return };
        if threads::prepare() && actions::take_over() {
            // SAFETY: the loader runs this once, and nothing reads the probe before `is_set`.
            unsafe { (*ATTACHMENT.probe.get()).write(probe) };
            // Release: pairs with the Acquire in `probe`.
            ATTACHMENT.is_set.store(true, Ordering::Release);
            begin_image();
        }
    });
}

unsafe extern "C" fn after_fork() {
    LOCAL_PID.store(sys::process_id(), Ordering::Relaxed);
    sys::keeping_errno(begin_image);
}

fn accept(invitation: Invitation<'_>) -> Option<Probe<'static>> {
    let mut path = [0; 40];
    let path = invitation.path(&mut path)?;
    let size = Channel::size(invitation.lanes)?;
    // SAFETY: `stat` is plain data, and `path` ends in a zero byte.
    let status = unsafe {
        let mut status: libc::stat = mem::zeroed();
        (libc::stat(path.as_ptr(), &raw mut status) == 0).then_some(status)?
    };
    // The recorder may be gone, and its process id in use again.
    if status.st_ino != invitation.inode || status.st_size as usize != size {
        return None;
    }
    let file = open(path, libc::O_RDWR)?;
    let memory = sys::map(size, libc::PROT_READ | libc::PROT_WRITE, Some(&file)).ok()?;
    // SAFETY: the advice covers our own mapping, which is never unmapped. The recorder sealed the
    // file against shrinking.
    let channel = unsafe {
        libc::madvise(memory.as_ptr().cast(), size, libc::MADV_DONTDUMP);
        Channel::attach(memory, invitation.lanes)?
    };
    let [notes, samples] = [channel.notes, channel.samples].map(|ring| ring.with_owner(&OWNER));
    let settings = Settings::new(invitation.source, invitation.period);
    Probe::new(Channel { notes, samples, ..channel }, settings).ok()
}

pub fn open(path: &CStr, flags: c_int) -> Option<Fd> {
    // SAFETY: `path` ends in a zero byte.
    let fd = unsafe {
        libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags | libc::O_CLOEXEC)
    };
    sys::check(fd).ok().map(|fd| Fd(fd as c_int))
}

/// Gives this process its own identity, so that it owns none of the lanes of its parent or of the
/// program before it, and starts its one thread.
fn begin_image() {
    let Some(probe) = probe() else { return };
    let pid = outer_pid().unwrap_or_else(sys::process_id);
    let slot = probe.channel.control.process(pid);
    let image = slot.images.fetch_add(1, Ordering::Relaxed) << PID_BITS | pid;
    IMAGE.store(image, Ordering::Relaxed);
    OWNER.set(NonZeroU32::new(image).unwrap_or(NonZeroU32::MAX));
    notes::end_epoch();
    notes::send();
    threads::begin(threads::spares_signal(), true);
}

/// In a new process namespace, `getpid` is not the id that `/proc` and the recorder use.
fn outer_pid() -> Option<u32> {
    let mut link = [0; 16];
    // SAFETY: the path ends in a zero byte, and `link` is as long as stated.
    let len =
        unsafe { libc::readlink(c"/proc/self".as_ptr(), link.as_mut_ptr().cast(), link.len()) };
    str::from_utf8(link.get(..usize::try_from(len).ok()?)?).ok()?.parse().ok()
}
