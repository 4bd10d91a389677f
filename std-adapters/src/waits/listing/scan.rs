//! One pass over a listing, for its instructions, labels and directives.

use hashbrown::{HashMap, HashSet};

use super::lexer::{self, starts_with_ignoring_case};
use crate::waits::{Error, Line, error::within_limit};

const MAX_INSTRUCTIONS: usize = 20_000_000;

const MNEMONIC_PREFIXES: [&str; 12] = [
    "v_", "s_", "ds_", "global_", "buffer_", "flat_", "scratch_", "image_", "tbuffer_", "lds_",
    "cluster_", "tensor_",
];

#[derive(Clone, Copy)]
struct Source<'a> {
    /// With the escapes of a `.file` directive.
    file: &'a str,
    line: u32,
}

/// One instruction.
pub(super) struct Statement<'a> {
    pub line: u32,
    pub text: &'a str,
    /// Its address and the next one, in a disassembly.
    pub extent: Option<(u64, u64)>,
    /// How many of [`Scan::targets`] come before it.
    pub targets_before: usize,
    source: Option<Source<'a>>,
}

impl Statement<'_> {
    pub fn describe(&self) -> Line {
        let source = self.source.map(|at| format!("{}:{}", lexer::unescape(at.file), at.line));
        Line { number: self.line, instruction: self.text.into(), source }
    }
}

pub(super) struct Label<'a> {
    pub name: &'a str,
    /// The statement that follows it.
    pub statement: usize,
    /// Whether it is written `<name>:`.
    pub is_disassembled: bool,
}

impl Label<'_> {
    /// Whether its name shows that it is inside a function.
    pub fn is_local(&self) -> bool {
        let numbered = |prefix| {
            let rest = self.name.strip_prefix(prefix);
            rest.is_some_and(|rest| rest.bytes().all(|c| c.is_ascii_digit() || c == b'_'))
        };
        self.name.starts_with('.')
            || self.name.starts_with("label_")
            || ["", "L", "BB"].into_iter().any(numbered)
    }
}

#[derive(Default)]
pub(super) struct Scan<'a> {
    pub statements: Vec<Statement<'a>>,
    pub labels: Vec<Label<'a>>,
    /// Symbols that a directive declares to be functions, kernels or global.
    pub declared: HashSet<&'a str>,
    /// The processors that the file names. An offload bundle has several.
    pub targets: Vec<&'a str>,
    files: HashMap<&'a str, &'a str>,
    source: Option<Source<'a>>,
    in_metadata: bool,
    /// The first directive that would change which instructions there are.
    unexpanded: Option<(u32, &'a str)>,
    /// The first word that a disassembler could not read.
    undecoded: Option<u32>,
}

impl<'a> Scan<'a> {
    pub fn new(text: &'a str, notes: &mut Vec<String>) -> Result<Self, Error> {
        let mut scan = Self::default();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            scan.read(line, text.trim(), notes);
            within_limit(scan.statements.len(), MAX_INSTRUCTIONS, "instructions")?;
        }
        // `export` alone is more likely a shell script.
        if scan.statements.iter().all(|statement| statement.text.starts_with("exp")) {
            return Err(Error::NoCode);
        }
        if let Some((line, directive)) = scan.unexpanded {
            let reason = format!("`{directive}` is not expanded; run the file through `llvm-mc`");
            return Err(Error::Line { line, reason });
        }
        if let Some(line) = scan.undecoded {
            notes.push(format!("line {line}: words that were not disassembled count as nothing"));
        }
        Ok(scan)
    }

    fn read(&mut self, line: u32, mut text: &'a str, notes: &mut Vec<String>) {
        if self.in_metadata {
            self.in_metadata = !text.starts_with(".end_amd");
            if let Some(triple) = text.strip_prefix("amdhsa.target:")
                && self.targets.is_empty()
            {
                self.targets.push(processor(triple));
            }
            return;
        }
        if let Some(name) = lexer::disassembled_symbol(text) {
            return self.label(name, true);
        }
        if let Some(comment) = text.strip_prefix("; ") {
            return self.disassembled_source(comment);
        }
        let (mut word, mut rest) = lexer::name(text);
        while let Some(after) = rest.strip_prefix(':') {
            text = after.trim_start();
            if text.starts_with("file format ") || text.starts_with("R_AMDGPU_") {
                return;
            }
            self.label(word, false);
            (word, rest) = lexer::name(text);
        }
        if word.starts_with('.') {
            self.directive(line, word, rest, notes);
        } else if is_mnemonic(word) && !rest.starts_with('=') && !text.starts_with('"') {
            let (text, comment) = lexer::split_comment(text);
            self.statements.push(Statement {
                line,
                text,
                extent: lexer::extent(comment),
                targets_before: self.targets.len(),
                source: self.source,
            });
        }
    }

    fn label(&mut self, name: &'a str, is_disassembled: bool) {
        let label = Label { name, statement: self.statements.len(), is_disassembled };
        if name.starts_with(".Lfunc_end") || (is_disassembled && !label.is_local()) {
            self.source = None;
        }
        self.labels.push(label);
    }

    /// Reads the `; /path/kernel.cl:12` that `llvm-objdump -l` prints.
    fn disassembled_source(&mut self, comment: &'a str) {
        if self.labels.last().is_some_and(|label| label.is_disassembled)
            && let Some((file, line)) = comment.rsplit_once(':')
            && let Ok(line) = line.parse()
        {
            self.source = Some(Source { file, line });
        }
    }

    fn directive(&mut self, line: u32, name: &'a str, arguments: &'a str, notes: &mut Vec<String>) {
        let (first, rest) = lexer::name(arguments);
        match name.to_ascii_lowercase().as_str() {
            ".loc" => {
                let line = lexer::name(rest).0.parse().ok().filter(|line| *line != 0);
                let file = self.files.get(first);
                self.source = file.zip(line).map(|(file, line)| Source { file, line });
            }
            ".file" => {
                // The name may follow a directory.
                if let Some((path, rest)) = lexer::quoted(rest) {
                    self.files.insert(first, lexer::quoted(rest).map_or(path, |(file, _)| file));
                }
            }
            ".amdgcn_target" | ".amd_amdgpu_isa" => {
                self.targets.push(processor(lexer::split_comment(arguments).0));
            }
            ".type" if !rest.contains("function") => {}
            ".type" | ".globl" | ".global" | ".amdhsa_kernel" | ".amdgpu_hsa_kernel" => {
                self.declared.insert(first);
            }
            ".amdgpu_metadata" | ".amdgpu_pal_metadata" | ".amd_amdgpu_hsa_metadata" => {
                self.in_metadata = true;
            }
            ".amdhsa_memory_ordered" if first == "0" => notes.push(format!(
                "line {line}: loads and samples are taken to finish in order, which \
                 `.amdhsa_memory_ordered 0` does not promise"
            )),
            ".long" if lexer::extent(lexer::split_comment(arguments).1).is_some() => {
                self.undecoded.get_or_insert(line);
            }
            other => {
                let repeats = [".macro", ".rept", ".irp", ".irpc", ".include"].contains(&other);
                if repeats || other.starts_with(".if") {
                    self.unexpanded.get_or_insert((line, name));
                }
            }
        }
    }
}

fn is_mnemonic(word: &str) -> bool {
    MNEMONIC_PREFIXES.iter().any(|prefix| starts_with_ignoring_case(word, prefix))
        || word.eq_ignore_ascii_case("exp")
        || word.eq_ignore_ascii_case("export")
}

/// The processor in `"amdgcn-amd-amdhsa--gfx942:xnack-"`.
fn processor(triple: &str) -> &str {
    let triple = triple.trim().trim_matches(['"', '\'']);
    triple.to_ascii_lowercase().find("gfx").map_or(triple, |start| &triple[start..])
}
