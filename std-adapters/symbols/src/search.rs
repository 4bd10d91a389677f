//! Finding the other files that hold a module's debug data, where a debugger looks for them. Never
//! on the network.

use std::{
    env,
    ffi::{CStr, OsStr},
    fs::{self, File},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::{
    elf::{self, Elf, MAX_SECTION_BYTES},
    remarks::Remarks,
    source::Source,
};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
pub const OTHER_BUILD: &str = "it belongs to another build";

/// `None` if there is no such file. An empty one is debuginfod's note that it found nothing.
pub fn open(path: &Path) -> io::Result<Option<Elf>> {
    if !fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Ok(None);
    }
    Elf::read(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?).map(Some)
}

/// What `accept` makes of the first file that it accepts. Others are remarked on only if there is none.
pub fn first<T>(
    paths: impl IntoIterator<Item = PathBuf>,
    remarks: &mut Remarks,
    mut accept: impl FnMut(Elf, &Path) -> io::Result<T>,
) -> Option<T> {
    let mut refused = Vec::new();
    for path in paths {
        match open(&path).and_then(|elf| elf.map(|elf| accept(elf, &path)).transpose()) {
            Ok(Some(found)) => return Some(found),
            Ok(None) => {}
            Err(cause) => refused.push((path, cause)),
        }
    }
    refused.into_iter().for_each(|(path, cause)| remarks.add_about(&path, cause));
    None
}

/// The file into which a stripped module's debug data was moved.
pub fn debug_file(module: &Elf, path: &Path, remarks: &mut Remarks) -> Option<(Elf, PathBuf)> {
    let link = module.section(".gnu_debuglink").and_then(|it| module.contents(it).ok());
    let link = link.as_deref().and_then(|link| Some((split_path(link)?.0, link.last_chunk()?)));
    let mut paths = by_build_id(&module.build_id);
    if let Some(((name, _), folder)) = link.zip(path.parent()) {
        let mirror = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let linked = [folder, &folder.join(".debug"), &mirror].map(|folder| folder.join(name));
        paths.extend(linked.into_iter().filter(|linked| linked != path));
    }
    first(paths, remarks, |elf, path| {
        let belongs = match link {
            Some((_, sum)) if module.build_id.is_empty() || elf.build_id.is_empty() => {
                checksum(&elf)? == u32::from_le_bytes(*sum)
            }
            _ => elf.build_id == module.build_id,
        };
        if belongs { Ok((elf, path.into())) } else { Err(io::Error::other(OTHER_BUILD)) }
    })
}

/// The file into which `dwz` moved what several modules share.
pub fn shared_file(debug: &Elf, path: &Path, remarks: &mut Remarks) -> Option<Elf> {
    let (name, id) = shared_link(debug)?;
    // A relative name counts from the file itself, and not from a link to it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let named = path.with_file_name(&name);
    let beside = name.file_name().map(|name| path.with_file_name(name));
    let paths: Vec<_> = [named.clone()].into_iter().chain(by_build_id(&id)).chain(beside).collect();
    let found = first(paths, remarks, |elf, _| {
        // In DWARF 5 the shared file has the same section as those that link to it, but for a flag.
        let own_link = elf.section(".debug_sup").and_then(|it| elf.contents(it).ok());
        let is_shared = own_link.is_some_and(|it| it.get(2) == Some(&1));
        let belongs =
            elf.build_id == id || is_shared && shared_link(&elf).is_some_and(|(_, own)| own == id);
        if belongs { Ok(elf) } else { Err(io::Error::other(OTHER_BUILD)) }
    });
    if found.is_none() && !named.exists() {
        remarks.add_about(&named, "it is missing");
    }
    found
}

/// The shared file's name and id, in GNU's form or in DWARF 5's.
fn shared_link(elf: &Elf) -> Option<(PathBuf, String)> {
    let contents = |name| elf.contents(elf.section(name)?).ok();
    let gnu = contents(".gnu_debugaltlink");
    // DWARF 5 has a version and a flag before the name, and a length before the id.
    let (before_name, before_id) = if gnu.is_some() { (0, 0) } else { (3, 1) };
    let link = gnu.or_else(|| contents(".debug_sup"))?;
    let (name, id) = split_path(link.get(before_name..)?)?;
    Some((name.into(), elf::hexadecimal(id.get(before_id..)?)))
}

/// MiniDebugInfo: a compressed ELF file in a section, with the symbols that `.dynsym` lacks.
pub fn embedded_file(module: &Elf) -> io::Result<Option<Elf>> {
    let Some(section) = module.section(".gnu_debugdata") else { return Ok(None) };
    let compressed = module.contents(section)?;
    let unpack = || {
        let mut contents = Vec::new();
        let reader = lzma_rust2::XzReader::new(&*compressed, true);
        if reader.take(MAX_SECTION_BYTES).read_to_end(&mut contents)? as u64 == MAX_SECTION_BYTES {
            return Err(elf::too_large());
        }
        Elf::parse(Source::Memory(contents))
    };
    unpack().map(Some).map_err(elf::within(section))
}

fn by_build_id(id: &str) -> Vec<PathBuf> {
    let Some((head, tail)) = id.split_at_checked(2) else { return Vec::new() };
    let folder = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let caches = [
        folder("DEBUGINFOD_CACHE_PATH"),
        folder("XDG_CACHE_HOME").map(|it| it.join("debuginfod_client")),
        folder("HOME").map(|it| it.join(".cache/debuginfod_client")),
        folder("HOME").map(|it| it.join(".debuginfod_client_cache")),
    ];
    let cached = caches.into_iter().flatten().map(|cache| cache.join(id).join("debuginfo"));
    [format!("{SYSTEM_FOLDER}/.build-id/{head}/{tail}.debug").into()]
        .into_iter()
        .chain(cached)
        .collect()
}

/// The path that ends at the first zero byte, and what follows that.
fn split_path(bytes: &[u8]) -> Option<(&Path, &[u8])> {
    let path = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
    Some((Path::new(OsStr::from_bytes(path)), &bytes[path.len() + 1..]))
}

fn checksum(elf: &Elf) -> io::Result<u32> {
    const STEP: u64 = 1 << 20;
    let (mut sum, size) = (flate2::Crc::new(), elf.source.len());
    for offset in (0..size).step_by(STEP as usize) {
        sum.update(&elf.source.read(offset, STEP.min(size - offset))?);
    }
    Ok(sum.sum())
}
