//! Copies of a source and of what it includes, with a mark before each line that may give code.
//!
//! `llvm-mc -g` names no included file, no line of a macro's body and no line of raw words. A mark
//! instead puts its number and its address in a section of its own, each time that it is expanded.
//! What only describes kernels to the runtime is left out, since each LLVM accepts another form.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use hashbrown::HashMap;

use super::tools;
use crate::waits::{
    Error,
    error::within_limit,
    file,
    listing::origins::Mark,
    listing::{Notes, directives, lexer},
};

pub(super) const SECTION: &str = ".sigring.marks";

const MAX_FILES: usize = 10_000;
const MAX_INCLUDE_DEPTH: usize = 64;
const MAX_REPEATS: usize = 4_000_000;

/// How the names of the old version symbols start.
pub(super) const VERSION_SYMBOLS: &str = ".option.machine_version_";
/// The assembler's flag that has [`PRELUDE`] define the old version symbols.
pub(super) const DEFINE_VERSION_SYMBOLS: &str = "--defsym=.Lsigring.versions=1";

/// Sources from before code object version 3 ask for the processor by these names.
const PRELUDE: &str = "\
.ifdef .Lsigring.versions
.set .option.machine_version_major, .amdgcn.gfx_generation_number
.set .option.machine_version_minor, .amdgcn.gfx_generation_minor
.set .option.machine_version_stepping, .amdgcn.gfx_generation_stepping
.endif
.set .Lsigring.depth, 0
.set .Lsigring.repeats, 0";

pub(super) struct SourceFile {
    pub path: PathBuf,
    copy: PathBuf,
    /// For each line of the copy, the line that it stands for.
    lines: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Marked {
    /// The user's own file comes first.
    pub files: Vec<SourceFile>,
    pub marks: Vec<Mark>,
    /// The processors that the files name, each once.
    pub targets: Vec<String>,
    pub is_wave64: bool,
    pub needs_preprocessor: bool,
    pub names_version_symbols: bool,
    pub include_folders: Vec<PathBuf>,
    folder: PathBuf,
    positions: HashMap<PathBuf, usize>,
}

impl Marked {
    /// Writes the copies into `folder`.
    pub fn write(
        folder: &Path,
        path: &Path,
        text: &str,
        include_folders: &[PathBuf],
        notes: &mut Notes,
    ) -> Result<Self, Error> {
        let own_folder = path.parent().filter(|parent| *parent != Path::new(""));
        let include_folders =
            [include_folders, &[own_folder.unwrap_or(Path::new(".")).into()]].concat();
        let mut marked = Self { folder: folder.into(), include_folders, ..Self::default() };
        marked.add_file(path.into());
        marked.copy(0, text, notes)?;
        let (mut next, mut bytes) = (1, text.len());
        while let Some(path) = marked.files.get(next).map(|file| file.path.clone()) {
            within_limit(marked.files.len(), MAX_FILES, "included files")?;
            let copied = file::read_text(&path).and_then(|text| {
                bytes += text.len();
                file::check_size(bytes)?;
                marked.copy(next, &text, notes)
            });
            copied.map_err(|error| error.within(path))?;
            next += 1;
        }
        Ok(marked)
    }

    pub fn main_copy(&self) -> &Path {
        &self.files[0].copy
    }

    /// The assembler's first error, at the line that it comes from.
    pub fn error_in(&self, complaints: &str) -> Option<Error> {
        let mut lines = complaints.lines().skip_while(|line| !line.contains("error: "));
        let quoted = lines.clone().nth(1).map(str::trim).filter(|code| !code.starts_with(".error"));
        let (position, line) = lines.find_map(|line| {
            let name = line.strip_prefix(self.folder.to_str()?)?.get(1..)?;
            let (position, rest) = name.split_once(".s:")?;
            let (position, line): (usize, usize) =
                (position.parse().ok()?, rest.split(':').next()?.parse().ok()?);
            Some((position, *self.files.get(position)?.lines.get(line.checked_sub(1)?)?))
        })?;
        let mut reason = format!("{:.200}", tools::first_error(complaints));
        if reason.contains("Could not find include file") {
            reason += "; name its folder with -I";
        } else if let Some(code) = quoted {
            let hint = if reason.contains("absolute expression") {
                "; define its symbols with -D"
            } else {
                ""
            };
            reason = format!("`{code:.120}`: {reason}{hint}");
        }
        let error = Error::Line { line, reason };
        Some(if position == 0 { error } else { error.within(&self.files[position].path) })
    }

    fn add_file(&mut self, path: PathBuf) -> usize {
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let position = *self.positions.entry(real).or_insert(self.files.len());
        if position == self.files.len() {
            let copy = self.folder.join(format!("{position}.s"));
            self.files.push(SourceFile { path, copy, lines: Vec::new() });
        }
        position
    }

    fn copy(&mut self, position: usize, text: &str, notes: &mut Notes) -> Result<(), Error> {
        let text = lexer::without_block_comments(text.trim_start_matches('\u{feff}'))?;
        self.names_version_symbols |= text.contains(VERSION_SYMBOLS);
        let mut copy = Copy::default();
        if position == 0 {
            copy.push(1, format_args!(".ifndef .Lsigring.depth\n{PRELUDE}\n.endif"));
        }
        let (mut macros, mut in_metadata) = (0_usize, false);
        for (line, text) in (1..).zip(text.lines().map(str::trim)) {
            if in_metadata {
                in_metadata = !directives::ends_metadata(text);
                self.add_target(directives::metadata_target(text));
                continue;
            }
            if directives::is_for_the_preprocessor(text)
                && !std::mem::replace(&mut self.needs_preprocessor, true)
            {
                let place = self.location(position, line);
                notes.general(format!(
                    "{place}: `{text:.80}` counts as a comment; run C's preprocessor first"
                ));
            }
            let (labels, code) = split_labels(text);
            let (name, arguments) = lexer::name(code);
            let (name, value) = (name.to_ascii_lowercase(), lexer::split_comment(arguments).0);
            if !labels.is_empty() {
                copy.push(line, format_args!("{labels}"));
            }
            self.add_target(directives::target(&name, arguments));
            match name.as_str() {
                _ if lexer::split_comment(code).0.is_empty() || code.starts_with('#') => continue,
                name if directives::starts_metadata(name) => {
                    in_metadata = true;
                    continue;
                }
                // The assembler leaves a branch to a global symbol for the linker.
                ".amdhsa_kernel" | ".amdgpu_hsa_kernel" | ".globl" | ".global" => {
                    value.split(',').for_each(|symbol| {
                        copy.push(line, format_args!(".type {symbol},@function"))
                    });
                    continue;
                }
                name if describes_kernels(name) && !arguments.starts_with('=') => {
                    self.is_wave64 |= name == ".amdhsa_wavefront_size32" && value == "0";
                    if name == ".amdhsa_memory_ordered" && value == "0" {
                        notes.general(format!(
                            "{}: {}",
                            self.location(position, line),
                            directives::UNORDERED_MEMORY
                        ));
                    }
                    continue;
                }
                ".macro" => macros += 1,
                ".endm" | ".endmacro" => macros = macros.saturating_sub(1),
                ".rept" | ".rep" => copy.limit(line, "repeats", value, MAX_REPEATS, "repetitions"),
                ".set" | ".else" | ".elseif" | ".endif" | ".endr" | ".irp" | ".irpc" => {}
                name if name.starts_with(".if") || arguments.starts_with('=') => {}
                _ => {
                    copy.mark(line, self.marks.len());
                    self.marks.push(Mark { file: position as u32, line, is_in_macro: macros > 0 });
                }
            }
            match self.included(position, &name, arguments) {
                Some(path) => {
                    copy.limit(line, "depth", "1", MAX_INCLUDE_DEPTH, "nested includes");
                    copy.push(
                        line,
                        format_args!(
                            ".include {path:?}\n.set .Lsigring.depth, .Lsigring.depth - 1"
                        ),
                    );
                }
                None if name == ".hsatext" => copy.push(line, format_args!(".text")),
                None => copy.push(line, format_args!("{code}")),
            }
        }
        self.files[position].lines = copy.lines;
        Ok(fs::write(&self.files[position].copy, copy.text)?)
    }

    /// The copy that an `.include` is to name. One that is not found may never be assembled.
    fn included(&mut self, position: usize, directive: &str, arguments: &str) -> Option<PathBuf> {
        let name = lexer::unescape(lexer::quoted(arguments).filter(|_| directive == ".include")?.0);
        let beside = self.files[position].path.parent().into_iter();
        let folders = beside.chain(self.include_folders.iter().map(PathBuf::as_path));
        let path = folders
            .chain([Path::new("")])
            .map(|folder| folder.join(&name))
            .find(|path| path.is_file())?;
        let position = self.add_file(path);
        Some(self.files[position].copy.clone())
    }

    fn add_target(&mut self, name: Option<&str>) {
        let name = name.and_then(|name| name.split([':', '+']).next()).map(str::to_ascii_lowercase);
        // One that is newer than this release is still of a known family, or refused by its name.
        let name = name.filter(|name| name.starts_with("gfx") && !name.contains('\\'));
        self.targets.extend(name.filter(|name| !self.targets.contains(name)));
    }

    fn location(&self, position: usize, line: u32) -> String {
        match position {
            0 => format!("line {line}"),
            _ => format!("{}: line {line}", self.files[position].path.display()),
        }
    }
}

fn describes_kernels(directive: &str) -> bool {
    [".amdhsa_", ".end_amdhsa_", ".hsa_code_object_", ".amd_amdgpu_", ".amdgcn_target"]
        .iter()
        .any(|prefix| directive.starts_with(prefix))
}

/// The labels that a line starts with, and the rest.
fn split_labels(line: &str) -> (&str, &str) {
    let mut code = line;
    while let Some(rest) = lexer::name(code).1.strip_prefix(':') {
        code = rest.trim_start();
    }
    line.split_at(line.len() - code.len())
}

#[derive(Default)]
struct Copy {
    text: String,
    lines: Vec<u32>,
}

impl Copy {
    fn push(&mut self, line: u32, text: std::fmt::Arguments) {
        let start = self.text.len();
        let _cannot_fail = writeln!(self.text, "{text}");
        self.lines.extend(self.text[start..].matches('\n').map(|_| line));
    }

    /// Only a numbered label can be defined again and again.
    fn mark(&mut self, line: u32, number: usize) {
        const LABEL: u32 = 1_987_654_321;
        self.push(
            line,
            format_args!("{LABEL}:\n.pushsection {SECTION}\n.long {number}, {LABEL}b\n.popsection"),
        );
    }

    /// Has the assembler add `amount` to a counter, and stop once that passes `limit`.
    fn limit(&mut self, line: u32, counter: &str, amount: &str, limit: usize, what: &str) {
        let counter = format!(".Lsigring.{counter}");
        self.push(
            line,
            format_args!(".set {counter}, {counter} + ({amount})\n.if {counter} > {limit}"),
        );
        self.push(
            line,
            format_args!(".error \"more than {limit} {what}, which is the limit\"\n.end\n.endif"),
        );
    }
}
