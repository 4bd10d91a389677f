//! One pass over a listing, for its instructions, labels and directives.

use hashbrown::{HashMap, HashSet};

use super::{
    Notes,
    directives::{self, Sections},
    lexer::{self, starts_with_ignoring_case},
};
use crate::waits::{Error, error::within_limit};

const MAX_INSTRUCTIONS: usize = 20_000_000;

const MNEMONIC_PREFIXES: [&str; 12] = [
    "v_", "s_", "ds_", "global_", "buffer_", "flat_", "scratch_", "image_", "tbuffer_", "lds_",
    "cluster_", "tensor_",
];

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    /// With the escapes of a `.file` directive.
    pub file: &'a str,
    pub line: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Instruction,
    /// An instruction with an operand that the linker has yet to fill in.
    Unlinked,
    /// Data in the place of instructions.
    Words,
    /// The later words of an instruction that a disassembler did not know.
    OperandWords,
    Unknown,
}

/// One instruction, or something else in its place.
pub(super) struct Statement<'a> {
    pub line: u32,
    pub form: Form,
    pub text: &'a str,
    /// Its address and the next one, in a disassembly.
    pub extent: Option<(u64, u64)>,
    /// Its first word, in a disassembly.
    pub word: Option<u32>,
    /// How many of [`Scan::targets`] come before it.
    pub targets_before: u32,
    pub source: Option<Source<'a>>,
}

impl Statement<'_> {
    pub fn is_read(&self) -> bool {
        matches!(self.form, Form::Instruction | Form::Unlinked)
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        starts_with_ignoring_case(self.text, prefix)
    }

    /// Whether it may be there only to fill the room after an instruction that ends a path.
    pub fn may_be_padding(&self) -> bool {
        !self.is_read()
            || self.word == Some(0)
            || self.starts_with("s_nop")
            || self.starts_with("s_code_end")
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
            || self.is_named_as_by_tensile()
            || ["", "L", "BB"].into_iter().any(numbered)
    }

    /// Tensile names its branch targets so, but a kernel may have such a name too.
    pub fn is_named_as_by_tensile(&self) -> bool {
        self.name.starts_with("label_")
    }
}

#[derive(Default)]
pub(super) struct Scan<'a> {
    pub statements: Vec<Statement<'a>>,
    pub labels: Vec<Label<'a>>,
    /// Symbols that are declared to be functions, kernels or global.
    pub declared: HashSet<&'a str>,
    /// The processors that the file names. An offload bundle has several.
    pub targets: Vec<&'a str>,
    /// The statements that a directive pads up to, as it does for a kernel's second entry.
    pub padded: Vec<usize>,
    /// The first statement and the name of each section of a disassembly.
    pub sections: Vec<(usize, &'a str)>,
    /// Whether a compiler wrote it, as its labels show.
    pub is_compiled: bool,
    files: HashMap<&'a str, &'a str>,
    source: Option<Source<'a>>,
    current: Sections,
    in_metadata: bool,
    /// The first directive that would change which instructions there are.
    unexpanded: Option<(u32, &'a str)>,
}

impl<'a> Scan<'a> {
    pub fn new(text: &'a str, has_target: bool, notes: &mut Notes) -> Result<Self, Error> {
        let mut scan = Self::default();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            scan.read(line, text.trim(), notes);
            within_limit(scan.statements.len(), MAX_INSTRUCTIONS, "instructions")?;
        }
        // `export` alone is more likely a shell script.
        let has_code = scan.statements.iter().any(|s| s.is_read() && !s.text.starts_with("exp"));
        let is_for_a_gpu = has_code || has_target || !scan.targets.is_empty();
        if let Some((line, directive)) = scan.unexpanded
            && (is_for_a_gpu || directive.eq_ignore_ascii_case(".include"))
        {
            notes.wants_assembler = true;
            return Err(Error::Line { line, reason: format!("`{directive}` is not expanded") });
        }
        match scan.statements.iter().find(|statement| statement.form == Form::Words) {
            _ if has_code => Ok(scan),
            Some(&Statement { line, extent: None, .. }) if is_for_a_gpu => {
                notes.wants_assembler = true;
                Err(Error::Line { line, reason: "raw words are not decoded".into() })
            }
            _ => Err(Error::NoCode),
        }
    }

    fn read(&mut self, line: u32, mut text: &'a str, notes: &mut Notes) {
        if self.in_metadata {
            self.in_metadata = !directives::ends_metadata(text);
            self.targets
                .extend(directives::metadata_target(text).filter(|_| self.targets.is_empty()));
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
            if text.starts_with("R_AMDGPU_") {
                return self.relocation();
            } else if text.starts_with("file format ") {
                return;
            }
            self.label(word, false);
            (word, rest) = lexer::name(text);
        }
        if rest.starts_with('=') || text == "..." {
            // An assignment, or zeros that llvm-objdump leaves out.
        } else if word.starts_with('.') && !text.contains(":\tfile format ") {
            self.directive(line, text, notes);
        } else if is_mnemonic(word) && !text.starts_with('"') {
            self.push(line, text, Form::Instruction);
        } else {
            self.other(line, text);
        }
    }

    fn push(&mut self, line: u32, text: &'a str, form: Form) {
        let (text, comment) = lexer::split_comment(text);
        let encoding = lexer::encoding(comment);
        // With no room of its own it keeps the addresses of a disassembly in order.
        let empty = || self.statements.last()?.extent.map(|(_, end)| (end, end));
        let extent = match encoding {
            Some((extent, _)) => Some(extent),
            None => empty().filter(|_| form != Form::Instruction),
        };
        self.statements.push(Statement {
            line,
            form,
            text,
            extent,
            word: encoding.map(|(_, word)| word),
            targets_before: self.targets.len() as u32,
            source: self.source,
        });
    }

    /// A line that is no label, directive or known instruction.
    fn other(&mut self, line: u32, text: &'a str) {
        let is_comment = || {
            lexer::split_comment(text).0.is_empty()
                || (text.starts_with('#') && !directives::is_for_the_preprocessor(text))
        };
        let is_title = self.statements.is_empty() && self.labels.is_empty();
        if let Some(name) = text.strip_prefix("Disassembly of section ") {
            self.sections.push((self.statements.len(), name.trim_end_matches(':')));
        } else if !is_title
            && self.current.is_code()
            && !is_comment()
            && !text.contains("file format ")
        {
            self.push(line, text, Form::Unknown);
        }
    }

    fn is_at_a_disassembled_symbol(&self) -> bool {
        let last = self.labels.last();
        last.is_some_and(|label| label.is_disassembled && label.statement == self.statements.len())
    }

    fn relocation(&mut self) {
        if let Some(statement) = self.statements.last_mut().filter(|last| last.is_read()) {
            statement.form = Form::Unlinked;
        }
    }

    fn label(&mut self, name: &'a str, is_disassembled: bool) {
        let label = Label { name, statement: self.statements.len(), is_disassembled };
        self.is_compiled |= name.starts_with(".Lfunc_end");
        if name.starts_with(".Lfunc_end") || (is_disassembled && !label.is_local()) {
            self.source = None;
        }
        if self.current.is_code() {
            self.labels.push(label);
        }
    }

    /// Reads the `; /path/kernel.cl:12` that `llvm-objdump -l` prints.
    fn disassembled_source(&mut self, comment: &'a str) {
        if self.labels.last().is_some_and(|label| label.is_disassembled)
            && let Some((file, line)) = comment.rsplit_once(':')
            && let Ok(line) = line.parse()
        {
            self.source = (line != 0).then_some(Source { file, line });
        }
    }

    fn directive(&mut self, line: u32, text: &'a str, notes: &mut Notes) {
        let (written, arguments) = lexer::name(text);
        let (first, rest) = lexer::name(arguments);
        let name = written.to_ascii_lowercase();
        self.targets.extend(directives::target(&name, arguments));
        self.current.follow(&name, arguments);
        match name.as_str() {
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
            ".type" if !rest.contains("function") => {}
            ".type" | ".globl" | ".global" | ".amdhsa_kernel" | ".amdgpu_hsa_kernel" => {
                self.declared.insert(first);
            }
            ".amdhsa_memory_ordered" if first == "0" => {
                notes.general(format!("line {line}: {}", directives::UNORDERED_MEMORY));
            }
            name if directives::starts_metadata(name) => self.in_metadata = true,
            name if directives::expands(name) => _ = self.unexpanded.get_or_insert((line, written)),
            _ if !self.current.is_code() => {}
            name if directives::pads(name, arguments) => self.padded.push(self.statements.len()),
            // Up to code object version 2 a kernel starts with a header, which is dumped as bytes.
            ".byte" if self.is_at_a_disassembled_symbol() => {}
            name if directives::is_data(name) => self.push(line, text, Form::Words),
            _ => {}
        }
    }
}

fn is_mnemonic(word: &str) -> bool {
    MNEMONIC_PREFIXES.iter().any(|prefix| starts_with_ignoring_case(word, prefix))
        || word.eq_ignore_ascii_case("exp")
        || word.eq_ignore_ascii_case("export")
}
