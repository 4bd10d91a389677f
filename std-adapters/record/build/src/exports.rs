//! The versions under which the library exports its wrappers, as the agent's `exports.txt` lists them.
//!
//! An export with no version would take the place of every version of glibc's symbol, and of any other
//! library's symbol of that name, even a variable. One with a hidden version replaces only what a
//! program was linked to: that very version, in glibc.

use std::{collections::BTreeMap, fmt::Write, fs};

use object::{Object, ObjectSymbol, SymbolKind, SymbolScope, read::archive::ArchiveFile};

use crate::{Result, stage};

/// It comes first. The loader lets a reference with no version bind to the first version, hidden or not.
const OWN_VERSION: &str = "SIGRING";
const FIRST_ON_AARCH64: &str = "2.17";

struct Export {
    name: String,
    /// The last is the default, if it has one.
    versions: Vec<String>,
    has_default: bool,
}

/// The wrappers of one build.
pub struct Exports {
    all: Vec<Export>,
    is_arm: bool,
}

impl Exports {
    /// Those that the compiled agent defines.
    ///
    /// # Errors
    /// If the archive is malformed, or has a wrapper that is not listed.
    pub fn of(archive: &[u8], target: &str) -> Result<Self> {
        let list = fs::read_to_string(stage::agent_folder().join("src/exports.txt"))?;
        let is_arm = target.starts_with("aarch64");
        let numbers = |it: &str| Vec::from_iter(it.split('.').map(|part| part.parse::<u32>().ok()));
        let mut listed = BTreeMap::new();
        for line in list.lines().filter(|line| !line.starts_with('#')) {
            let Some((head, names)) = line.split_once(':') else { continue };
            let (has_default, head) =
                head.strip_prefix("default").map_or((false, head), |it| (true, it));
            let mut versions = Vec::from_iter(head.split_whitespace().map(|version| {
                if !version.starts_with(|first: char| first.is_ascii_digit()) {
                    return version.to_owned();
                }
                let is_too_old = is_arm && numbers(version) < numbers(FIRST_ON_AARCH64);
                format!("GLIBC_{}", if is_too_old { FIRST_ON_AARCH64 } else { version })
            }));
            versions.dedup();
            if versions.is_empty() {
                versions.push(OWN_VERSION.into());
            }
            listed.extend(
                names.split_whitespace().map(|name| (name, (versions.clone(), has_default))),
            );
        }

        let mut all = Vec::new();
        for member in ArchiveFile::parse(archive)?.members() {
            let member = member?;
            if !member.name().starts_with(b"sigring_agent") {
                continue;
            }
            for symbol in object::File::parse(member.data(archive)?)?.symbols() {
                let is_function = symbol.kind() == SymbolKind::Text && symbol.is_definition();
                let name = symbol.name()?;
                let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
                if is_function && symbol.scope() == SymbolScope::Dynamic && !is_mangled {
                    let (versions, has_default) =
                        listed.remove(name).ok_or_else(|| format!("exports.txt lacks `{name}`"))?;
                    all.push(Export { name: name.into(), versions, has_default });
                }
            }
        }
        Ok(Self { all, is_arm })
    }

    /// The names of the wrappers.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|export| &*export.name)
    }

    /// It defines each version, and gives the wrappers that have a default theirs.
    pub fn version_script(&self) -> String {
        let mut defaults = BTreeMap::<&str, String>::new();
        for Export { name, versions, has_default } in &self.all {
            for (index, version) in versions.iter().enumerate() {
                let names = defaults.entry(version).or_default();
                if *has_default && index + 1 == versions.len() {
                    let _ = write!(names, "{name}; ");
                }
            }
        }
        let node = |version: &str, names: &str, rest: &str| {
            let global = if names.is_empty() { "" } else { "global: " };
            format!("{version} {{ {global}{names}{rest}}};\n")
        };
        let own =
            node(OWN_VERSION, &defaults.remove(OWN_VERSION).unwrap_or_default(), "local: *; ");
        defaults.iter().fold(own, |script, (version, names)| script + &node(version, names, ""))
    }

    /// Assembly that jumps from each hidden version to its wrapper.
    pub fn aliases(&self) -> String {
        let mut text = String::from(".section .note.GNU-stack, \"\", %progbits\n.text\n");
        let jump = if self.is_arm { "hint 34\nb" } else { "endbr64\njmp" };
        for Export { name, versions, has_default } in &self.all {
            for version in &versions[..versions.len() - usize::from(*has_default)] {
                let alias = format!("alias.{name}.{version}");
                let _ = writeln!(
                    text,
                    ".globl {alias}\n.type {alias}, %function\n.symver {alias}, {name}@{version}\n\
                     {alias}:\n.cfi_startproc\n{jump} {name}\n.cfi_endproc\n.size {alias}, . - {alias}"
                );
            }
        }
        text
    }
}
