//! From a linker's name to a programmer's.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use cpp_demangle::{BorrowedSymbol, DemangleOptions, Symbol};

/// A short mangled name can stand for a text of any length.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;
/// How much of a refused name is searched for a start that is accepted. The search is quadratic.
const MAX_SEARCHED_BYTES: usize = 2048;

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
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        let mut text = Bounded(String::new());
        return write!(text, "{rust:#}").ok().map(|()| text.0);
    }
    cpp(name, &DemangleOptions::new()).or_else(|| qualified_name(name))
}

fn cpp(name: &str, options: &DemangleOptions) -> Option<String> {
    print(&Symbol::new(name.as_bytes()).ok()?, options)
}

fn print(symbol: &BorrowedSymbol<'_>, options: &DemangleOptions) -> Option<String> {
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, options).ok().map(|()| text.0)
}

/// For a C++ name that the demangler refuses, such as one with a C++20 constraint: the longest start
/// of it that the demangler accepts. An ellipsis stands for the rest.
fn qualified_name(name: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    let without_signature = || {
        let (symbol, _) = Symbol::with_tail(name.as_bytes()).ok()?;
        Some(print(&symbol, &options)? + "(…)")
    };
    // `I` opens template arguments. A cut there leaves a nested name open: `E` closes it, and `v` is
    // the parameter list that a constructor must have.
    let closing = if name.starts_with("_ZN") || name.starts_with("_ZZ") { "Ev" } else { "" };
    let without_template_arguments = || {
        let searched = &name[..name.floor_char_boundary(MAX_SEARCHED_BYTES)];
        let mut starts = searched.rmatch_indices('I').map(|(end, _)| &name[..end]);
        let text = starts.find_map(|start| cpp(&format!("{start}{closing}"), &options))?;
        let rest = if text.ends_with('>') { "(…)" } else { "<…>" };
        Some(text + rest)
    };
    // A lambda or a local class begins with the name of its function.
    let enclosing_function = || {
        let local = name.strip_prefix("_ZZ")?.trim_start_matches('Z');
        Some(qualified_name(&format!("_Z{local}"))? + "::…")
    };
    without_signature().or_else(without_template_arguments).or_else(enclosing_function)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_name_keeps_what_can_be_read() {
        for (mangled, expected) in [
            ("_Z10auto_valueITnDaLi3EEvv", "void auto_value<3>()"),
            // GCC's `std::swap`.
            (
                "_ZSt4swapIlENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_",
                "std::swap<long>(…)",
            ),
            (
                "_ZNSt4pairIPSt18_Rb_tree_node_baseS1_EC2IRS1_S4_Qcl16_S_constructibleITL0__TL0_0_EEEEOT_OT0_",
                "std::pair<std::_Rb_tree_node_base*, std::_Rb_tree_node_base*>::pair<…>",
            ),
            (
                "_ZZN12_GLOBAL__N_13BoxIiEclITkSt9invocableIT_ESt8functionIFiiEEEEDaS4_ENKUlS4_E_clIiEEDaS4_",
                "(anonymous namespace)::Box<int>::operator()<…>::…",
            ),
            ("_Z", "_Z"),
            ("_ZZZ9éI", "_ZZZ9éI"),
        ] {
            assert_eq!(&*Name::new(mangled.as_bytes()).text, expected);
        }
    }
}
