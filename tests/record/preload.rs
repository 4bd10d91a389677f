//! The preload library is sound however it was built, and on whichever libc it meets.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use sigring_agent_build as agent;

use crate::{fixture::Fixture, support};

const TARGET: &str = if cfg!(target_arch = "aarch64") {
    "aarch64-unknown-linux-gnu"
} else {
    "x86_64-unknown-linux-gnu"
};
const BOTH: &str = "exec 2>&1; ./threads && ./single";
const OUTPUT: &str = "done\ndone\ndone\ndone\n";

/// The linker's options for the two ways in which a program names its libraries' folder.
const RPATH: &str = "--disable-new-dtags";
const RUNPATH: &str = "--enable-new-dtags";

/// Builds `threads`, `single` and `arguments` for an older glibc, to run on it. `SIGRING_TEST_GLIBC` names a folder
/// with a conda prefix `glibc-VERSION` for each, which holds conda-forge's `sysroot_linux-64`.
fn compile_for(fixture: &Fixture, version: &str, tag: &str) -> Option<PathBuf> {
    let Some(folder) = env::var_os("SIGRING_TEST_GLIBC") else {
        support::skip("SIGRING_TEST_GLIBC is not set");
        return None;
    };
    let root = format!("glibc-{version}/{}-conda-linux-gnu/sysroot", env::consts::ARCH);
    let root = Path::new(&folder).join(root);
    // A copy, which every user can read.
    support::succeed(fixture.command("cp").arg("-RL").arg(root.join("lib64")).arg("old"));
    let (at, old) = (root.display(), fixture.path("old"));
    let old = old.display();
    let flags = format!(
        "--sysroot={at} -B{at}/usr/lib64 -L{at}/usr/lib64 -L{at}/lib64 -Wl,--as-needed \
         -Wl,--dynamic-linker={old}/ld-{version}.so,{tag},-rpath,{old}"
    );
    let builds = [
        ("old_libc.c", "threads", "-DTHREADS"),
        ("old_libc.c", "single", "-UTHREADS"),
        ("arguments.c", "arguments", "-UTHREADS"),
    ];
    for (source, name, option) in builds {
        fixture.compile(source, name, &Vec::from_iter(flags.split(' ').chain([option, "-lrt"])));
    }
    Some(root)
}

#[test]
fn a_program_on_glibc_2_28_is_sampled() {
    let fixture = Fixture::with(&[]);
    let Some(root) = compile_for(&fixture, "2.28", RPATH) else { return };
    for setup in fixture.setups() {
        let run = setup.record(&["sh", "-c", BOTH]);
        run.expect("their own output", run.stdout == OUTPUT);
        run.expect_about("in_child", 0.3);
        run.expect_about("in_thread", 0.15);
    }
    // The imports are weak, so the loader would not have said that one is missing.
    let names = |files: &[PathBuf], kind| {
        support::succeed(
            Command::new("nm").args(["-Dj", "--without-symbol-versions", kind]).args(files),
        )
    };
    let libraries = agent::glibc::LIBRARIES.into_iter().chain(["ld-2.28.so"]);
    let exports =
        names(&Vec::from_iter(libraries.map(|it| root.join("lib64").join(it))), "--defined-only");
    fs::write(fixture.path("agent.so"), sigring_record::LIBRARY).unwrap();
    for import in names(&[fixture.path("agent.so")], "--undefined-only").lines() {
        let is_optional =
            ["_ITM_", "__gmon_", "__asan_", "_cgo_"].iter().any(|it| import.starts_with(it));
        assert!(is_optional || exports.lines().any(|name| name == import), "2.28 lacks {import}");
    }
}

#[test]
fn a_program_that_finds_its_glibc_by_its_run_path_is_sampled_however_it_starts() {
    let fixture = Fixture::with(&["every_exec.c"]);
    let Some(_) = compile_for(&fixture, "2.28", RUNPATH) else { return };
    let run = fixture.plain().record(&["./every_exec", "arguments"]);
    run.expect("every start", run.stdout == "123456789\n".repeat(13) && run.code == Some(0));
    run.expect_about("in_started", 0.26);

    let run = fixture.plain().record(&["sh", "-c", BOTH]);
    run.expect("their own output", run.stdout == OUTPUT);
    run.expect_about("in_thread", 0.15);

    fs::write(fixture.path("script"), "#! ./arguments first\n").unwrap();
    support::succeed(fixture.command("chmod").args(["+x", "script"]));
    for command in [&["./script"][..], &["env", "./script"]] {
        let run = fixture.plain().record(command);
        run.expect("the interpreter's output", run.stdout == "first./script\n");
    }
}

#[test]
fn only_a_program_that_needs_them_gets_parts_of_glibc_preloaded() {
    let fixture = Fixture::with(&[]);
    let Some(_) = compile_for(&fixture, "2.28", RUNPATH) else { return };
    let mut recorder = fixture.plain().recorder();
    recorder.env("LD_PRELOAD", "libm.so.6").args(["./threads", "/usr/bin/printenv", "LD_PRELOAD"]);
    let printed = support::succeed(&mut recorder);
    let others = Vec::from_iter(printed.lines().map(|line| line.split_once(':').unwrap().1));
    // The first links libpthread itself, and the second is the system's.
    assert_eq!(others, ["libm.so.6::libdl.so.2", "libm.so.6"]);
}

#[test]
fn a_child_on_an_older_glibc_runs_unsampled() {
    let fixture = Fixture::with(&[]);
    let Some(_) = compile_for(&fixture, "2.17", RUNPATH) else { return };
    let run = fixture.plain().record(&["sh", "-c", BOTH]);
    run.expect("their own output", run.stdout == OUTPUT);
    run.expect("a warning", run.stderr.contains("is missing from the profile"));
}

#[test]
fn the_users_cargo_settings_change_nothing() {
    // A build beside another test would take the cores that its timer has to see.
    let (_alone, folder) = (support::alone(), tempfile::tempdir().unwrap());
    let settings = "lto = false\npanic = 'unwind'\nrpath = true\nstrip = true\ndebug = true
        [profile.release.package.'*']
        opt-level = 0\ndebug-assertions = true\noverflow-checks = true\ncodegen-units = 9\nincremental = true
        [build]
        rustflags = ['-Cinstrument-coverage']\ntarget = 'wasm32-wasip1'\ntarget-dir = '/dev/null'
        build-dir = '/dev/null'";
    fs::create_dir(folder.path().join(".cargo")).unwrap();
    fs::write(folder.path().join(".cargo/config.toml"), format!("[profile.release]\n{settings}"))
        .unwrap();
    let cargo = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.env("CARGO_PROFILE_RELEASE_LTO", "off").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "z");
        cargo.env("RUSTFLAGS", "-Cprefer-dynamic").env("CARGO_INCREMENTAL", "1").arg("--quiet");
        cargo
    };
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let job = agent::Job {
        probe: package.join("probe"),
        core: package.with_file_name("core"),
        folder: folder.path().join("agent"),
        target: TARGET.into(),
        linker: None,
    };
    // The order of functions goes by hashes, in which the settings have a part.
    let shape = |library: &Path| {
        let code = support::succeed(Command::new("size").arg("-A").arg(library));
        let code =
            code.lines().find_map(|line| line.strip_prefix(".text")?.split_whitespace().next());
        let symbols = support::succeed(Command::new("nm").arg("-Dj").arg(library));
        (code.unwrap().parse::<f64>().unwrap(), symbols)
    };
    let usual = folder.path().join("usual.so");
    fs::write(&usual, sigring_record::LIBRARY).unwrap();
    let (usual, built) = (shape(&usual), shape(&job.build(cargo, "").unwrap()));
    assert_eq!(usual.1, built.1);
    assert!((usual.0 / built.0 - 1.0).abs() < 0.02, "{} bytes of code, not {}", built.0, usual.0);
}

#[test]
fn the_build_names_what_is_wrong_with_a_library() {
    let fixture = Fixture::with(&[]);
    let imports = ["rust_eh_personality", "gettid", "realpath", "getpid"];
    let source = imports.map(|name| format!("int {name}(); void *uses_{name} = {name};"));
    fs::write(fixture.path("bad.c"), source.concat()).unwrap();
    support::succeed(fixture.command("cc").args(["-shared", "bad.c", "-Wl,--no-as-needed", "-lm"]));
    let glibc = agent::glibc::Exports::read("cc".as_ref()).unwrap();
    let faults = agent::inspect::check(&fs::read(fixture.path("a.out")).unwrap(), TARGET, &glibc);
    let faults = faults.unwrap_err().to_string();
    for fault in
        ["`rust_eh_personality`, which is not", "`gettid`, which is not", "libm", "versions"]
    {
        assert!(faults.contains(fault), "no {fault:?} in {faults}");
    }
    assert_eq!(faults.contains("`realpath`, which has changed"), cfg!(target_arch = "x86_64"));
    assert!(!faults.contains("getpid"), "{faults}");
}

#[test]
fn no_program_starts_with_a_library_that_cannot_load() {
    let fixture = Fixture::with(&[]);
    let private = |script| {
        fixture
            .plain()
            .command("unshare")
            .args(["-rm", "sh", "-ec", script, env!("CARGO_BIN_EXE_sigring")])
            .env("TMPDIR", fixture.path(""))
            .output()
    };
    if !private("mount --bind /dev/null /dev/null").is_ok_and(|it| it.status.success()) {
        return support::skip("there are no mount namespaces");
    }
    // In a mount namespace of its own, a library that only the preload library needs is empty.
    let script =
        r#"mount --bind /dev/null "$(cc -print-file-name=libdl.so.2)"; "$0" record touch ran"#;
    let run = fixture.plain().result(private(script).unwrap());
    run.expect("the cause", run.stderr.contains("does not load") && run.stderr.contains("libdl"));
    run.expect("no run", run.code == Some(1) && !fixture.path("ran").exists());
}
