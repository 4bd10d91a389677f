//! A folder to build files in.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::{
    support,
    symbols::{Symbol, Symbols},
};

/// What `inlined.c` has at its label `spot`.
pub const WITH_LINES: &str = "outer inlined.c:9; leaf inlined.c:5";

pub struct Fixture(TempDir);

impl Fixture {
    /// With copies of the programs' sources. `None`, after saying so, if a tool is missing.
    pub fn with(tools: &[&str]) -> Option<Self> {
        for name in tools {
            let is_llvms = ["clang", "ld.lld", "llvm-"].iter().any(|it| name.starts_with(it));
            if is_llvms {
                support::llvm(name)?
            } else {
                support::tool(name)?
            };
        }
        let fixture = Self(tempfile::tempdir().unwrap());
        fs::write(fixture.path("inlined.c"), include_str!("programs/inlined.c")).unwrap();
        fs::write(fixture.path("calls.c"), include_str!("programs/calls.c")).unwrap();
        Some(fixture)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("PATH", support::llvm_path()).current_dir(self.0.path());
        support::succeed(&mut shell)
    }

    pub fn open(&self, name: &str) -> Symbols {
        open(&self.path(name))
    }

    pub fn address(&self, file: &str, symbol: &str) -> u64 {
        hex(self.sh(&format!("nm {file} | awk '$3 == \"{symbol}\" {{ print $1 }}'")).trim())
    }

    /// The frames at an address of a file, and the remarks on it.
    pub fn look_up(&self, file: &str, address: u64) -> (String, String) {
        let mut symbols = self.open(file);
        (describe(&mut symbols, address), symbols.remarks().concat())
    }

    #[track_caller]
    pub fn expect(&self, file: &str, address: u64, frames: &str) {
        assert_eq!(self.look_up(file, address), (frames.into(), String::new()), "{file}");
    }

    /// The function keeps its name, and a remark has all of `words`.
    #[track_caller]
    pub fn expect_remark(&self, file: &str, address: u64, words: &[&str]) {
        let (frames, remark) = self.look_up(file, address);
        assert!(frames.starts_with("outer") || frames.contains("+0x"), "{file}: {frames}");
        assert!(words.iter().all(|word| remark.contains(word)), "{file}: {words:?} in {remark:?}");
    }
}

pub fn open(path: &Path) -> Symbols {
    Symbols::open(File::open(path).unwrap(), path).unwrap()
}

pub fn describe(symbols: &mut Symbols, address: u64) -> String {
    let frames = symbols.find(address).into_iter().map(|Symbol { name, line }| match line {
        Some((file, line)) => {
            format!("{name} {}:{line}", file.rsplit('/').next().unwrap())
        }
        None => name.to_string(),
    });
    frames.collect::<Vec<_>>().join("; ")
}

pub fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}
