//! Finds and runs LLVM's tools.

use std::{
    cmp::Reverse,
    env, fs,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use crate::{
    rocm,
    waits::{Error, file},
};

/// The folders of a ROCm installation that hold LLVM.
const IN_ROCM: [&str; 2] = ["llvm/bin", "lib/llvm/bin"];

/// Every copy of the two tools, newest first. They are looked for when first needed.
#[derive(Default)]
pub(in crate::waits) struct Llvm {
    assemblers: OnceLock<Vec<PathBuf>>,
    disassemblers: OnceLock<Vec<PathBuf>>,
}

impl Llvm {
    pub(super) fn assemblers(&self) -> Result<&[PathBuf], Error> {
        found(&self.assemblers, "llvm-mc")
    }

    pub(super) fn disassemblers(&self) -> Result<&[PathBuf], Error> {
        found(&self.disassemblers, "llvm-objdump")
    }
}

fn found<'a>(
    known: &'a OnceLock<Vec<PathBuf>>,
    name: &'static str,
) -> Result<&'a [PathBuf], Error> {
    let copies = known.get_or_init(|| find(name));
    if copies.is_empty() { Err(Error::NoTool(name)) } else { Ok(copies) }
}

fn find(name: &str) -> Vec<PathBuf> {
    let on_path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let in_rocm =
        rocm::roots().into_iter().flat_map(|root| IN_ROCM.map(|folder| root.join(folder)));

    let (mut copies, mut seen) = (Vec::new(), Vec::new());
    for (path, suffix) in
        on_path.iter().cloned().chain(in_rocm).flat_map(|folder| entries(&folder, name))
    {
        let suffix = suffix.strip_suffix(env::consts::EXE_SUFFIX).unwrap_or(&suffix);
        let version = major(suffix.strip_prefix('-').unwrap_or(suffix));
        let Ok(real) = path.canonicalize() else { continue };
        if version.is_none() && !suffix.is_empty() || !real.is_file() {
            continue;
        }
        match seen.iter().position(|known| *known == real) {
            Some(at) => {
                let (_, known): &mut (PathBuf, Option<u32>) = &mut copies[at];
                *known = known.or(version);
            }
            None => {
                seen.push(real);
                copies.push((path, version));
            }
        }
    }
    // With one copy this asks no version.
    copies.sort_by_cached_key(|(path, version)| Reverse(version.or_else(|| ask_version(path))));
    copies.into_iter().map(|(path, _)| path).collect()
}

/// The entries of `folder` whose names start with `prefix`, each with the rest of its name.
fn entries(folder: &Path, prefix: &str) -> Vec<(PathBuf, String)> {
    let named = |entry: fs::DirEntry| {
        let rest = entry.file_name().to_str()?.strip_prefix(prefix)?.to_owned();
        Some((entry.path(), rest))
    };
    let mut found: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(named).collect();
    found.sort();
    found
}

fn major(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}

fn ask_version(tool: &Path) -> Option<u32> {
    let output = run(Command::new(tool).arg("--version")).ok()?.ok()?;
    major(output.split_once("LLVM version ")?.1)
}

/// What a tool printed, or its complaints if it failed or does not know the processor.
pub(super) fn run(command: &mut Command) -> Result<Result<String, String>, Error> {
    let mut errors = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(format!("error: cannot be run: {error}"))),
    };
    // The pipe closes here, which ends a tool that has more to say than the limit.
    let output =
        child.stdout.take().ok_or(io::Error::other("no pipe").into()).and_then(file::read_from);
    let status = child.wait()?;
    let (output, mut complaints) = (output?, Vec::new());
    errors.rewind()?;
    errors.take(1 << 20).read_to_end(&mut complaints)?;
    let complaints = String::from_utf8_lossy(&complaints);
    Ok(if complaints.contains("is not a recognized processor") {
        Err(format!("error: {UNKNOWN_PROCESSOR}"))
    } else if status.success() {
        Ok(output)
    } else {
        Err(format!("{complaints}\nerror: failed ({status})"))
    })
}

pub(super) const UNKNOWN_PROCESSOR: &str = "does not know this processor; install a newer LLVM";

/// The first error among a tool's complaints.
pub(super) fn first_error(complaints: &str) -> &str {
    let error = complaints.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    error.unwrap_or(complaints)
}
