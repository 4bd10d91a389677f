//! Finding out before the run whether the loader will preload a library into a program.

use std::{
    env,
    ffi::{CString, OsStr, OsString},
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    ptr,
};

use object::{
    Architecture, Object, ObjectSymbol, ReadCache,
    read::elf::{ElfFile64, ProgramHeader},
};
use sigring_probe::{own_glibc, script, sys::Fd};
use sigring_sampler::Error;

const NATIVE: Architecture =
    if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

/// The value of an environment variable, as the command will see it.
pub fn variable(command: &Command, name: &str) -> Option<OsString> {
    let set = command.get_envs().find(|(key, _)| *key == name);
    set.map_or_else(|| env::var_os(name), |(_, value)| value.map(OsStr::to_owned))
}

/// The file that the kernel will load: the program, or a script's interpreter.
pub struct Program(PathBuf);

impl Program {
    pub fn find(command: &Command) -> Result<Self, Error> {
        let name = Path::new(command.get_program());
        let folder = command.get_current_dir().unwrap_or(Path::new(""));
        let mut path = if name.as_os_str().as_bytes().contains(&b'/') {
            folder.join(name)
        } else {
            let search = variable(command, "PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
            let is_executable = |path: &PathBuf| {
                fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
            };
            let found = env::split_paths(&search)
                .map(|entry| folder.join(entry).join(name))
                .find(is_executable);
            let source =
                io::Error::new(io::ErrorKind::NotFound, "no such program: not found in PATH");
            found.ok_or(Error::CannotRun { program: name.into(), source })?
        };
        for _ in 0..=script::MAX_SCRIPTS {
            fs::metadata(&path)
                .map_err(|source| Error::CannotRun { program: path.clone(), source })?;
            let Some(next) = interpreter(&path) else { break };
            path = folder.join(next);
        }
        Ok(Self(path))
    }

    /// The one that a process runs.
    pub fn of_process(pid: u32) -> Self {
        Self(format!("/proc/{pid}/exe").into())
    }

    /// Why the loader would preload nothing into it.
    pub fn obstacle(&self) -> Option<&'static str> {
        // Starting the program reports what is wrong with anything else.
        let metadata = fs::metadata(&self.0).ok().filter(|it| it.is_file())?;
        // SAFETY: neither call takes arguments.
        let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
        let has = |bit| metadata.mode() & bit != 0;
        if has(libc::S_ISUID) && metadata.uid() != user {
            Some("it is setuid")
        } else if has(libc::S_ISGID) && metadata.gid() != group {
            Some("it is setgid")
        } else if user != 0 && self.has_capabilities() {
            Some("it has file capabilities, which count as setuid")
        } else {
            File::open(&self.0).ok().and_then(obstacle_in)
        }
    }

    /// Fails for a program that would give an empty profile. Otherwise it may have a remark.
    pub fn check_preloadable(&self) -> Result<Option<String>, Error> {
        if let Some(reason) = self.obstacle() {
            return Err(Error::CannotPreload { program: self.0.clone(), reason });
        }
        let sets_ids =
            |it: fs::Metadata| it.is_file() && it.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
        let remark = || {
            format!("{} is setuid or setgid, and other users cannot profile it", self.0.display())
        };
        Ok(fs::metadata(&self.0).is_ok_and(sets_ids).then(remark))
    }

    /// What `LD_PRELOAD` has to end with.
    pub fn preload_addition(&self) -> &'static str {
        c_path(&self.0).and_then(|path| own_glibc::addition_for(&path)).unwrap_or("")
    }

    fn has_capabilities(&self) -> bool {
        c_path(&self.0).is_some_and(|path| {
            // SAFETY: both strings end in a zero byte, and a size of zero writes nothing.
            unsafe {
                libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0)
                    > 0
            }
        })
    }
}

fn c_path(path: &Path) -> Option<CString> {
    CString::new(path.as_os_str().as_bytes()).ok()
}

fn interpreter(path: &Path) -> Option<PathBuf> {
    let (file, mut line) = (Fd::open_plain(&c_path(path)?)?, script::LINE);
    Some(OsStr::from_bytes(script::interpreter(&file, &mut line)?.to_bytes()).into())
}

fn obstacle_in(file: File) -> Option<&'static str> {
    const FOREIGN: &str = "it is built for another architecture";
    let data = &ReadCache::new(file);
    if object::FileKind::parse(data).ok()? == object::FileKind::Elf32 {
        return Some(FOREIGN);
    }
    let elf = ElfFile64::<object::Endianness, _>::parse(data).ok()?;
    let loader = elf
        .elf_program_headers()
        .iter()
        .find_map(|header| header.interpreter(elf.endian(), data).ok()?);
    match loader.map(String::from_utf8_lossy) {
        _ if elf.architecture() != NATIVE => Some(FOREIGN),
        // glibc's loader, run as a command, preloads as it always does.
        None if elf.dynamic_symbols().any(|it| it.name() == Ok("_rtld_global")) => None,
        None => Some("it is statically linked"),
        Some(loader) if loader.contains("ld-musl") => Some("it uses musl and not glibc"),
        Some(_) => None,
    }
}
