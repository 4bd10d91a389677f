//! Compiling the preload library. It runs inside other people's programs, so it is the same whatever
//! the user's cargo settings are, and whichever glibc it is built on.

pub mod exports;
pub mod glibc;
pub mod inspect;
mod stage;

use std::{
    error::Error,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// Errors are only shown.
pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// These replace the user's flags, such as a sanitizer's. They also come after a profile's, and so
/// undo what a configuration file sets for single packages.
const FLAGS: [&str; 7] = [
    "-Copt-level=3",
    "-Ccodegen-units=1",
    "-Cdebug-assertions=off",
    "-Coverflow-checks=off",
    "-Cdebuginfo=0",
    "-Cstrip=debuginfo",
    "-Cforce-unwind-tables=yes",
];

/// A build of the library for one target.
pub struct Job {
    /// The folder of `sigring-core`.
    pub core: PathBuf,
    /// The folder of `sigring-probe`.
    pub probe: PathBuf,
    /// Where to work.
    pub folder: PathBuf,
    /// The target triple.
    pub target: String,
    /// By default, `cc`.
    pub linker: Option<PathBuf>,
}

impl Job {
    /// The files and folders that the library is made from.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let crates =
            [&self.core, &self.probe].map(|root| [root.join("Cargo.toml"), root.join("src")]);
        crates.into_iter().flatten().chain([stage::agent_folder()]).collect()
    }

    /// The path of the library, once it has passed its checks. `features` is `causal` or empty.
    ///
    /// # Errors
    /// If the locked dependencies cannot be had, a tool fails, or the library fails a check.
    pub fn build(&self, cargo: impl Fn() -> Command, features: &str) -> Result<PathBuf> {
        let stand_ins = self.folder.join("glibc");
        fs::create_dir_all(&stand_ins)?;
        stage::prepare(self, &cargo)?;
        let linker = self.linker.as_deref().unwrap_or(Path::new("cc"));
        let inputs = glibc::stand_ins(linker, &stand_ins)?;
        let built = self.folder.join("target").join(&self.target).join("preload");

        let mut cargo = cargo();
        cargo
            .current_dir(&self.folder)
            .args(["rustc", "--profile=preload", "--frozen", "--target-dir=target"])
            .args(["--features", features, "--target", &self.target])
            // The compiler wrapper is inherited, so `cargo clippy` lints the library too.
            .env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f"))
            .env("CARGO_INCREMENTAL", "0")
            // The cargo that runs us holds the lock on the user's.
            .env("CARGO_BUILD_BUILD_DIR", self.folder.join("target"));
        run(&mut cargo)?;

        // rustc's own link cannot give the exports versions.
        let archive = built.join("libsigring_agent.a");
        let exports = exports::Exports::of(&fs::read(&archive)?, &self.target)?;
        let [script, aliases, linked] =
            ["exports.map", "aliases.s", "linked.so"].map(|it| self.folder.join(it));
        fs::write(&script, exports.version_script())?;
        fs::write(&aliases, exports.aliases())?;
        run(Command::new(linker)
            .args(["-shared", "-nodefaultlibs", "-o"])
            .args([&linked, &aliases, &archive])
            .arg(option("-Wl,--version-script=", &script))
            .args(exports.names().map(|name| format!("-Wl,--undefined={name}")))
            .arg("-Wl,--gc-sections,--strip-debug,--eh-frame-hdr,--build-id,-z,relro,-z,now,-z,noexecstack")
            // Its constructor runs first, so that other libraries' constructors are sampled too.
            .arg("-Wl,-z,initfirst")
            // Where one wrapper calls another, it means ours and not the program's.
            .arg("-Wl,-Bsymbolic-functions,--no-as-needed")
            .args(inputs)
            .env_remove("LD_RUN_PATH"))?;

        let mut library = fs::read(linked)?;
        inspect::check(&library, &self.target, &glibc::Exports::read(linker)?)?;
        inspect::weaken_imports(&mut library)?;
        let path = self.folder.join(format!("libsigring_agent{features}.so"));
        fs::write(&path, library)?;
        Ok(path)
    }
}

fn option(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

fn run(command: &mut Command) -> Result<()> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed ({status})").into()),
        Err(cause) => {
            Err(format!("cannot run {}: {cause}", command.get_program().display()).into())
        }
    }
}
