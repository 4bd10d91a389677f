//! What could not be read, and why.

use std::{fmt::Display, path::Path};

/// A program may have thousands of `.dwo` files, all missing.
const MAX_LISTED: usize = 3;

#[derive(Default)]
pub struct Remarks {
    causes: hashbrown::HashSet<String>,
    listed: Vec<String>,
}

impl Remarks {
    pub fn add(&mut self, cause: impl Display) {
        let cause = cause.to_string();
        if self.causes.insert(cause.clone()) && self.listed.len() < MAX_LISTED {
            self.listed.push(cause);
        }
    }

    /// A fault in a file other than the module.
    pub fn add_about(&mut self, path: &Path, cause: impl Display) {
        self.add(format_args!("{}: {cause}", path.display()));
    }

    pub fn about(&self, module: &Path) -> Option<String> {
        let rest = match self.causes.len() - self.listed.len() {
            0 => String::new(),
            count => format!("; and {count} more"),
        };
        let (module, causes) = (module.display(), self.listed.join("; "));
        let remark = format!("debug data of {module} cannot be read: {causes}{rest}");
        (!self.listed.is_empty()).then_some(remark)
    }
}
