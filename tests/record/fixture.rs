//! A folder to build programs in, and the ways to record them there.

use std::{
    fs::{self, File, Permissions},
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{LazyLock, MutexGuard},
};

use tempfile::TempDir;

use crate::{run::Run, support};

pub const NOBODY: u32 = 65534;
pub const PYTHON: &str = "/usr/bin/python3";

pub fn is_root() -> bool {
    // SAFETY: geteuid takes no arguments.
    unsafe { libc::geteuid() == 0 }
}

/// By descriptor, because another user may not be able to reach the build folder.
fn sigring_path() -> String {
    static BINARY: LazyLock<File> =
        LazyLock::new(|| File::open(env!("CARGO_BIN_EXE_sigring")).unwrap());
    format!("/proc/self/fd/{}", BINARY.as_raw_fd())
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/record/programs").join(name)
}

/// A folder that every user can write to.
pub struct Fixture {
    folder: TempDir,
    _alone: MutexGuard<'static, ()>,
}

impl Fixture {
    /// Compiles each source into a program named after it.
    pub fn with(sources: &[&str]) -> Self {
        support::leave_terminal();
        let fixture = Self { folder: tempfile::tempdir().unwrap(), _alone: support::alone() };
        fs::set_permissions(fixture.folder.path(), Permissions::from_mode(0o777)).unwrap();
        for name in sources {
            fixture.compile(name, name.split('.').next().unwrap(), &[]);
        }
        fixture
    }

    /// Adds `liba.so` with `in_a`, and `libb.so` with `in_b`.
    pub fn and_plugins(self) -> Self {
        self.add_plugins(&[]);
        self
    }

    pub fn add_plugins(&self, flags: &[&str]) {
        for name in ["a", "b"] {
            let own = ["-shared", "-fPIC", &format!("-DNAME=in_{name}")];
            self.compile("plugin.c", &format!("lib{name}.so"), &[&own, flags].concat());
        }
    }

    /// Builds a Go program with cgo, and says whether Go is there.
    pub fn build_go(&self, name: &str, flags: &[&str]) -> bool {
        let Some(go) = support::tool("go") else { return false };
        let mut build = self.command(go.to_str().unwrap());
        build
            .envs([("CGO_ENABLED", "1"), ("CC", "cc")])
            .env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
        support::succeed(build.arg("build").args(flags).arg(source(name)));
        true
    }

    /// Adds `job.py`, and says whether the system's Python is there to run it.
    pub fn add_json_job(&self) -> bool {
        fs::write(self.path("job.py"), include_str!("../../examples/json_job.py")).unwrap();
        support::tool(PYTHON).is_some()
    }

    pub fn compile(&self, name: &str, output: &str, flags: &[&str]) {
        let common = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-Wl,-z,now"];
        let (compiler, common) = match name.rsplit('.').next() {
            Some("rs") => ("rustc", &["-O", "-g", "--edition=2024"][..]),
            Some("cpp") => ("c++", &common[..]),
            _ => ("cc", &common[..]),
        };
        support::succeed(
            self.command(compiler).args(common).arg(source(name)).args(flags).args(["-o", output]),
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// The timer, as the user who runs the tests.
    pub fn plain(&self) -> Setup<'_> {
        Setup { fixture: self, clock: "timer", user: None, hz: 997 }
    }

    /// Each clock as each user. Without root, the one user is unprivileged already.
    pub fn setups(&self) -> Vec<Setup<'_>> {
        let users = [None].into_iter().chain(is_root().then_some(Some(NOBODY)));
        let all = users
            .flat_map(|user| ["perf", "timer"].map(|clock| Setup { clock, user, ..self.plain() }));
        all.filter(|setup| {
            let is_refused = setup.clock == "perf"
                && setup.record(&["true"]).stderr.contains("perf events are refused");
            if is_refused {
                support::skip("perf events are refused");
            }
            !is_refused
        })
        .collect()
    }

    /// Each clock once and each user once, for a long test in which the user has no part.
    pub fn each_clock(&self) -> Vec<Setup<'_>> {
        let mut setups = self.setups();
        setups.retain(|it| !is_root() || (it.clock == "perf") == it.user.is_some());
        setups
    }
}

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    fixture: &'a Fixture,
    pub clock: &'static str,
    pub user: Option<u32>,
    pub hz: u32,
}

impl Setup<'_> {
    pub fn at_10_khz(self) -> Self {
        Self { hz: 10_000, ..self }
    }

    /// A command in the fixture, as this setup's user.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.fixture.command(program);
        command
            .env("XDG_CACHE_HOME", self.fixture.path(&format!("cache-{}", self.user.unwrap_or(0))));
        if let Some(user) = self.user {
            command.uid(user).gid(user).env("PATH", "/usr/bin:/bin");
        }
        command
    }

    /// `sigring record`, still open to more options.
    pub fn recorder(&self) -> Command {
        let _ = fs::remove_file(self.fixture.path("out.folded"));
        let mut command = self.command(&sigring_path());
        command.args([
            "record",
            "--clock",
            self.clock,
            "--hz",
            &self.hz.to_string(),
            "-o",
            "out.folded",
        ]);
        command
    }

    pub fn record(&self, program: &[&str]) -> Run {
        self.result(self.recorder().arg("--").args(program).output().unwrap())
    }

    pub fn result(&self, output: std::process::Output) -> Run {
        let label = format!("{} clock, user {:?}", self.clock, self.user);
        Run::new(
            label,
            &output,
            &fs::read_to_string(self.fixture.path("out.folded")).unwrap_or_default(),
        )
    }
}
