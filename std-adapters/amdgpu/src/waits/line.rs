//! Where an instruction is.

use serde::Serialize;

/// One instruction of a listing or a trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// The line of a listing or a source, from 1, or a trace's own line number. For a macro it is
    /// the line that calls it, and for a code object a line of its disassembly.
    #[serde(rename = "line")]
    pub number: u32,
    /// Its text, without the comment.
    pub instruction: String,
    /// `file:line` in the kernel's source, if there is debug information.
    pub source: Option<String>,
    /// The file that it is in, if that is an included one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// `file:line` in the body of the macro that it comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expanded_from: Option<String>,
    /// Its address in a code object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
}

impl Line {
    pub(super) fn new(number: u32, instruction: &str, source: Option<String>) -> Self {
        let instruction = instruction.into();
        Self { number, instruction, source, file: None, expanded_from: None, address: None }
    }

    /// Where it is, as a note says it.
    pub(super) fn location(&self) -> String {
        match (self.address, &self.file) {
            (Some(address), _) => format!("address {address:#x}"),
            (None, Some(file)) => format!("{file}: line {}", self.number),
            (None, None) => format!("line {}", self.number),
        }
    }
}
