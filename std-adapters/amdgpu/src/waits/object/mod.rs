//! Code objects, alone or inside a library or a program.

mod embedded;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use super::{
    Check, Error, ListingReport, Options,
    elf::{self, CodeObject},
    error::within_limit,
    kernel,
    listing::Notes,
    llvm,
    llvm::Llvm,
    parallel, parse_target, processor,
};

const MAX_OPERATIONS: usize = 20_000_000;

/// Whether a file starts as an ELF file, a bundle, an offload binary, an archive or a DLL does.
pub(super) fn is_binary(path: &Path) -> Result<bool, Error> {
    const STARTS: [&[u8]; 6] = [
        b"\x7fELF",
        b"__CLANG_OFFLOAD_BUNDLE__",
        embedded::COMPRESSED,
        b"\x10\xff\x10\xad",
        b"!<arch>\n",
        b"MZ\x90\0",
    ];
    // What is read from a pipe is gone.
    if !fs::metadata(path)?.is_file() {
        return Ok(false);
    }
    let mut start = Vec::new();
    File::open(path)?.take(32).read_to_end(&mut start)?;
    Ok(STARTS.iter().any(|magic| start.starts_with(magic)))
}

/// A code object in a file of its own, for `llvm-objdump`.
struct Extracted {
    object: CodeObject,
    path: PathBuf,
    offset: usize,
}

pub(super) fn analyze(
    llvm: &Llvm,
    path: &Path,
    options: &Options,
    mut progress: impl FnMut(usize, usize),
) -> Result<ListingReport, Error> {
    options.request()?;
    let folder = tempfile::tempdir()?;
    let (mut objects, mut failures) = extract(path, folder.path(), options.target.as_deref())?;
    if let Some(wanted) = options.kernel.as_deref()
        && objects.iter().any(|extracted| !extracted.object.functions.is_empty())
    {
        kernel::pick(wanted, &mut objects, |extracted| extracted.object.names())?;
    }

    let mut report =
        ListingReport { check: options.check.then(Check::default), ..Default::default() };
    let analyze = |Extracted { object, path, .. }: &Extracted| {
        llvm::analyze_object(llvm, path, object, None, options, &mut Notes::default())
    };
    let mut done = 0;
    parallel::in_order(&objects, analyze, |extracted, part| {
        match part {
            Ok(mut part) => {
                if objects.len() > 1 {
                    let name = describe(extracted.object.processor, extracted.offset);
                    part.notes.iter_mut().for_each(|note| *note = format!("{name}: {note}"));
                }
                report.append(part);
            }
            Err(error @ Error::NoTool(_)) => return Err(error),
            Err(Error::NoCode) => {}
            Err(error) => {
                failures.push((describe(extracted.object.processor, extracted.offset), error))
            }
        }
        done += 1;
        progress(done, objects.len());
        let what = "memory operations without `--target` or `--kernel` to pick from them";
        within_limit(report.operations.len(), MAX_OPERATIONS, what)
    })?;
    if report.functions.is_empty() {
        return Err(failures.into_iter().next().map_or(Error::NoCodeObject, |(_, error)| error));
    }
    report.check.iter_mut().for_each(Check::rank);
    report.has_left_out = !failures.is_empty();
    report
        .notes
        .extend(failures.iter().map(|(name, error)| format!("{name} is left out: {error}")));
    Ok(report)
}

fn describe(processor: Option<&str>, offset: usize) -> String {
    format!("the {} code object at byte {offset}", processor.unwrap_or("unknown"))
}

type Failures = Vec<(String, Error)>;

/// Copies the code objects for `wanted` into `folder`.
fn extract(
    path: &Path,
    folder: &Path,
    wanted: Option<&str>,
) -> Result<(Vec<Extracted>, Failures), Error> {
    // SAFETY: the mapping is only read. As for any tool that maps its input, the file must not be
    // changed meanwhile. A library can be larger than memory.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
    let (mut objects, mut failures, mut others) = (Vec::new(), Vec::new(), BTreeSet::new());
    embedded::each(&bytes, &mut |offset, found| {
        let (bytes, object) = match found.and_then(|bytes| Ok((bytes, CodeObject::parse(bytes)?))) {
            Ok(found) => found,
            Err(error) => {
                failures.push((describe(None, offset), error));
                return Ok(());
            }
        };
        match (object.processor, wanted) {
            _ if !object.has_code => {}
            (Some(name), Some(wanted)) if !processor::is_wanted(name, wanted) => {
                _ = others.insert(name)
            }
            (Some(name), None) if parse_target(name).is_err() => {
                failures
                    .push((describe(Some(name), offset), Error::UnsupportedTarget(name.into())));
            }
            _ => {
                let path = folder.join(format!("{}.co", objects.len()));
                fs::write(&path, bytes)?;
                objects.push(Extracted { object, path, offset });
            }
        }
        Ok(())
    })?;
    match wanted {
        Some(wanted) if objects.is_empty() && !others.is_empty() => Err(Error::NoSuchTarget {
            wanted: wanted.into(),
            found: others.into_iter().map(String::from).collect(),
        }),
        _ if objects.is_empty() && failures.is_empty() && bytes.starts_with(elf::MAGIC) => {
            // It may be cut off before its code objects.
            elf::length(&bytes).map(|_| (objects, failures))
        }
        _ => Ok((objects, failures)),
    }
}
