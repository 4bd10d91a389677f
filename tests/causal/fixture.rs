//! Building a program in a folder of its own, and running `sigring causal` on it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::MutexGuard,
};

use serde_json::Value;

use crate::support;

pub struct Fixture {
    pub folder: tempfile::TempDir,
    _alone: MutexGuard<'static, ()>,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub json: Value,
}

pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

impl Fixture {
    /// Builds `./program`.
    pub fn with(sources: &[&str]) -> Self {
        let fixture = Self { folder: tempfile::tempdir().unwrap(), _alone: support::alone() };
        fs::set_permissions(&fixture.folder, PermissionsExt::from_mode(0o777)).unwrap();
        let paths = sources.iter().map(|name| root().join("tests/causal/programs").join(name));
        let mut build =
            Command::new(if sources.iter().any(|it| it.ends_with(".rs")) { "rustc" } else { "cc" });
        if build.get_program() == "cc" {
            build.args(["-O2", "-g", "-pthread", "-I"]).arg(root().join("core/capi/include"));
        } else {
            build.args(["-O", "-g", "--edition=2024"]);
        }
        if !sources.is_empty() {
            support::succeed(build.args(paths).arg("-o").arg(fixture.path("program")));
        }
        fixture
    }

    /// Runs a shell command, with the programs' folder in `$P` and the header's in `$H`. Returns its output.
    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .env("P", root().join("tests/causal/programs"))
            .env("H", root().join("core/capi/include"));
        support::succeed(shell.current_dir(&self.folder).args(["-ec", script]))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = support::sigring();
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env("XDG_CACHE_HOME", self.path("cache"));
        command.args(["causal", "-o", "out.json"]).args(arguments);
        command
    }

    pub fn run(&self, command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let json = serde_json::from_slice(&fs::read(self.path("out.json")).unwrap_or_default())
            .unwrap_or_default();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout).into(), support::stderr(&output));
        println!("{stderr}");
        Run { code: output.status.code(), stdout, stderr, json }
    }

    pub fn causal(&self, arguments: &[&str]) -> Run {
        self.run(&mut self.command(arguments))
    }
}

impl Run {
    pub fn target(&self, name: &str) -> &Value {
        let mut targets = self.json["targets"].as_array().expect("a list of targets").iter();
        targets
            .find(|it| it["name"] == name)
            .unwrap_or_else(|| panic!("no {name} in {}", self.json))
    }

    /// Those that were tried. On a busy machine any gain may be withheld.
    pub fn speedups(&self, name: &str) -> Vec<u64> {
        let points = self.target(name)["points"].as_array().unwrap().iter();
        let check = |it: &&Value| {
            assert!(
                it["low"].as_f64() < it["gain"].as_f64()
                    && it["gain"].as_f64() < it["high"].as_f64()
            )
        };
        let all = points.inspect(check).chain(self.target(name)["withheld"].as_array().unwrap());
        all.map(|it| it["speedup"].as_u64().unwrap()).collect()
    }

    pub fn cpu_share(&self, name: &str) -> f64 {
        self.target(name)["cpu_share"].as_f64().unwrap()
    }
}

pub const SHAPES: [&str; 2] = ["shapes.c", "spin.c"];
