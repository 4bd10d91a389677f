//! From a linker's name to a programmer's.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

/// A short mangled name can stand for a text of any length.
const LONGEST_DEMANGLED: usize = 64 << 10;

#[derive(Clone)]
pub struct Name {
    pub text: Arc<str>,
    pub was_mangled: bool,
}

impl Name {
    pub fn new(name: &[u8]) -> Self {
        let text = String::from_utf8_lossy(name);
        // A symbol table may give the version too: `memcpy@@GLIBC_2.14`.
        let text = text.split_once("@@").or(text.split_once("@GLIBC")).map_or(&*text, |it| it.0);
        // glibc's debug data gives its public functions their internal aliases.
        let text = text.strip_prefix("__GI_").unwrap_or(text);
        // Without this check, a C function called `f` would read as the C++ type `float`.
        let was_mangled = text.starts_with("_Z") || text.starts_with("_R");
        let demangled = was_mangled.then(|| demangled(text)).flatten();
        Self { text: demangled.as_deref().unwrap_or(text).into(), was_mangled }
    }
}

fn demangled(name: &str) -> Option<String> {
    let mut text = Bounded(String::with_capacity(4 * name.len()));
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let symbol = cpp_demangle::Symbol::new(name).ok()?;
        symbol.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new()).ok()?;
    }
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}
