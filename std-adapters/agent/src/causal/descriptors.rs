//! Whether a wait on a descriptor was for another of the program's threads.
//!
//! Each direction of a pipe, a socket or an eventfd is a *stream*, with an id that both ends can work
//! out. Wrappers note in the shared memory which streams the program reads and writes. A wait is a
//! hand-over if the program has been seen at the other end.

use core::{
    ffi::c_int,
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_probe::{
    causal::{mix, table::Table},
    shm::causal::{Causal, StreamFact},
    sys::{self, syscall},
};

use super::{Outcome, Thread};
use crate::state;

/// Higher ones are examined at each call.
const CACHED_DESCRIPTORS: usize = 1 << 16;
const ID_MASK: u64 = (1 << StreamFact::ID_BITS) - 1;

/// An entry lasts for one phase, since a descriptor can also be closed where no wrapper sees it.
static CACHE: [AtomicU64; CACHED_DESCRIPTORS] = [const { AtomicU64::new(0) }; CACHED_DESCRIPTORS];
/// The descriptor that each epoll instance reports with each value.
static WATCHED: Table = Table::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A file, a device or a timer.
    Outside = 1,
    /// A pipe, a pair of sockets or an eventfd: the program's own, unless it was inherited.
    Private,
    /// A socket with an address: someone else's, unless the program is seen to hold the other end.
    Addressed,
    /// Anything else.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    kind: Kind,
    incoming: u64,
    outgoing: u64,
}

impl Descriptor {
    const OUTSIDE: Self = Self::new(Kind::Outside, 0, 0);
    const UNKNOWN: Self = Self::new(Kind::Unknown, 0, 0);

    const fn new(kind: Kind, incoming: u64, outgoing: u64) -> Self {
        Self { kind, incoming: incoming & ID_MASK, outgoing: outgoing & ID_MASK }
    }

    pub fn is_outside(self) -> bool {
        self.kind == Kind::Outside
    }

    fn to_word(self, phase: u8) -> u64 {
        u64::from(phase) << 56
            | (self.kind as u64) << 52
            | self.incoming << StreamFact::ID_BITS
            | self.outgoing
    }

    fn from_word(word: u64, phase: u8) -> Option<Self> {
        let kinds = [Kind::Outside, Kind::Private, Kind::Addressed, Kind::Unknown];
        let kind = kinds.into_iter().find(|it| word >> 52 == u64::from(phase) << 4 | *it as u64)?;
        Some(Self::new(kind, word >> StreamFact::ID_BITS, word))
    }
}

/// The descriptor has been closed, or stands for something else now.
#[inline]
pub fn forget(fd: c_int) {
    CACHE.get(fd as usize).filter(|it| it.load(Relaxed) != 0).inspect(|it| it.store(0, Relaxed));
}

/// An epoll instance may be changed through one descriptor and waited on through a duplicate, as in
/// tokio. So a value is also looked up alone.
fn watch_keys(poller: c_int, data: u64) -> [u64; 2] {
    [poller as u64 + 2, 1].map(|poller| mix(poller, data))
}

pub fn watch(poller: c_int, data: u64, fd: c_int) {
    watch_keys(poller, data).into_iter().for_each(|key| WATCHED.insert(key, fd as u32));
}

pub fn watched(poller: c_int, data: u64) -> Option<c_int> {
    watch_keys(poller, data).into_iter().find_map(|key| WATCHED.get(key)).map(|fd| fd as c_int)
}

/// What the program's processes know of their streams.
#[derive(Clone, Copy)]
pub struct Streams(&'static Causal);

impl Streams {
    #[inline]
    pub fn of(thread: &Thread) -> Self {
        Self(thread.probe.channel.causal)
    }

    fn note(self, fact: StreamFact, stream: u64) {
        self.0.streams.insert(fact.about(stream), 0);
    }

    fn knows(self, fact: StreamFact, stream: u64) -> bool {
        self.0.streams.get(fact.about(stream)).is_some()
    }

    /// With no system call.
    #[inline]
    pub fn cached(self, fd: c_int) -> Option<Descriptor> {
        Descriptor::from_word(
            CACHE.get(fd as usize)?.load(Relaxed),
            self.0.phase.load(Relaxed) as u8,
        )
    }

    #[inline]
    pub fn describe(self, fd: c_int) -> Descriptor {
        self.cached(fd).or_else(|| self.examine_and_cache(fd)).unwrap_or(Descriptor::UNKNOWN)
    }

    /// Before a read or a write.
    #[inline]
    pub fn note_use(self, descriptor: Descriptor, direction: Direction) {
        match direction {
            Direction::In => self.note(StreamFact::Read, descriptor.incoming),
            Direction::Out => self.note(StreamFact::Written, descriptor.outgoing),
        }
    }

    /// The program has connected or sent to this socket address.
    pub fn note_destination(self, address: &[u8]) {
        self.note(StreamFact::Written, endpoint(address, false));
    }

    pub fn note_pair(self, fds: [c_int; 2]) {
        let _entered = state::enter();
        if let [Some(one), Some(other)] = fds.map(|fd| status(fd).map(|it| it.st_ino)) {
            self.0.streams.insert(StreamFact::Paired.about(one), other as u32);
            self.0.streams.insert(StreamFact::Paired.about(other), one as u32);
        }
    }

    /// What ended a wait to read or to write.
    pub fn outcome(self, descriptor: Descriptor, direction: Direction) -> Outcome {
        let Descriptor { kind, incoming, outgoing } = descriptor;
        let is_seen = || match direction {
            Direction::In => self.knows(StreamFact::Written, incoming),
            Direction::Out => self.knows(StreamFact::Read, outgoing),
        };
        match kind {
            Kind::Outside => Outcome::Unaided,
            Kind::Unknown => Outcome::Hidden,
            _ if is_seen() => Outcome::Woken,
            Kind::Private if self.knows(StreamFact::Inherited, outgoing) => Outcome::Unaided,
            Kind::Addressed if !self.knows(StreamFact::Held, incoming) => Outcome::Unaided,
            Kind::Private | Kind::Addressed => Outcome::Hidden,
        }
    }

    /// `None` for what is not open, or not connected yet.
    #[cold]
    #[inline(never)]
    fn examine_and_cache(self, fd: c_int) -> Option<Descriptor> {
        let _entered = state::enter()?;
        let (mode, inode) = status(fd).map(|it| (it.st_mode, it.st_ino))?;
        let descriptor = match mode & libc::S_IFMT {
            libc::S_IFIFO => Descriptor::new(Kind::Private, inode, inode),
            libc::S_IFSOCK => self.examine_socket(fd, inode)?,
            _ => examine_other(fd, mode),
        };
        let word = descriptor.to_word(self.0.phase.load(Relaxed) as u8);
        CACHE.get(fd as usize).inspect(|entry| entry.store(word, Relaxed));
        Some(descriptor)
    }

    #[inline(never)]
    fn examine_socket(self, fd: c_int, inode: u64) -> Option<Descriptor> {
        const FAMILY: usize = size_of::<libc::sa_family_t>();
        let (mut own, mut peer) = ([0; 128], [0; 128]);
        let own = socket_name(const { sys::listed(libc::SYS_getsockname) }, fd, &mut own)?;
        let peer = socket_name(const { sys::listed(libc::SYS_getpeername) }, fd, &mut peer);
        if own.len() <= FAMILY && peer.is_some_and(|peer| peer.len() <= FAMILY) {
            let other = self.0.streams.get(StreamFact::Paired.about(inode));
            return Some(Descriptor::new(Kind::Private, other.map_or(!inode, u64::from), inode));
        }
        let is_datagram = socket_option(fd, libc::SO_TYPE)? == libc::SOCK_DGRAM;
        let Some(peer) = peer.filter(|_| !is_datagram) else {
            let is_ready = is_datagram || socket_option(fd, libc::SO_ACCEPTCONN)? != 0;
            let outgoing = peer.map_or(inode, |peer| endpoint(peer, false));
            return is_ready
                .then(|| Descriptor::new(Kind::Addressed, endpoint(own, false), outgoing));
        };
        // The clients of a Unix socket have no names, so their processes tell them apart.
        let client = match (own.len(), peer.len()) {
            (..=FAMILY, _) => sys::process_id(),
            (_, ..=FAMILY) => socket_option(fd, libc::SO_PEERCRED)? as u32,
            _ => 0,
        };
        let stream =
            |from, to| mix(mix(endpoint(from, true), client.into()), endpoint(to, true)) >> 32;
        self.note(StreamFact::Held, stream(own, peer));
        Some(Descriptor::new(Kind::Addressed, stream(peer, own), stream(own, peer)))
    }
}

#[inline(never)]
fn examine_other(fd: c_int, mode: libc::mode_t) -> Descriptor {
    let (mut path, mut link) = ([0; 32], [0; 32]);
    let path = sys::descriptor_path(fd, &mut path);
    match path.and_then(|path| sys::read_link(path, &mut link).ok()) {
        // All eventfds have one inode, but threads and forks share the number.
        Some(b"anon_inode:[eventfd]") => {
            let id = mix(1, fd as u64) >> 32;
            Descriptor::new(Kind::Private, id, id)
        }
        Some(b"anon_inode:[timerfd]" | b"anon_inode:inotify") => Descriptor::OUTSIDE,
        Some(link) if link.starts_with(b"anon_inode:") => Descriptor::UNKNOWN,
        None if mode & libc::S_IFMT == 0 => Descriptor::UNKNOWN,
        _ => Descriptor::OUTSIDE,
    }
}

/// An id for a socket address. A socket that is bound to a port may have any of this machine's hosts.
fn endpoint(address: &[u8], with_host: bool) -> u64 {
    let part = |range| address.get(range).unwrap_or_default();
    let family = address.first_chunk().map(|family| c_int::from(u16::from_ne_bytes(*family)));
    // The end of an IPv6 address is the IPv4 address that is mapped into it.
    let (name, host) = match family {
        Some(libc::AF_INET) => (part(2..4), part(4..8)),
        Some(libc::AF_INET6) => (part(2..4), part(20..24)),
        _ => match part(2..address.len()) {
            name @ [0, ..] => (name, &[][..]),
            path => (path.split(|byte| *byte == 0).next().unwrap_or_default(), &[][..]),
        },
    };
    let host = if with_host { host } else { &[] };
    name.iter().chain(host).fold(2, |hash, byte| mix(hash, (*byte).into())) >> 32
}

fn status(fd: c_int) -> Option<libc::stat> {
    // SAFETY: `stat` is plain data with the kernel's layout, and the path ends in a zero byte.
    unsafe {
        let mut status = mem::zeroed();
        let flags = libc::AT_EMPTY_PATH;
        syscall!(SYS_newfstatat, fd, c"".as_ptr(), &raw mut status, flags).ok().map(|_| status)
    }
}

fn socket_name(call: libc::c_long, fd: c_int, into: &mut [u8; 128]) -> Option<&[u8]> {
    let mut len = into.len() as libc::socklen_t;
    // SAFETY: both calls write at most `len` bytes.
    unsafe { sys::call(call, [fd as usize, into.as_mut_ptr() as usize, &raw mut len as usize]) }
        .ok()?;
    into.get(..len as usize)
}

/// Its first integer.
fn socket_option(fd: c_int, option: c_int) -> Option<c_int> {
    let (mut value, mut len) = (0, size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the call writes at most `len` bytes.
    unsafe { syscall!(SYS_getsockopt, fd, libc::SOL_SOCKET, option, &raw mut value, &raw mut len) }
        .ok()?;
    Some(value)
}
