//! LLVM assembles and disassembles. A source becomes a code object, and that becomes a listing.

mod marked;
mod origins;
mod reassemble;
mod tools;
mod unused_fields;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use self::marked::Marked;
pub(super) use self::{reassemble::analyze_again, tools::Llvm};
use super::{
    Error, ListingReport, Options,
    elf::CodeObject,
    kernel,
    listing::{self, Notes, Object, Request, origins::Origins},
    parse_target, processor,
};
use crate::waitcnt::Target;

const WAVE64: &str = "--mattr=+wavefrontsize64";
/// How often a code object is rewritten for the disassembler.
const MAX_REWRITES: usize = 4;

/// Analyses the code object in the file at `path`, which is a copy that may be rewritten.
pub(super) fn analyze_object(
    llvm: &Llvm,
    path: &Path,
    object: &CodeObject,
    origins: Option<&Origins>,
    options: &Options,
    notes: &mut Notes,
) -> Result<ListingReport, Error> {
    let name = object.processor.or(options.target.as_deref()).ok_or(Error::NoTarget)?;
    let (target, kernel) = (parse_target(name)?, options.kernel.as_deref());
    let mut text = disassemble(llvm, path, object, name, kernel)?;
    // A word that the disassembler took for an operand of a misread one shows only on the next try.
    for _ in 0..MAX_REWRITES {
        if target != Target::Gfx1250 || !unused_fields::has_raw_words(&text) {
            break;
        }
        let mut bytes = fs::read(path)?;
        if !unused_fields::normalize(&mut bytes, &text) {
            break;
        }
        fs::write(path, bytes)?;
        text = disassemble(llvm, path, object, name, kernel)?;
    }
    let known = Object { functions: object.names(), origins };
    let request = Request { target: Some(target), object: Some(&known), ..options.request()? };
    let mut report = listing::analyze(&text, request, notes)?;
    if origins.is_none() {
        report.functions.iter_mut().for_each(|function| function.processor = object.processor);
        let missing = report.check.iter_mut().flat_map(|check| &mut check.missing);
        missing.for_each(|missing| missing.processor = object.processor);
    }
    Ok(report)
}

fn disassemble(
    llvm: &Llvm,
    path: &Path,
    object: &CodeObject,
    name: &str,
    kernel: Option<&str>,
) -> Result<String, Error> {
    let mut flags = vec!["-d".to_owned()];
    flags.extend(object.has_lines.then(|| "-l".into()));
    flags.extend(object.is_unlinked.then(|| "-r".into()));
    flags.extend((object.is_wave64 && parse_target(name)? != Target::Gfx9).then(|| WAVE64.into()));
    // A library of Tensile's has a thousand kernels in one object.
    let mut picked = Vec::from_iter(&object.functions);
    if let Some(wanted) = kernel.filter(|_| !object.is_unlinked)
        && kernel::pick(wanted, &mut picked, |function| vec![&function.name]).is_ok()
        && let (Some(first), Some(last)) = (picked.first(), picked.last())
    {
        flags.push(format!("--start-address={}", first.address));
        let next = object.functions.iter().find(|function| function.address > last.address);
        flags.extend(next.map(|next| format!("--stop-address={}", next.address)));
    }
    let mut failure = None;
    for tool in llvm.disassemblers()? {
        for processor in processor::for_llvm(name)? {
            let mut command = Command::new(tool);
            command.args(&flags).arg(format!("--mcpu={processor}")).arg(path);
            match tools::run(&mut command)? {
                Ok(text) => return Ok(text),
                Err(complaints) => {
                    _ = failure.get_or_insert_with(|| failed(tool, processor, &complaints))
                }
            }
        }
    }
    Err(failure.unwrap_or(Error::NoTarget))
}

fn failed(tool: &Path, processor: &str, complaints: &str) -> Error {
    let reason = format!("for {processor}: {:.200}", tools::first_error(complaints));
    Error::Tool { tool: tool.into(), reason }
}

/// Analyses the source `text` of the file at `path`.
pub(super) fn analyze_source(
    llvm: &Llvm,
    path: &Path,
    text: &str,
    options: &Options,
) -> Result<ListingReport, Error> {
    llvm.assemblers().and(llvm.disassemblers())?;
    let folder = tempfile::tempdir()?;
    let mut notes = Notes::default();
    let marked = Marked::write(folder.path(), path, text, &options.include_folders, &mut notes)?;
    let name = choose_processor(&marked.targets, options.target.as_deref(), &mut notes)?;
    let output = folder.path().join("kernel.o");
    let (processor, is_wave64) = assemble(llvm, &marked, name, options, &output)?;

    let bytes = fs::read(&output)?;
    let object = CodeObject { processor: Some(processor), is_wave64, ..CodeObject::parse(&bytes)? };
    let origins = origins::read(&bytes, &marked)?;
    let mut report = analyze_object(llvm, &output, &object, Some(&origins), options, &mut notes)?;
    report.is_expanded = true;
    if marked.needs_preprocessor {
        report.functions.iter_mut().for_each(|function| function.is_complete = false);
        // Both arms of an `#if` were assembled.
        if let Some(check) = &mut report.check {
            check.missing.iter_mut().for_each(|missing| missing.is_certain = false);
            check.rank();
        }
    }
    Ok(report)
}

fn choose_processor<'a>(
    stated: &'a [String],
    given: Option<&'a str>,
    notes: &mut Notes,
) -> Result<&'a str, Error> {
    let Some(given) = given else {
        return match stated {
            [] => Err(Error::NoTarget),
            [only] => Ok(only),
            _ => Err(Error::Format(format!(
                "names several targets ({:.200}); pick one with `--target`",
                stated.join(", ")
            ))),
        };
    };
    let is_wanted = |name: &&String| processor::is_wanted(name, given);
    match (stated.iter().find(is_wanted), stated.first()) {
        (Some(name), _) => return Ok(name),
        (None, Some(other)) => {
            notes.general(format!("the source is for {other}, but is read as {given}"))
        }
        (None, None) => {}
    }
    Ok(given)
}

/// Tries each assembler, since new ones refuse some old syntax, and both sizes of wave. A source
/// that names the old version symbols may define them or expect them, so it is tried both ways.
/// Returns the processor and whether waves have 64 lanes, or else the error of the attempt that had
/// fewest.
fn assemble(
    llvm: &Llvm,
    marked: &Marked,
    name: &str,
    options: &Options,
    output: &Path,
) -> Result<(&'static str, bool), Error> {
    let sizes = match parse_target(name)? {
        Target::Gfx9 | Target::Gfx1250 => &[false][..],
        _ => &[marked.is_wave64, !marked.is_wave64],
    };
    let extras = [None, Some(marked::DEFINE_VERSION_SYMBOLS)];
    let extras = &extras[..1 + usize::from(marked.names_version_symbols)];
    let mut failures = Vec::<(&PathBuf, _, String)>::new();
    for tool in llvm.assemblers()? {
        for processor in processor::for_llvm(name)? {
            for (&is_wave64, extra) in
                sizes.iter().flat_map(|it| extras.iter().map(move |e| (it, e)))
            {
                let mut command = Command::new(tool);
                command.args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj", "-o"]).arg(output);
                command.arg(format!("--mcpu={processor}")).args(is_wave64.then_some(WAVE64));
                command.args(extra);
                for folder in &marked.include_folders {
                    command.arg("-I").arg(folder);
                }
                for define in &options.defines {
                    let value = if define.contains('=') { "" } else { "=1" };
                    command.arg(format!("--defsym={define}{value}"));
                }
                match tools::run(command.arg(marked.main_copy()))? {
                    Ok(_) => return Ok((processor, is_wave64)),
                    Err(complaints) => failures.push((tool, processor, complaints)),
                }
            }
        }
    }
    let badness = |complaints: &str| {
        let place = marked.error_in(complaints);
        (
            complaints.contains(tools::UNKNOWN_PROCESSOR),
            place.is_none(),
            // The other attempt got past this.
            place.is_some_and(|error| error.to_string().contains(marked::VERSION_SYMBOLS)),
            complaints.matches("error: ").count(),
        )
    };
    let best = failures.into_iter().min_by_key(|(_, _, complaints)| badness(complaints));
    let (tool, processor, complaints) = best.ok_or(Error::NoTarget)?;
    Err(marked.error_in(&complaints).unwrap_or_else(|| failed(tool, processor, &complaints)))
}
