//! Where a statement is, in the terms of the file that the user has.

use super::{Object, lexer, scan::Scan};
use crate::waits::{Error, Line};

#[derive(Clone, Copy)]
pub(super) struct Describer<'s, 'a> {
    pub scan: &'s Scan<'a>,
    pub object: Option<&'s Object<'s>>,
}

impl Describer<'_, '_> {
    pub fn line(self, at: usize) -> Line {
        let statement = &self.scan.statements[at];
        let source = statement.source.map(|at| format!("{}:{}", lexer::unescape(at.file), at.line));
        let mut line = Line::new(statement.line, statement.text, source);
        let (Some(object), Some((address, _))) = (self.object, statement.extent) else {
            return line;
        };
        let sections = &self.scan.sections;
        let section = sections[..sections.partition_point(|(first, _)| *first <= at)].last();
        let origins = object.origins.zip(section);
        if origins.is_none_or(|(origins, (_, name))| !origins.locate(name, address, &mut line)) {
            line.address = Some(address);
        }
        line
    }

    pub fn location(self, at: usize) -> String {
        self.line(at).location()
    }

    pub fn error(self, at: usize, reason: String) -> Error {
        Error::Line { line: self.scan.statements[at].line, reason }
    }
}
