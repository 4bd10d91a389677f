//! The programs in `tests/causal/programs`, and how each is built.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use Program::*;

#[derive(Clone, Copy, Debug)]
enum Program {
    Locks,
    Turns,
    GnuOpenMp,
    LlvmOpenMp,
    Rust,
    Tokio,
}

pub struct Shape {
    /// Its last word is the program's first argument.
    pub name: &'static str,
    program: Program,
}

macro_rules! shapes {
    ($($program:ident: $($name:literal)*;)*) => { &[$($(Shape { name: $name, program: $program }),*),*] };
}

pub const SHAPES: &[Shape] = shapes! {
    Locks: "barrier" "queue" "mutex" "rwlock" "fork-join" "short-branch" "sleep" "sleepers" "processes" "alone" "five" "unplaced";
    Turns: "pipe" "epoll" "tcp" "socketpair" "stdio" "outside" "marked-futex" "inline-futex";
    GnuOpenMp: "GNU region" "GNU tasks";
    LlvmOpenMp: "LLVM region" "LLVM tasks";
    Rust: "Rust queue" "Rust mutex" "Rust pool";
    Tokio: "tokio";
};

/// Without these, Debian's Coz aborts or records nothing.
const FOR_COZ: &str =
    "-gdwarf-4 -gno-variable-location-views -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

pub fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/causal/programs")
}

/// The script finds the programs in `$P`.
fn run(folder: &Path, script: &str) {
    let mut shell = Command::new("sh");
    let status = shell.args(["-ec", script]).env("P", programs()).current_dir(folder).status();
    assert!(status.expect("a shell").success(), "{script}");
}

impl Shape {
    pub fn argument(&self) -> &'static str {
        self.name.rsplit(' ').next().unwrap_or(self.name)
    }

    /// `None` if it is not in C.
    fn c_script(&self, flags: &str, output: &str) -> Option<String> {
        let (source, libraries) = match self.program {
            Locks => ("shapes", ""),
            Turns => ("turns", ""),
            GnuOpenMp => ("openmp", "-lgomp"),
            LlvmOpenMp => ("openmp", "-l:libomp.so.5"),
            Rust | Tokio => return None,
        };
        Some(format!(
            r#"cc -O2 {flags} -g0 -c "$P/spin.c"
            cc -O2 {flags} -fopenmp -I "$P/../../../core/capi/include" -c "$P/{source}.c"
            cc -pthread spin.o {source}.o {libraries} -o {output}"#
        ))
    }

    pub fn build(&self, folder: &Path) {
        let output = format!("{:?}", self.program);
        let script = self.c_script("-g", &output).unwrap_or_else(|| match self.program {
            Tokio => format!(
                r#"target="$P/../../../target/tokio-shape"
                cargo build -q --release --manifest-path "$P/tokio/Cargo.toml" --target-dir "$target"
                cp "$target/release/tokio_shape" {output}"#
            ),
            _ => format!(r#"rustc -O -g --edition=2024 "$P/rust_shapes.rs" -o {output}"#),
        });
        if !folder.join(output).exists() {
            run(folder, &script);
        }
    }

    /// Builds `for_coz`. Coz is given a line of `key` or `spare`, so it needs a shape in C that has those.
    pub fn build_for_coz(&self, folder: &Path) -> Option<()> {
        self.c_script(FOR_COZ, "for_coz")
            .filter(|_| self.name != "sleepers")
            .map(|script| run(folder, &script))
    }

    pub fn command(&self, folder: &Path, seconds: &str) -> Command {
        let mut command = Command::new(folder.join(format!("{:?}", self.program)));
        command.args([self.argument(), seconds]);
        command
    }
}
