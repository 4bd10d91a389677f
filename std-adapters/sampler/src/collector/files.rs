//! The modules' files. Each is held while a process may run its code, because the program may
//! delete it, and let go afterwards, so that deleted files do not fill the disk, nor open ones the
//! table of descriptors.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Metadata},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, OpenOptionsExt},
        },
    },
    path::{Path, PathBuf},
    slice,
};

use hashbrown::{HashMap, HashSet};
use sigring_probe::{
    maps,
    shm::module::{Description, change_stamp},
    sys,
};

use crate::{memory::memory_file, procfs};

pub const VDSO: &[u8] = b"[vdso]";
/// Files that nobody uses stay open for the next process, whose names then cost nothing to load.
const MAX_IDLE: usize = 48;

/// Each file is open here and in the symbolizer, perhaps with a debug file, and others are on their
/// way to both. An eighth of the limit leaves descriptors to save a profile, and for a program that
/// samples itself.
pub fn max_held_files() -> usize {
    let limit = sys::limit(libc::RLIMIT_NOFILE).unwrap_or(1024);
    (limit / 8).clamp(8, 1 << 16) as usize
}

/// An inode's number and the file's name. That is all that a process and we are sure to agree on.
type Key = (u32, OsString);

fn key(inode: u64, path: &[u8]) -> Key {
    (inode as u32, Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default().into())
}

struct Held {
    file: File,
    users: HashSet<u32>,
    modules: Vec<u32>,
    /// The review before which it was last handed over or sampled.
    seen_in: u64,
    /// The same moment, by [`Files::uses`].
    last_use: u64,
}

#[derive(Default)]
pub struct Files {
    held: HashMap<Key, Held>,
    /// The modules that are open. One whose file was not found has no key.
    by_module: HashMap<u32, Option<Key>>,
    reviews: u64,
    /// Counts each time that a file is handed over or sampled.
    uses: u64,
    /// That count at the last trim.
    trimmed_at: u64,
    max_held: usize,
}

impl Files {
    pub fn new() -> Self {
        Self { max_held: max_held_files(), ..Self::default() }
    }

    /// Keeps a file that a process has handed over.
    pub fn receive(&mut self, pid: u32, file: File) {
        let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if let (Ok(path), Ok(metadata)) = (path, file.metadata()) {
            // As the maps write it.
            let path = maps::without_deleted(path.as_os_str().as_bytes());
            let path = path.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\\012"[..]);
            self.hold(key(metadata.ino(), &path), file).users.insert(pid);
        }
    }

    fn hold(&mut self, key: Key, file: File) -> &mut Held {
        let (users, modules) = Default::default();
        let new = Held { file, users, modules, seen_in: 0, last_use: 0 };
        let held = self.held.entry(key).or_insert(new);
        self.uses += 1;
        (held.seen_in, held.last_use) = (self.reviews, self.uses);
        held
    }

    /// Notes that a process runs a module, and says whether that is open.
    pub fn is_open_for(&mut self, module: u32, pid: u32) -> bool {
        let Some(key) = self.by_module.get(&module) else { return false };
        if let Some(held) = key.as_ref().and_then(|key| self.held.get_mut(key)) {
            held.users.insert(pid);
            self.uses += 1;
            (held.seen_in, held.last_use) = (self.reviews, self.uses);
        }
        true
    }

    /// Whether or not it succeeds, the module counts as open.
    pub fn open(
        &mut self,
        module: u32,
        description: &Description<'_>,
        pid: u32,
    ) -> io::Result<File> {
        self.by_module.insert(module, None);
        if description.path == VDSO {
            return copy_vdso();
        }
        let key = key(description.inode, description.path);
        let file = match self.held.get(&key) {
            Some(held) => held.file.try_clone()?,
            None => find(description, pid)?,
        };
        let metadata = file.metadata()?;
        let modified = change_stamp(metadata.mtime(), metadata.mtime_nsec());
        if ![0, modified].contains(&description.modified) {
            return Err(io::Error::other("it was rewritten during the run"));
        }
        let held = self.hold(key.clone(), file.try_clone()?);
        held.users.insert(pid);
        held.modules.push(module);
        self.by_module.insert(module, Some(key));
        Ok(file)
    }

    /// Forgets the users that can take no more samples in their files. Drain the samples next.
    pub fn review(&mut self, is_member: impl Fn(u32) -> bool) {
        self.reviews += 1;
        // Reading a process's maps holds up its own mapping, so a few unloaded files may stay.
        let has_many = self.held.len() > 2 * MAX_IDLE;
        let mut mapped = HashMap::new();
        for ((inode, _), held) in &mut self.held {
            held.users.retain(|pid| is_member(*pid) || !procfs::is_gone(*pid));
            // A file that has just been handed over may not be mapped yet.
            let may_be_unloaded = held.seen_in + 2 <= self.reviews && !held.users.is_empty();
            if may_be_unloaded && (has_many || is_deleted(&held.file)) {
                held.users.retain(|pid| {
                    let inodes = mapped.entry(*pid).or_insert_with(|| procfs::mapped_inodes(*pid));
                    inodes.as_ref().is_none_or(|inodes| inodes.contains(inode))
                });
            }
        }
    }

    /// With too many files, lets go of those that cost least to lose, and returns their modules. A
    /// later sample opens one again, unless it has been deleted by then.
    pub fn trim(&mut self) -> Vec<u32> {
        if self.held.len() <= self.max_held {
            return Vec::new();
        }
        let mut files: Vec<_> = self.held.iter().collect();
        files.sort_by_cached_key(|(_, held)| {
            (held.last_use > self.trimmed_at || is_deleted(&held.file), held.last_use)
        });
        files.truncate(files.len() - self.max_held * 3 / 4);
        let keys: HashSet<Key> = files.into_iter().map(|(key, _)| key.clone()).collect();
        self.trimmed_at = self.uses;
        self.remove(|key, _| keys.contains(key))
    }

    /// Lets go of the files that are no longer needed, and returns their modules.
    pub fn release(&mut self) -> Vec<u32> {
        let is_idle = |held: &Held| held.users.is_empty();
        let mut idle: Vec<_> =
            self.held.iter().filter(|(_, it)| is_idle(it) && !it.modules.is_empty()).collect();
        idle.sort_unstable_by_key(|(_, held)| u64::MAX - held.last_use);
        let kept = idle.into_iter().filter(|(_, held)| !is_deleted(&held.file)).take(MAX_IDLE);
        let kept: HashSet<Key> = kept.map(|(key, _)| key.clone()).collect();
        self.remove(|key, held| is_idle(held) && !kept.contains(key))
    }

    fn remove(&mut self, is_unwanted: impl Fn(&Key, &Held) -> bool) -> Vec<u32> {
        let released = self.held.extract_if(|key, held| is_unwanted(key, held));
        let modules: Vec<_> = released.flat_map(|(_, held)| held.modules).collect();
        modules.iter().for_each(|module| drop(self.by_module.remove(module)));
        modules
    }
}

fn is_deleted(file: &File) -> bool {
    !file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
}

/// Opens the very file that is mapped, by its path or else through the process.
fn find(description: &Description<'_>, pid: u32) -> io::Result<File> {
    let path = Path::new(OsStr::from_bytes(description.path));
    let with_newlines = path.to_str().map(|path| PathBuf::from(path.replace("\\012", "\n")));
    let through_process = [
        Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path)),
        format!("/proc/{pid}/exe").into(),
    ];
    let entries = |folder| fs::read_dir(format!("/proc/{pid}/{folder}")).into_iter().flatten();
    let in_use = ["map_files", "fd"].into_iter().flat_map(entries).flatten().map(|it| it.path());
    let is_mapped_file =
        |it: Metadata| it.is_file() && procfs::is_same_inode(it.ino(), description.inode);
    let mut candidates =
        [path.into()].into_iter().chain(with_newlines).chain(through_process).chain(in_use);
    let found = candidates.find(|path| fs::metadata(path).is_ok_and(is_mapped_file));
    let found = found.ok_or_else(|| io::Error::other("it was deleted or replaced"))?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(found)
}

/// Every process has the same vDSO, so ours stands in for theirs.
fn copy_vdso() -> io::Result<File> {
    let mut found = None;
    maps::visit_own(&mut [0; 4096], |it| {
        found = found.take().or((it.path == VDSO).then_some(it.addresses))
    })
    .map_err(io::Error::from_raw_os_error)?;
    let vdso = found.ok_or(io::ErrorKind::NotFound)?;
    let mut file = memory_file(c"vdso")?;
    // SAFETY: the kernel keeps the vDSO mapped, readable and unchanged.
    let bytes =
        unsafe { slice::from_raw_parts(vdso.start as *const u8, (vdso.end - vdso.start) as usize) };
    file.write_all(bytes).map(|()| file)
}
