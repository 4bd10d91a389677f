//! A folder to run the command in.

use std::{fs, path::PathBuf, process::Command};

use sigring::store::Store;

use crate::support::{self, stderr, succeed};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    /// Holds `a.csv`, and `s` imported from it.
    pub fn imported(csv: &str) -> Self {
        let folder = Self::with(&[("a.csv", csv)]);
        folder.run("import a.csv -o s");
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = support::sigring();
        command.current_dir(&self.0).arg("counters").args(arguments.split(' '));
        command
    }

    pub fn run(&self, arguments: &str) -> String {
        succeed(&mut self.command(arguments))
    }

    pub fn json(&self, arguments: &str) -> serde_json::Value {
        self.run(&format!("{arguments} --json")).parse().unwrap()
    }

    /// `NAME:DISPATCHES:NANOSECONDS` for each kernel.
    pub fn times(&self, store: &str) -> String {
        let found = self.json(&format!("kernels {store}"));
        let kernels = found["kernels"].as_array().unwrap().iter().map(|it| {
            format!("{}:{}:{}", it["name"].as_str().unwrap(), it["dispatches"], it["time_ns"])
        });
        kernels.collect::<Vec<_>>().join(" ")
    }

    /// Standard output and standard error of a command that must exit 1.
    pub fn fail(&self, arguments: &str) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments}: {}", stderr(&output));
        (String::from_utf8_lossy(&output.stdout).into(), stderr(&output))
    }

    pub fn contents(&self) -> std::collections::BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    pub fn dispatch_ids(&self) -> Vec<u64> {
        let store = Store::open_read_only(self.path("s")).unwrap();
        store.scan().map(|record| record.unwrap().1.dispatch.id).collect()
    }
}
