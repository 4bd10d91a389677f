//! What clang emits, checked by an oracle that knows registers and not the analysis.

use std::{fs, path::Path, process::Command};

use sigring::waits::{self, ListingReport};

use crate::support::{llvm, succeed, test_data, tool};

const TARGETS: [&str; 7] =
    ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"];
pub const CONTROL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/waits/control.cl");

pub fn compile(clang: &Path, source: &Path, target: &str, flags: &str, output: &Path) {
    let common = "-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib";
    let flags = format!("{common} -mcpu={target} {flags}");
    succeed(Command::new(clang).args(flags.split(' ')).arg(source).arg("-o").arg(output));
}

#[test]
fn the_oracle_passes_on_every_target() {
    let (Some(data), Some(clang), Some(python)) =
        (test_data("waitcnt"), llvm("clang"), tool("python3"))
    else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let (listing, result) = (folder.path().join("k.s"), folder.path().join("k.json"));
    for target in TARGETS {
        for source in [Path::new(CONTROL), &data.join("kernels.cl")] {
            compile(&clang, source, target, "-O2 -S", &listing);
            fs::write(&result, crate::json_of(&listing).to_string()).unwrap();
            succeed(Command::new(&python).arg(data.join("oracle.py")).arg(&listing).arg(&result));
        }
        let report = crate::analyze(&fs::read_to_string(&listing).unwrap(), None).unwrap();
        let kernel = report.functions.iter().find(|f| f.name == "prefetch_loop").unwrap();
        let lists_a_later_load = |wait: &waits::Wait| {
            let later = wait.waits_for.iter().filter(|it| it.line > wait.line.number);
            later.filter_map(|it| report.operation_of(it)).any(|op| op.instruction.contains("load"))
        };
        // For gfx9 clang waits for the load before the iteration ends, so none is carried over.
        let is_carried = !target.starts_with("gfx9");
        assert_eq!(kernel.waits.iter().any(lists_a_later_load), is_carried, "{target}");
    }
}

/// Per function and wait, the operations by their rank in the file.
fn shape(report: &ListingReport) -> Vec<(&str, Vec<Vec<usize>>)> {
    let rank = |line| report.operations.partition_point(|operation| operation.number < line);
    let ranks = |wait: &waits::Wait| wait.operation_lines().into_iter().map(rank).collect();
    report.functions.iter().map(|f| (&*f.name, f.waits.iter().map(ranks).collect())).collect()
}

#[test]
fn a_disassembly_gives_the_answer_of_its_listing() {
    let (Some(clang), Some(assembler), Some(objdump)) =
        (llvm("clang"), llvm("llvm-mc"), llvm("llvm-objdump"))
    else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let (listing, object) = (folder.path().join("k.s"), folder.path().join("k.o"));
    for target in ["gfx942", "gfx1201", "gfx1250"] {
        // So few bits make most branches long ones.
        let flags = "-O2 -g -S -mllvm -amdgpu-s-branch-bits=5";
        compile(&clang, Path::new(CONTROL), target, flags, &listing);
        let flags = format!("-triple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj -o");
        succeed(Command::new(&assembler).args(flags.split(' ')).arg(&object).arg(&listing));
        let expected = crate::analyze(&fs::read_to_string(&listing).unwrap(), None).unwrap();
        assert!(expected.operations.iter().any(|operation| operation.source.is_some()));
        for flags in ["-d", "-d -l -r --symbolize-operands"] {
            let text = succeed(Command::new(&objdump).args(flags.split(' ')).arg(&object));
            let found = crate::analyze(&text, waits::parse_target(target).ok());
            assert_eq!(shape(&found.unwrap()), shape(&expected), "{target} {flags}");
        }
    }
}
