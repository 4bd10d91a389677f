//! From a file of any kind to its report.

use std::path::Path;

use super::{
    Error, ListingReport, Options, file,
    listing::{self, Notes},
    llvm::{self, Llvm},
    object,
};

/// Finds, for each wait in compiler output or `llvm-objdump -d` output, the operations that it
/// retires on some path through its function. It reads no file and runs no program.
///
/// # Errors
///
/// If the text has no AMDGPU code, no known target, a line that cannot be understood or that only
/// an assembler can expand, or no kernel of the name asked for, or if it is past a limit.
pub fn analyze_text(text: &str, options: &Options) -> Result<ListingReport, Error> {
    listing::analyze(text, options.request()?, &mut Notes::default())
}

/// Analyses a listing, an assembly source, a code object, or the code objects inside a library or
/// a program. All but a plain listing need LLVM's `llvm-objdump`, and a source `llvm-mc` too.
/// `progress` is called with how many code objects are done and how many there are.
///
/// # Errors
///
/// [`Error::In`] with the path: for what [`analyze_text`] refuses, a file that is unreadable or
/// damaged, or a tool that is absent or fails.
pub fn analyze_file(
    path: &Path,
    options: &Options,
    progress: impl FnMut(usize, usize),
) -> Result<ListingReport, Error> {
    analyze_with(&Llvm::default(), path, options, progress).map_err(|error| error.within(path))
}

pub(super) fn analyze_with(
    llvm: &Llvm,
    path: &Path,
    options: &Options,
    progress: impl FnMut(usize, usize),
) -> Result<ListingReport, Error> {
    if object::is_binary(path)? {
        return object::analyze(llvm, path, options, progress);
    }
    let text = file::read_text(path)?;
    let mut notes = Notes::default();
    let plain = listing::analyze(&text, options.request()?, &mut notes);
    if let (Ok(first), true) = (&plain, notes.wants_disassembler) {
        let again = llvm::analyze_again(llvm, path, &text, &notes.functions, options);
        return again.filter(|again| again.notes.len() < first.notes.len()).map_or(plain, Ok);
    } else if !notes.wants_assembler {
        return plain;
    }
    match (llvm::analyze_source(llvm, path, &text, options), plain) {
        (Ok(report), _) => Ok(report),
        (Err(error), Ok(mut report)) => {
            report.notes.push(format!("assembling it would tell more, but: {error}"));
            Ok(report)
        }
        (Err(missing @ Error::NoTool(_)), Err(Error::Line { line, reason })) => {
            Err(Error::Line { line, reason: format!("{reason}: {missing}") })
        }
        (Err(error), Err(_)) => Err(error),
    }
}
