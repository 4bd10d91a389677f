//! Every row of real files, as gimli reads it and as the core does.

use std::{env, fs, ops::Range, path::Path, process::Command};

use gimli::{BaseAddresses, CieOrFde, LittleEndian, UnwindContext, UnwindSection};
use object::{Architecture, Object, ObjectSection, ObjectSegment};
use sigring_core::stack::{Arch, EhFrame, FrameSection, Memory, Rule, SliceMemory};

use crate::{
    oracle::{self, Bytes, Oracle, Step},
    support,
};

/// A file's segments, as if it were mapped.
struct Image<'a> {
    segments: Vec<SliceMemory<'a>>,
    reads: usize,
}

impl Memory for Image<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.reads += 1;
        self.segments.iter_mut().any(|segment| segment.read(address, into))
    }
}

#[derive(Debug, Default)]
struct Counts {
    rows: usize,
    /// Rows that do not fit a word.
    unsupported: usize,
    /// Those of them that the walker's four registers would have been enough for.
    avoidable: usize,
    signal_frames: usize,
    /// Functions that gimli gives up on.
    unchecked: usize,
    look_ups: usize,
    reads: usize,
}

struct Comparison<'a> {
    arch: Arch,
    /// Sorted by address.
    ours: Vec<(Range<u64>, Rule)>,
    mapped: Option<(EhFrame, Image<'a>)>,
    counts: Counts,
}

impl Comparison<'_> {
    fn run<'a, S: UnwindSection<Bytes<'a>>>(&mut self, section: &S, bases: &BaseAddresses) {
        let mut context = UnwindContext::new();
        let mut entries = section.entries(bases);
        while let Some(entry) = entries.next().unwrap() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let entry = partial.parse(S::cie_from_offset).unwrap();
            let function = entry.initial_address()..entry.end_address();
            // A linker leaves the entries of discarded functions at zero.
            if function.start == 0 {
                continue;
            }
            let mut table = entry.rows(section, bases, &mut context).unwrap();
            while let Ok(Some(row)) = table.next_row().inspect_err(|_| self.counts.unchecked += 1) {
                let addresses = row.start_address()..row.end_address().min(function.end);
                let Some(rule) = self.rule_of(&addresses, &function) else { continue };
                if rule == Rule::SIGNAL_FRAME {
                    assert!(entry.is_signal_trampoline(), "{addresses:x?}");
                    self.counts.signal_frames += 1;
                    continue;
                }
                let return_column = entry.cie().return_address_register();
                let is_expression = matches!(row.cfa(), gimli::CfaRule::Expression(_));
                for pc in addresses.take(if is_expression { 16 } else { 1 }) {
                    let theirs = Oracle { arch: self.arch, section, return_column, pc }.step(row);
                    if rule == Rule::UNSUPPORTED {
                        self.counts.unsupported += 1;
                        self.counts.avoidable += usize::from(theirs != Step::Impossible);
                        break;
                    }
                    let ours = oracle::by_rule(self.arch, rule, pc);
                    assert_eq!(ours, theirs, "at {pc:#x}, by {rule:?} and {row:?}");
                }
            }
        }
    }

    /// Our rule for one of gimli's rows, which a look-up on the spot has to give too.
    fn rule_of(&mut self, row: &Range<u64>, function: &Range<u64>) -> Option<Rule> {
        let last = row.clone().next_back()?;
        let index = self.ours.partition_point(|(ours, _)| ours.start < row.start);
        let (ours, rule) = &self.ours[index];
        assert_eq!(ours, row);
        self.counts.rows += 1;
        if let Some((eh_frame, image)) = &mut self.mapped {
            let address = if self.counts.rows.is_multiple_of(2) { row.start } else { last };
            if row.start == function.start {
                assert_eq!(eh_frame.function(image, address).as_ref(), Some(function));
            }
            image.reads = 0;
            assert_eq!(eh_frame.rule(self.arch, image, address), *rule, "at {address:#x}");
            self.counts.look_ups += 1;
            self.counts.reads += image.reads;
        }
        Some(*rule)
    }
}

/// Compares every row of `.debug_frame` if the file has one, and otherwise of `.eh_frame`.
fn compare(path: &Path) -> Counts {
    let bytes = fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let is_x86 = file.architecture() == Architecture::X86_64;
    let arch = if is_x86 { Arch::X86_64 } else { Arch::Aarch64 };
    let vendor = if is_x86 { gimli::Vendor::Default } else { gimli::Vendor::AArch64 };
    let section = |name| file.section_by_name(name).map(|it| (it.address(), it.data().unwrap()));
    let comparison = |section: FrameSection, mapped| {
        let mut ours = Vec::new();
        assert_eq!(section.visit_rows(arch, |row, rule| ours.push((row, rule))), 0);
        ours.sort_by_key(|(row, _)| row.start);
        Comparison { arch, ours, mapped, counts: Counts::default() }
    };

    let counts = if let Some((_, bytes)) = section(".debug_frame") {
        let mut theirs = gimli::DebugFrame::new(bytes, LittleEndian);
        theirs.set_address_size(8);
        theirs.set_vendor(vendor);
        let mut comparison = comparison(FrameSection::debug_frame(bytes), None);
        comparison.run(&theirs, &BaseAddresses::default());
        comparison.counts
    } else {
        let (address, bytes) = section(".eh_frame").unwrap();
        let mut theirs = gimli::EhFrame::new(bytes, LittleEndian);
        theirs.set_vendor(vendor);
        let segments = file.segments().map(|it| SliceMemory::new(it.address(), it.data().unwrap()));
        let image = Image { segments: segments.collect(), reads: 0 };
        let mapped = (EhFrame::new(section(".eh_frame_hdr").unwrap().0), image);
        let mut comparison = comparison(FrameSection::eh_frame(address, bytes), Some(mapped));
        comparison.run(&theirs, &BaseAddresses::default().set_eh_frame(address));
        comparison.counts
    };
    println!("{}: {counts:?}", path.display());
    counts
}

/// Compares a library that has at least `rows`, of which `per_mille` may not fit a word.
fn library(path: &str, rows: usize, per_mille: usize) -> Option<Counts> {
    if !Path::new(path).exists() {
        support::skip(&format!("{path} is not installed"));
        return None;
    }
    let counts = compare(Path::new(path));
    assert!(counts.rows > rows && counts.unsupported * 1000 <= counts.rows * per_mille);
    assert_eq!((counts.avoidable, counts.unchecked), (0, 0));
    assert!(counts.reads <= counts.look_ups * 12);
    Some(counts)
}

#[test]
fn libc() {
    let Some(counts) = library("/usr/lib/x86_64-linux-gnu/libc.so.6", 10_000, 2) else { return };
    assert_eq!(counts.signal_frames, 1);
}

#[test]
fn libstdcxx() {
    library("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", 10_000, 0);
}

#[test]
fn libcrypto_with_its_hand_written_rules() {
    library("/usr/lib/x86_64-linux-gnu/libcrypto.so.3", 10_000, 20);
}

#[test]
fn aarch64_libc() {
    library("/usr/aarch64-linux-gnu/lib/libc.so.6", 10_000, 2);
}

#[test]
fn llvm_with_its_empty_functions() {
    library("/usr/lib/x86_64-linux-gnu/libLLVM.so.22.1", 1_000_000, 0);
}

/// Builds one of the programs beside this file, and compares its rows.
fn built(command: &mut Command, program: &str) -> Counts {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(program);
    let output = folder.path().join("program");
    support::succeed(command.arg("-o").arg(&output).arg(source));
    compare(&output)
}

#[test]
fn awkward_frames_in_both_sections() {
    for compiler in ["gcc", "aarch64-linux-gnu-gcc"] {
        let Some(path) = support::tool(compiler) else { return };
        let is_x86 = compiler == "gcc" && cfg!(target_arch = "x86_64");
        for section in
            [&["-g0"][..], &["-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]]
        {
            let mut command = Command::new(&path);
            command
                .arg("-O2")
                .args(section)
                .args((!is_x86).then_some("-mbranch-protection=pac-ret"));
            let counts = built(&mut command, "awkward.c");
            // While gcc realigns the stack on x86-64, the base is in r10.
            assert!(counts.rows > 15 && counts.unsupported <= if is_x86 { 4 } else { 0 });
        }
    }
}

#[test]
fn a_function_behind_an_empty_one_with_another_common_entry() {
    let (Some(clang), Some(_)) = (support::llvm("clang++"), support::llvm("ld.lld")) else {
        return;
    };
    let mut command = Command::new(clang);
    command.env("PATH", support::llvm_path()).args(["-O2", "-shared", "-fPIC", "-fuse-ld=lld"]);
    assert!(built(&mut command, "hidden.cpp").rows > 5);
}

#[test]
#[ignore = "reads the files in SIGRING_UNWIND_FILES, a list like PATH"]
fn any_files() {
    for path in env::split_paths(&env::var_os("SIGRING_UNWIND_FILES").unwrap()) {
        assert!(compare(&path).rows > 0);
    }
}
