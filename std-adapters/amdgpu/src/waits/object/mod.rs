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
    parallel, processor,
};

const MAX_OPERATIONS: usize = 20_000_000;

/// Whether a file starts as an ELF file, a bundle, an offload binary, an archive or a DLL does.
pub(super) fn is_binary(path: &Path) -> Result<bool, Error> {
    const STARTS: [&[u8]; 6] = [
        b"\x7fELF",
        embedded::BUNDLE,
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
    // SAFETY: the mapping is only read. As for any tool that maps its input, the file must not be
    // changed meanwhile. A library can be larger than memory.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
    let folder = tempfile::tempdir()?;
    let Contents { mut objects, mut failures, other_targets } =
        extract(&bytes, folder.path(), options.target.as_deref())?;
    // What was asked for is absent only if it cannot be in a part that could not be read.
    let not_found = |failures: Failures, absent: Error| match failures.into_iter().next() {
        Some((name, cause)) => Error::InCodeObject { name, cause: cause.into() },
        None => embedded::check_length(&bytes).err().unwrap_or(absent),
    };
    if let Some(wanted) = options.target.clone()
        && objects.is_empty()
        && !other_targets.is_empty()
    {
        let found = other_targets.into_iter().collect();
        return Err(not_found(failures, Error::NoSuchTarget { wanted, found }));
    }
    if let Some(wanted) = options.kernel.as_deref()
        && objects.iter().any(|extracted| !extracted.object.functions.is_empty())
        && let Err(absent) = kernel::pick(wanted, &mut objects, |it| it.object.names())
    {
        return Err(not_found(failures, absent));
    }

    let mut report =
        ListingReport { check: options.check.then(Check::default), ..Default::default() };
    let analyze = |Extracted { object, path, .. }: &Extracted| {
        llvm::analyze_object(llvm, path, object, None, options, &mut Notes::default())
    };
    let (mut done, mut absent) = (0, Error::NoCodeObject);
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
            Err(error @ Error::NoKernel { .. }) => absent = error,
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
        return Err(not_found(failures, absent));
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

#[derive(Default)]
struct Contents {
    objects: Vec<Extracted>,
    failures: Failures,
    other_targets: BTreeSet<String>,
}

/// Copies the code objects for `wanted` into `folder`.
fn extract(file: &[u8], folder: &Path, wanted: Option<&str>) -> Result<Contents, Error> {
    let mut contents = Contents::default();
    embedded::each(file, &mut |offset, found| {
        let stated = found.as_ref().map_or(Ok(None), |bytes| elf::processor_in(bytes));
        let other = match (&stated, wanted) {
            (Ok(Some(name)), Some(wanted)) if !processor::is_wanted(name, wanted) => Some(*name),
            (Err(_), Some(wanted)) if processor::by_name(wanted).is_some() => {
                Some("an unknown processor")
            }
            _ => None,
        };
        let parsed = found.and_then(|bytes| {
            elf::length(bytes)?;
            Ok((bytes, CodeObject::parse(bytes)?))
        });
        match (parsed, other) {
            (Ok((_, object)), _) if !object.has_code => {}
            (_, Some(name)) => _ = contents.other_targets.insert(name.into()),
            (Err(error), None) => {
                contents.failures.push((describe(stated.unwrap_or(None), offset), error));
            }
            (Ok((bytes, object)), None) => {
                let path = folder.join(format!("{}.co", contents.objects.len()));
                fs::write(&path, bytes)?;
                contents.objects.push(Extracted { object, path, offset });
            }
        }
        Ok(())
    })?;
    Ok(contents)
}
