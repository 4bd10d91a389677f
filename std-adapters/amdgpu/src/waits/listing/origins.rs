//! Which line of a source each address of its code object comes from.

use hashbrown::HashMap;

use crate::waits::Line;

#[derive(Clone, Copy)]
pub(in crate::waits) struct Mark {
    /// A position in [`Origins::files`].
    pub file: u32,
    pub line: u32,
    pub is_in_macro: bool,
}

#[derive(Clone, Copy)]
pub(in crate::waits) struct Origin {
    pub address: u64,
    /// The last line outside any macro.
    pub outer: Mark,
    pub inner: Mark,
}

pub(in crate::waits) struct Origins {
    pub files: Vec<String>,
    /// By section, with rising addresses.
    pub origins: HashMap<String, Vec<Origin>>,
}

impl Origins {
    /// Gives `line` the place that an address comes from, and says whether there is one.
    pub fn locate(&self, section: &str, address: u64, line: &mut Line) -> bool {
        let all = self.origins.get(section).map_or(&[][..], Vec::as_slice);
        let before = &all[..all.partition_point(|origin| origin.address <= address)];
        let Some(Origin { outer, inner, .. }) = before.last() else { return false };
        let file = |mark: &Mark| &self.files[mark.file as usize];
        line.number = outer.line;
        line.file = (outer.file != 0).then(|| file(outer).clone());
        line.expanded_from = inner.is_in_macro.then(|| format!("{}:{}", file(inner), inner.line));
        true
    }
}
