//! What the assembler's directives mean. Their names are given in lower case.

use super::lexer;

pub(in crate::waits) const UNORDERED_MEMORY: &str = "loads and samples are taken to finish in \
    order, which `.amdhsa_memory_ordered 0` does not promise";

/// Whether it changes which lines are assembled.
pub(super) fn expands(name: &str) -> bool {
    [".macro", ".rept", ".rep", ".irp", ".irpc", ".include"].contains(&name)
        || name.starts_with(".if")
}

pub(super) fn is_data(name: &str) -> bool {
    const DATA: [&str; 23] = [
        ".byte", ".short", ".hword", ".value", ".2byte", ".long", ".int", ".word", ".4byte",
        ".inst", ".quad", ".dword", ".8byte", ".octa", ".fill", ".zero", ".space", ".skip", ".org",
        ".ascii", ".asciz", ".string", ".incbin",
    ];
    DATA.contains(&name) || name.starts_with(".dc")
}

/// Whether it aligns to 256 bytes, or fills with `s_nop 0` or `s_code_end`.
pub(super) fn pads(name: &str, arguments: &str) -> bool {
    let arguments = lexer::split_comment(arguments).0;
    let mut values = arguments.split(',').map(|value| lexer::number(value.trim()));
    match name {
        ".p2align" | ".p2alignl" => values.next() == Some(Some(8)),
        ".align" | ".balign" | ".balignl" => values.next() == Some(Some(256)),
        ".fill" => {
            values.nth(1) == Some(Some(4))
                && matches!(values.next(), Some(Some(0xbf80_0000 | 0xbf9f_0000)))
        }
        _ => false,
    }
}

/// Whether it opens a block that describes kernels to the runtime.
pub(in crate::waits) fn starts_metadata(name: &str) -> bool {
    [".amdgpu_metadata", ".amdgpu_pal_metadata", ".amd_amdgpu_hsa_metadata", ".amd_kernel_code_t"]
        .contains(&name)
}

pub(in crate::waits) fn ends_metadata(line: &str) -> bool {
    line.starts_with(".end_amd")
}

/// The processor that a line of such a block names.
pub(in crate::waits) fn metadata_target(line: &str) -> Option<&str> {
    line.strip_prefix("amdhsa.target:").map(processor)
}

/// The processor that it names.
pub(in crate::waits) fn target<'a>(name: &str, arguments: &'a str) -> Option<&'a str> {
    let arguments = || lexer::split_comment(arguments).0;
    match name {
        ".amdgcn_target" | ".amd_amdgpu_isa" => Some(processor(arguments())),
        ".hsa_code_object_isa" => {
            let mut numbers = arguments().split(',').map(|number| lexer::number(number.trim()));
            let (major, minor, stepping) = (numbers.next()??, numbers.next()??, numbers.next()??);
            crate::waits::processor::by_name(&format!("gfx{major}{minor}{stepping:x}"))
        }
        _ => None,
    }
}

/// The processor in `"amdgcn-amd-amdhsa--gfx942:xnack-"`.
fn processor(triple: &str) -> &str {
    let triple = triple.trim().trim_matches(['"', '\'']);
    triple.to_ascii_lowercase().find("gfx").map_or(triple, |start| &triple[start..])
}

/// Whether a line is for C's preprocessor. The assembler takes it for a comment.
pub(in crate::waits) fn is_for_the_preprocessor(line: &str) -> bool {
    let word = line.strip_prefix('#').map(|rest| lexer::name(rest).0);
    matches!(word, Some("if" | "ifdef" | "ifndef" | "elif" | "else" | "include" | "define"))
}

/// Follows whether the current section holds code. A file starts in one that does.
#[derive(Default)]
pub(super) struct Sections {
    is_data: bool,
    was_data: bool,
    pushed: Vec<bool>,
}

impl Sections {
    pub fn is_code(&self) -> bool {
        !self.is_data
    }

    pub fn follow(&mut self, name: &str, arguments: &str) {
        let is_data = match name {
            ".text" | ".hsatext" => false,
            ".data" | ".rodata" | ".bss" => true,
            ".previous" => self.was_data,
            ".popsection" => self.pushed.pop().unwrap_or_default(),
            ".section" | ".pushsection" => {
                self.pushed.extend((name == ".pushsection").then_some(self.is_data));
                let mut parts = arguments.split(',').map(str::trim);
                let is_text = parts.next().is_some_and(|section| section.contains("text"));
                !is_text && !parts.any(|flags| flags.starts_with(['"', '#']) && flags.contains('x'))
            }
            _ => return,
        };
        self.was_data = std::mem::replace(&mut self.is_data, is_data);
    }
}
