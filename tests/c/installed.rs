//! One installation of the library, and programs built against it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use crate::support::{succeed, tool};

pub const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

/// A path in the checkout.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(relative)
}

pub fn make() -> Command {
    let mut make = Command::new("make");
    make.arg("-C").arg(source("core/capi"));
    make
}

/// The compiler for a file, with the oldest standard that the header promises.
pub fn compiler(file: &Path) -> Command {
    let is_c = file.extension().is_some_and(|extension| extension == "c");
    let (program, standard) = if is_c { ("gcc", "-std=c11") } else { ("g++", "-std=c++17") };
    let mut compiler = Command::new(program);
    compiler.arg(standard).args(WARNINGS).arg("-O1").arg(file);
    compiler
}

/// The names that `nm` lists with these options.
pub fn symbols(file: &Path, options: &[&str]) -> Vec<String> {
    let listing = succeed(Command::new("nm").arg("-P").args(options).arg(file));
    let lines = listing.lines().filter(|line| !line.ends_with(':'));
    let mut names: Vec<_> =
        lines.filter_map(|line| line.split([' ', '@']).next()).map(String::from).collect();
    names.sort();
    names
}

pub struct Installed {
    pub prefix: PathBuf,
}

/// The library, or `None` after saying that the test is skipped.
pub fn installed() -> Option<&'static Installed> {
    static INSTALLED: OnceLock<Installed> = OnceLock::new();
    for name in ["make", "gcc", "g++", "nm", "objcopy", "readelf", "pkg-config"] {
        tool(name)?;
    }
    Some(INSTALLED.get_or_init(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-prefix");
        if prefix.exists() {
            fs::remove_dir_all(&prefix).unwrap();
        }
        succeed(make().arg("install").arg(format!("PREFIX={}", prefix.display())));
        fs::create_dir(prefix.join("bin")).unwrap();
        Installed { prefix }
    }))
}

impl Installed {
    pub fn library(&self, name: &str) -> PathBuf {
        self.prefix.join("lib").join(name)
    }

    pub fn header(&self) -> String {
        fs::read_to_string(self.prefix.join("include/sigring.h")).unwrap()
    }

    /// Each function in the header with the comment above it, sorted by name.
    pub fn functions(&self) -> Vec<(String, String)> {
        let header = self.header();
        let (_, declarations) = header.split_once("extern \"C\" {").unwrap();
        let mut functions = Vec::new();
        for item in declarations.split_inclusive("SIGRING_NOEXCEPT;") {
            let (comment, code) = item.rsplit_once("*/").unwrap_or(("", item));
            if let Some((start, _)) = code.split_once('(') {
                let name = start.rsplit([' ', '*', '\n']).next().unwrap();
                functions.push((name.to_owned(), comment.to_owned()));
            }
        }
        functions.sort();
        functions
    }

    pub fn function_names(&self) -> Vec<String> {
        self.functions().into_iter().map(|(name, _)| name).collect()
    }

    /// The words that pkg-config answers. It escapes a space that is part of one.
    pub fn pkg_config(&self, options: &[&str]) -> Vec<String> {
        let mut command = Command::new("pkg-config");
        command.env("PKG_CONFIG_PATH", self.library("pkgconfig")).args(options).arg("sigring");
        let answer = succeed(&mut command).replace("\\ ", "\0");
        answer.split_whitespace().map(|word| word.replace('\0', " ")).collect()
    }

    /// Builds a file of the checkout against the shared library, and returns the program.
    pub fn build(&self, relative: &str) -> PathBuf {
        self.build_with(relative, &[])
    }

    /// Like [`build`](Self::build), with more options for the compiler.
    pub fn build_with(&self, relative: &str, options: &[&str]) -> PathBuf {
        let file = source(relative);
        // Files in different folders share names, and their tests run at once.
        let program = self.prefix.join("bin").join(relative.replace(['/', '.'], "-"));
        succeed(
            compiler(&file)
                .args(options)
                .args(self.pkg_config(&["--cflags", "--libs"]))
                .arg(format!("-Wl,-rpath,{}", self.library("").display()))
                .args(["-pthread", "-lrt", "-o"])
                .arg(&program),
        );
        program
    }

    /// Builds and runs a file that must succeed, and returns its standard output.
    pub fn run(&self, relative: &str) -> String {
        succeed(&mut Command::new(self.build(relative)))
    }
}
