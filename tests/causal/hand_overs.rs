//! The wrappers of descriptors and of OpenMP change nothing, and tell hand-overs from other waits.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{fixture::Fixture, support};

#[test]
fn every_wrapped_transfer_does_what_it_does_unprofiled() {
    let fixture = Fixture::with(&[]);
    for flags in ["-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2 -fexceptions"] {
        fixture.shell(&format!("cc -O2 -g -pthread {flags} -I $H $P/every_transfer.c -o program"));
        assert_eq!(fixture.causal(&["--target", "work", "./program"]).code, Some(9), "{flags}");
    }
}

#[test]
fn each_wrapper_has_the_version_of_the_function_that_it_hides() {
    let fixture = Fixture::with(&[]);
    let run = fixture.causal(&["sh", "-c", "cp ${LD_PRELOAD%%:*} agent.so"]);
    assert_eq!(run.code, Some(0));
    let exports = |library: &str| fixture.shell(&format!("nm -Dj --defined-only {library}"));
    let ours = exports("agent.so").replace("@@", "@");
    let names = BTreeSet::from_iter(ours.lines().filter_map(|it| Some(it.split_once('@')?.0)));
    let theirs = ["libc.so.6", "libgomp.so.1"]
        .map(|name| exports(&format!("$(cc -print-file-name={name})")))
        .concat();
    let defaults = theirs.lines().filter_map(|it| it.split_once("@@"));
    let wrapped = Vec::from_iter(defaults.filter(|(name, _)| names.contains(name)));
    assert!(wrapped.len() > 150, "{wrapped:?}");
    for (name, version) in wrapped {
        assert!(ours.lines().any(|it| it == format!("{name}@{version}")), "{name}@{version}");
    }
}

#[test]
fn gnu_openmp_gives_the_same_sums_even_with_a_copy_of_it_in_each_plug_in() {
    let fixture = Fixture::with(&[]);
    fixture.shell(
        "cc -O2 -g -fopenmp -fPIC -I $H -c $P/every_construct.c $P/spin.c
         cc -fopenmp every_construct.o spin.o -o program; cc $P/load.c -o load -ldl
         cc -shared -fopenmp every_construct.o spin.o -o one.so",
    );
    // As Python's wheels do, the second has the runtime under another name.
    let runtime = fixture.shell("cc -print-file-name=libgomp.so.1");
    let mut copy = fs::read(runtime.trim()).unwrap();
    let name = copy.windows(12).position(|it| it == b"libgomp.so.1").unwrap();
    copy[name + 3] = b'x';
    fs::write(fixture.path("libxomp.so.1"), copy).unwrap();
    fixture.shell("cc -shared every_construct.o spin.o libxomp.so.1 -Wl,-rpath,$PWD -o other.so");
    let sum = fixture.shell("OMP_WAIT_POLICY=passive ./program");
    fixture.shell(
        "cc -O2 -shared -fPIC -fopenmp $P/early_tasks.c -c -o early.o; cc $P/load_global.c -o global -ldl
         cc -shared -fopenmp early.o -o early.so; cc -shared early.o libxomp.so.1 -Wl,-rpath,$PWD -o late.so",
    );
    let run = fixture.run(fixture.command(&["./global"]).env("OMP_WAIT_POLICY", "passive"));
    assert_eq!((run.code, &*run.stdout), (Some(0), "4950 4950\n"));
    for (command, sums) in [(&["./program"][..], 1), (&["./load", "./one.so", "./other.so"], 2)] {
        let run = fixture.run(fixture.command(command).env("OMP_WAIT_POLICY", "passive"));
        assert_eq!((run.code, run.stdout), (Some(0), sum.repeat(sums)));
    }
}

/// A runtime's waits spin, so unless they are seen, they take a part of the CPU time.
#[test]
fn the_waits_of_both_openmp_runtimes_are_not_work() {
    let fixture = Fixture::with(&[]);
    fixture.shell("cc -O2 -g -fopenmp -I $H -c $P/openmp.c $P/spin.c");
    for runtime in ["libgomp.so.1", "libomp.so.5"] {
        if !Path::new(fixture.shell(&format!("cc -print-file-name={runtime}")).trim()).is_absolute()
        {
            return support::skip(&format!("{runtime} is not installed"));
        }
        fixture.shell(&format!("cc openmp.o spin.o -l:{runtime} -o program"));
        for (shape, share) in [("region", 80.0), ("tasks", 67.0)] {
            let run = fixture.causal(&["--target", "key", "./program", shape, "150"]);
            assert!((run.cpu_share("key") - share).abs() < 12.0, "{runtime} {shape}: {}", run.json);
        }
    }
}

#[test]
fn hand_overs_by_descriptors_and_marks_are_seen_and_the_others_are_withheld() {
    let fixture = Fixture::with(&["turns.c", "spin.c"]);
    let reasons = |shape| {
        let run = fixture.causal(&["--target", "key", "./program", shape, "1.6"]);
        assert!(run.code == Some(0) && !run.speedups("key").is_empty(), "{shape}");
        run.target("key")["withheld"].to_string()
    };
    for shape in ["pipe", "epoll", "tcp", "socketpair", "stdio", "marked-futex", "outside"] {
        let reasons = reasons(shape);
        assert!(!reasons.contains("hidden waits") && !reasons.contains("spinning"), "{shape}");
    }
    assert!(reasons("inline-futex").contains("hidden waits"));
    assert!(reasons("spin").contains("spinning"));
}
