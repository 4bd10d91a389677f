//! Sources, code objects, libraries and folders, read through LLVM's tools.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::{Value, json};
use sigring::waitcnt::{Operands, Target, VgprBanks};
use tempfile::TempDir;

use crate::{
    support::{self, llvm, stderr, succeed},
    trace::write_trace,
};

const TARGET: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx90a\"";
const FAULTY: &str = "\
.globl good
.type good,@function
good: global_load_dword v1, v0, s[0:1]
  s_waitcnt vmcnt(0)
  v_mov_b32 v2, v1
  s_endpgm
.globl _Z4goofPf
.type _Z4goofPf,@function
_Z4goofPf: global_load_dword v1, v0, s[0:1]
  v_mov_b32 v2, v1
  s_waitcnt vmcnt(0)
  s_endpgm
";

/// A folder with these files, if LLVM is installed.
fn folder(files: &[(&str, &str)]) -> Option<TempDir> {
    llvm("llvm-mc").and(llvm("llvm-objdump"))?;
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("TARGET", TARGET)).unwrap();
    }
    Some(folder)
}

fn waits(folder: &TempDir, arguments: &str) -> Command {
    let mut command = support::sigring();
    command.current_dir(folder).arg("waits").args(arguments.split(' '));
    command
}

fn report(folder: &TempDir, arguments: &str) -> Value {
    let output = waits(folder, arguments).arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)))
}

#[track_caller]
fn refuses(command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    assert!(
        output.status.code() == Some(1) && stderr(&output).contains(expected),
        "{}",
        stderr(&output)
    );
}

fn columns(list: &Value, keys: &[&str]) -> Value {
    let row = |entry: &Value| Value::from_iter(keys.iter().map(|key| entry[key].clone()));
    list.as_array().unwrap().iter().map(row).collect()
}

fn run(folder: &TempDir, line: &str) -> String {
    let mut words = line.split(' ');
    succeed(
        Command::new(words.next().unwrap())
            .env("PATH", support::llvm_path())
            .args(words)
            .current_dir(folder),
    )
}

fn assemble(folder: &TempDir, source: &str, target: &str, output: &str) {
    run(
        folder,
        &format!(
            "llvm-mc -triple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj -g {source} -o {output}"
        ),
    );
}

#[test]
fn the_manuals_command_lines_work() {
    let example = include_str!("../../examples/prefetch.s");
    let source =
        "TARGET\n.globl gemm\ngemm:\n.include \"loads.inc\"\ns_waitcnt lgkmcnt(0)\ns_endpgm";
    let files = [
        ("examples/prefetch.s", example),
        ("kernels/prefetch.s", example),
        ("gemm.s", source),
        ("inc/loads.inc", ".rept DEPTH\nds_read_b32 v1, v0\n.endr"),
        ("plain.s", &FAULTY.replace("good", "gemm")),
    ];
    let Some(folder) = folder(&files) else { return };
    assemble(&folder, "plain.s", "gfx942", "libfoo.so");
    let listing = run(&folder, "llvm-objdump -d libfoo.so");
    fs::write(folder.path().join("kernel.dis"), listing).unwrap();
    let trace = folder.path().join("ui_output_agent_1_dispatch_2");
    fs::create_dir(&trace).unwrap();
    write_trace(&trace);

    let lines = include_str!("../../docs/waits.md").lines();
    let commands = lines.filter_map(|line| line.strip_prefix("sigring waits ")?.split("  ").next());
    let printed = Vec::from_iter(commands.map(|arguments| succeed(&mut waits(&folder, arguments))));
    assert!(printed.len() == 9 && printed.iter().all(|it| it.contains("wait")), "{printed:#?}");
}

#[test]
fn the_manuals_sessions_are_what_the_command_prints() {
    let folder = tempfile::tempdir().unwrap();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    symlink(examples, folder.path().join("examples")).unwrap();
    let sessions =
        Vec::from_iter(include_str!("../../docs/waits.md").split("```console\n").skip(1));
    assert_eq!(sessions.len(), 2);
    for session in sessions {
        let lines = session.split("```").next().unwrap().split_inclusive('\n');
        let (script, shown): (String, String) = lines.partition(|line| line.starts_with("$ "));
        let script = script.replace("$ sigring", "\"$0\"").replace("$ ", "");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_sigring")]).current_dir(&folder);
        assert_eq!(String::from_utf8(shell.output().unwrap().stdout).unwrap(), shown);
    }
}

#[test]
fn a_source_is_reported_by_its_own_files_and_lines() {
    let source = "\
TARGET
.include \"macros.inc\"
k: fetch first
.rept DEPTH
  ds_read_b32 v[first+1], v0
.endr
.irp n, 0, 1 /* a comment
   of two lines */
  v_mov_b32 v9, v[first+\\n]
.endr
.if .option.machine_version_major == 9
  .include \"end.inc\"
.else
  .include \"absent.inc\"
.endif
.amdhsa_kernel k
  .amdhsa_no_such_field 1
.end_amdhsa_kernel
";
    let macros =
        ".set first, 4\r\n.macro fetch to\r\n  global_load_dword v[\\to], v0, s[0:1]\r\n.endm\r\n";
    let end = "\u{feff}.long 0xBF8C0070 ; s_waitcnt vmcnt(0) lgkmcnt(0)\ns_endpgm";
    let Some(folder) =
        folder(&[("src/k.s", source), ("inc/macros.inc", macros), ("src/end.inc", end)])
    else {
        return;
    };
    let found = report(&folder, "src/k.s -I inc -D DEPTH=2 --check");
    let keys = ["line", "file", "kernel", "waits_for", "operation_indices"];
    assert_eq!(
        columns(&found["waits"], &keys),
        json!([[1, "src/end.inc", "k", [3, 5], [0, 1, 2]]])
    );
    assert_eq!(found["operations"][0]["expanded_from"], "inc/macros.inc:3");
    let keys = ["line", "operation", "register", "wait", "certain"];
    let expected = json!([
        [9, 5, "v5", "s_waitcnt lgkmcnt(0)", true],
        [9, 3, "v4", "s_waitcnt vmcnt(0)", true]
    ]);
    assert_eq!((columns(&found["missing"], &keys), &found["complete"]), (expected, &json!(true)));

    refuses(
        &mut waits(&folder, "src/k.s -D DEPTH"),
        "src/k.s: line 2: Could not find include file 'macros.inc'; name its folder with -I",
    );
    refuses(&mut waits(&folder, "src/k.s -I inc"), "src/k.s: line 4: ");
    refuses(
        &mut waits(&folder, "src/k.s -I inc -D DEPTH=99999999"),
        "line 4: more than 4000000 repetitions",
    );
}

#[test]
fn a_file_that_includes_itself_is_refused() {
    let Some(folder) = folder(&[("k.s", "TARGET\n.include \"k.s\"")]) else { return };
    refuses(&mut waits(&folder, "k.s"), "line 2: more than 64 nested includes");
}

#[test]
fn tools_are_found_by_suffix_or_in_rocm_and_plain_listings_need_none() {
    let words = "TARGET\nk: .long 0xDC508000, 0x02000000\ns_waitcnt vmcnt(0)";
    let files =
        [("plain.s", FAULTY), ("words.s", words), ("rept.s", "TARGET\n.rept 2\ns_nop 0\n.endr")];
    let Some(folder) = folder(&files) else { return };
    if Path::new("/opt/rocm").exists() {
        return;
    }
    let bare = |arguments| {
        let mut command = waits(&folder, arguments);
        command.env_clear().env("PATH", folder.path().join("bin"));
        command
    };
    succeed(&mut bare("plain.s --target gfx90a --kernel good --check"));
    refuses(&mut bare("rept.s"), "line 2: `.rept` is not expanded: this needs LLVM's `llvm-mc`");
    let output = bare("words.s").output().unwrap();
    for expected in
        ["line 2: `.long 0xDC508000, 0x02000000` is not decoded", "install", "incomplete"]
    {
        assert!(stderr(&output).contains(expected), "{output:?}");
    }
    for (place, suffix) in [("rocm/llvm/bin", ""), ("bin", "-17")] {
        fs::create_dir_all(folder.path().join(place)).unwrap();
        for name in ["llvm-mc", "llvm-objdump"] {
            let link = folder.path().join(format!("{place}/{name}{suffix}"));
            symlink(llvm(name).unwrap(), link).unwrap();
        }
        let root = if suffix.is_empty() { "rocm" } else { "nowhere" };
        assert!(succeed(bare("words.s").env("ROCM_PATH", root)).contains("global_load_dword v2"));
    }
}

#[test]
fn a_code_object_names_its_target_its_kernels_and_its_source_lines() {
    let Some(folder) = folder(&[("k.s", FAULTY)]) else { return };
    for target in [
        "gfx900",
        "gfx90a",
        "gfx942",
        "gfx950",
        "gfx1030",
        "gfx1100",
        "gfx1151",
        "gfx1201",
        "gfx11-generic",
    ] {
        assemble(&folder, "k.s", target, "k.co");
        let found = report(&folder, "k.co --check");
        assert_eq!(
            columns(&found["waits"], &["kernel", "processor"]),
            json!([["good", target], ["_Z4goofPf", target]])
        );
        assert!(found["missing"][0]["source"].as_str().unwrap().ends_with("k.s:10"), "{found}");
    }
    for (name, kernels) in [("good", 1), ("goof", 1), ("goof(float*)", 1), ("goo", 2)] {
        assert_eq!(
            report(&folder, &format!("k.co --kernel {name}"))["waits"].as_array().unwrap().len(),
            kernels
        );
    }
    refuses(&mut waits(&folder, "k.co --kernel bad"), "no kernel's name contains `bad`");
    refuses(
        &mut waits(&folder, "k.co --target gfx942"),
        "no code object for gfx942; there are some for gfx11-generic",
    );
}

#[test]
fn code_objects_are_found_in_plain_and_in_compressed_bundles() {
    let (Some(folder), Some(_)) =
        (folder(&[("k.s", FAULTY), ("host", "")]), llvm("clang-offload-bundler"))
    else {
        return;
    };
    assemble(&folder, "k.s", "gfx90a", "a.co");
    assemble(&folder, "k.s", "gfx1100", "b.co");
    let targets = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a,hipv4-amdgcn-amd-amdhsa--gfx1100";
    for flag in ["-bundle-align=4096", "-compress"] {
        run(
            &folder,
            &format!(
                "clang-offload-bundler -type=o -targets={targets} -input=host -input=a.co -input=b.co -output=k.hipfb {flag}"
            ),
        );
        fs::write(folder.path().join("host.s"), ".section .hip_fatbin,\"a\"\n.incbin \"k.hipfb\"")
            .unwrap();
        run(&folder, "llvm-mc -triple=x86_64-linux-gnu -filetype=obj host.s -o host.o");
        for file in ["k.hipfb", "host.o"] {
            let found = report(&folder, &format!("{file} --kernel good"));
            assert_eq!(columns(&found["waits"], &["processor"]), json!([["gfx90a"], ["gfx1100"]]));
            assert_eq!(found["waits"][1]["waits_for"][0], found["operations"][1]["line"]);
        }
        let missing = &report(&folder, "host.o --check")["missing"];
        assert_eq!(columns(missing, &["processor"]), json!([["gfx90a"], ["gfx1100"]]));
        assert_eq!(
            report(&folder, "host.o --target gfx11 --check")["missing"].as_array().unwrap().len(),
            1
        );
    }
}

#[test]
fn a_bad_file_does_not_stop_a_folder() {
    let host = ("all/host.s", ".text\n.globl main\nmain:\n\txorl %eax, %eax\n\tretq\n");
    let files = [("k.txt", FAULTY), ("all/sub/junk.hsaco", "\0"), ("all/notes.md", ""), host];
    let Some(folder) = folder(&files) else { return };
    assemble(&folder, "k.txt", "gfx942", "all/z.co");
    let whole = fs::read(folder.path().join("all/z.co")).unwrap();
    fs::write(folder.path().join("all/cut.co"), &whole[..whole.len() / 2]).unwrap();
    refuses(
        &mut waits(&folder, "all"),
        "all/cut.co: the gfx942 code object at byte 0: damaged or cut off",
    );
    let found = report(&folder, "all --check");
    assert_eq!(
        columns(&found["files"], &["path"]),
        json!([["all/cut.co"], ["all/sub/junk.hsaco"], ["all/z.co"]])
    );
    assert_eq!(
        columns(&json!([found["summary"]]), &["analysed", "failed", "skipped", "certain"]),
        json!([[1, 2, 1, 1]])
    );

    fs::write(folder.path().join("all/cut.co"), [&whole, &whole[..whole.len() / 2]].concat())
        .unwrap();
    assert_eq!(report(&folder, "all --check")["summary"]["partly_read"], 1);
}

#[test]
fn what_is_asked_for_is_not_absent_if_it_may_be_in_a_damaged_part() {
    let files = [("k.txt", FAULTY), ("fine.txt", ".globl fine\nfine: s_endpgm"), ("all/notes", "")];
    let Some(folder) = folder(&files) else { return };
    let [other, faulty, _] =
        [("fine", "gfx90a"), ("k", "gfx942"), ("fine", "gfx942")].map(|(source, target)| {
            assemble(&folder, &format!("{source}.txt"), target, "all/fine.co");
            fs::read(folder.path().join("all/fine.co")).unwrap()
        });
    let id = "hipv4-amdgcn-amd-amdhsa--gfx942";
    let entry = [1, 87 + other.len(), faulty.len(), id.len()].map(|it| (it as u64).to_le_bytes());
    let start = [b"__CLANG_OFFLOAD_BUNDLE__", entry.as_flattened(), id.as_bytes(), &other].concat();
    let damaged = format!("fat: the gfx942 code object at byte {}: damaged", start.len());
    for (kept, message) in [(faulty.len() - 40, &*damaged), (0, "gfx942` is past the end")] {
        fs::write(folder.path().join("all/fat"), [&start, &faulty[..kept]].concat()).unwrap();
        for path in ["all", "all/fat"] {
            for choice in ["--target gfx942", "--kernel goof"] {
                refuses(&mut waits(&folder, &format!("{path} --check {choice}")), message);
            }
        }
        assert_eq!(report(&folder, "all/fat --target gfx90a")["complete"], true);
    }
}

#[test]
fn a_folder_is_searched_through_links_and_names_what_it_cannot_read() {
    let files = [("all/own/k.s", FAULTY), ("real/k.s", FAULTY), ("beside.s", FAULTY)];
    let Some(folder) = folder(&files) else { return };
    let links = [("sub", "../real"), ("alias", "own"), ("up", ".."), ("libx.so", "libx.so")];
    for (link, to) in links.into_iter().chain([("broken", "absent")]) {
        symlink(to, folder.path().join("all").join(link)).unwrap();
    }
    let found = report(&folder, "all --check --target gfx942");
    assert_eq!(
        columns(&found["files"], &["path"]),
        json!([["all/libx.so"], ["all/own/k.s"], ["all/sub/k.s"]])
    );
    assert_eq!(json!([found["summary"]["failed"], found["summary"]["certain"]]), json!([1, 2]));
}

#[test]
fn a_finding_in_a_disassembly_belongs_to_its_own_kernel() {
    let source = FAULTY.replace("_Z4goofPf", "label_pixels");
    let Some(folder) = folder(&[("k.s", &source)]) else { return };
    assemble(&folder, "k.s", "gfx942", "k.co");
    let listing = run(&folder, "llvm-objdump -d k.co");
    for text in [listing.replacen("v_mov_b32_e32 v2, v1", ".long 0x7e040301", 1), listing] {
        fs::write(folder.path().join("k.dis"), text).unwrap();
        let kernels = |choice| {
            let found = report(&folder, &format!("k.dis --target gfx942 --check{choice}"));
            json!([columns(&found["missing"], &["kernel"]), found["complete"]])
        };
        assert_eq!(kernels(""), json!([[["label_pixels"]], true]));
        assert_eq!(kernels(" --kernel good"), json!([[], true]));
    }
}

#[test]
fn a_source_may_name_a_processor_that_is_not_listed() {
    let source = |name| format!("{}\n.rept 2\ns_waitcnt 0\n.endr", TARGET.replace("gfx90a", name));
    let files = [("new.s", &*source("gfx1154")), ("far.s", &source("gfx2000"))];
    let Some(folder) = folder(&files) else { return };
    assert_eq!(report(&folder, "new.s")["waits"].as_array().unwrap().len(), 2);
    refuses(&mut waits(&folder, "far.s"), "unsupported target `gfx2000`");
}

#[test]
fn long_jumps_are_followed_in_the_source_and_in_its_code_object() {
    let start = |label| format!("s_getpc_b64 s[8:9]\ns_add_i32 s10, {label}, 4");
    let ahead = "s_add_u32 s8, s8, s10\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]";
    let back =
        "s_abs_i32 s10, s10\ns_sub_u32 s8, s8, s10\ns_subb_u32 s9, s9, 0\ns_setpc_b64 s[8:9]";
    let either =
        format!("s_cmp_ge_i32 s10, 0\ns_cbranch_scc1 positive\n{back}\npositive:\n{ahead}");
    for to_top in [back, &either] {
        let (far, top) = (start("far"), start("top"));
        let source = format!(
            "TARGET\n.globl k\nk: s_nop 0\ntop: s_waitcnt lgkmcnt(0)\nglobal_load_dword v1, v0, s[0:1]\n{far}\n{ahead}\n\
             far: s_waitcnt vmcnt(0)\nds_read_b32 v2, v0\n{top}\n{to_top}"
        );
        let Some(folder) = folder(&[("k.s", &source)]) else { return };
        assemble(&folder, "k.s", "gfx90a", "k.co");
        for file in ["k.s", "k.co"] {
            let found = report(&folder, file);
            let lines = columns(&found["operations"], &["line"]);
            assert_eq!(
                columns(&found["waits"], &["waits_for"]),
                json!([[lines[1]], [lines[0]]]),
                "{file}"
            );
            assert_eq!(found["notes"], json!([]));
        }
    }
}

#[test]
fn words_that_an_older_disassembler_did_not_know_are_decoded() {
    let listing = "\
0000000000001000 k:
; /src/k.cl:7
\t.long 0xdc508000 // 000000001000: DC508000
\tv_add_f32_e32 v0, s0, v0 // 000000001004: 02000000
\ts_waitcnt vmcnt(0) // 000000001008: BF8C0F70
\ts_endpgm // 00000000100C: BF810000
";
    let Some(folder) = folder(&[("k.dis", listing)]) else { return };
    let found = report(&folder, "k.dis --target gfx90a");
    assert_eq!(
        columns(&found["waits"], &["kernel", "line", "waits_for", "source"]),
        json!([["k", 5, [3], "/src/k.cl:7"]])
    );
}

#[test]
fn a_source_may_define_the_old_version_symbols_itself() {
    let source = "\
.ifdef .option.machine_version_major
  .error \"defined twice\"
.endif
.set .option.machine_version_major, .amdgcn.gfx_generation_number
k: s_waitcnt vmcnt(.option.machine_version_major)";
    let bad = format!("{source}\n.rept DEPTH\n.endr\n.rept DEPTH\n.endr");
    let Some(folder) = folder(&[("k.s", source), ("bad.s", &bad)]) else { return };
    refuses(&mut waits(&folder, "bad.s --target gfx906"), "bad.s: line 6: ");
    let found = report(&folder, "k.s --target gfx906");
    assert_eq!(found["waits"][0]["instruction"], "s_waitcnt vmcnt(9)");
}

#[test]
fn gfx1250_instructions_are_decoded_whatever_their_unused_fields_hold() {
    let source = "\
k: s_load_b32 s44, s[0:1], 0
.long 0xd0310000, 0x00200000, 0x302c2420
.long 0xd0314000, 0, 0x7c7c2420
s_wait_tensorcnt 1
s_set_vgpr_msb 3
ds_load_b32 v92, v0
.long 0xcc350000, 0x0002a55c, 0xcc880064, 0x05921108";
    let Some(folder) = folder(&[("k.s", source)]) else { return };
    let found = report(&folder, "k.s --target gfx1250 --check");
    assert_eq!((&found["waits"][0]["waits_for"], &found["notes"]), (&json!([2]), &json!([])));
    let missing = columns(&found["missing"], &["line", "register", "certain"]);
    assert_eq!(missing, json!([[2, "s44", true], [7, "v92", true]]));
}

#[test]
fn banks_are_those_that_llvm_names_in_straight_code() {
    let code = "\
v_fma_f32 v0, v1, v2, v3|v_fmamk_f32 v0, v1, 0x1234, v2|v_fmaak_f32 v0, v1, v2, 0x1234|v_fmac_f32 v0, v1, v2|\
v_add_co_ci_u32 v0, s0, v1, v2, s1|v_mad_co_u64_u32 v[0:1], null, v2, v3, v[4:5]|v_swap_b32 v0, v1|\
v_div_scale_f32 v0, vcc_lo, v1, v2, v3|v_cmp_lt_f32 vcc_lo, s0, v1|v_cmp_lt_f32 s0, v0, v1|v_cmpx_lt_f32 s0, v1|\
v_readlane_b32 s0, v1, 0|v_cndmask_b32 v0, v1, v2, vcc_lo|v_mov_b32 v0, v1 quad_perm:[0,1,2,3]|\
v_dual_fmamk_f32 v0, v1, 0x1234, v2 :: v_dual_mov_b32 v3, v4|v_dual_add_f32 v0, v1, v2 :: v_dual_fma_f32 v3, v4, v5, v7|\
v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v40, v41|\
ds_store_2addr_b32 v0, v1, v2|ds_cmpstore_rtn_b32 v0, v1, v2, v3|ds_store_addtid_b32 v0|ds_bpermute_b32 v0, v1, v2|\
ds_atomic_async_barrier_arrive_b64 v0|global_load_b32 v0, v1, s[0:1]|flat_store_b32 v[0:1], v2|\
global_atomic_add_u32 v0, v1, s[0:1]|global_atomic_add_u32 v0, v1, v2, s[0:1] th:TH_ATOMIC_RETURN|\
scratch_store_b32 off, v1, s0|global_store_addtid_b32 v0, s[0:1]|global_prefetch_b8 v0, s[0:1]|\
global_load_async_to_lds_b32 v0, v1, s[0:1]|global_store_async_from_lds_b32 v0, v1, s[0:1]|\
buffer_store_b32 v0, v1, s[0:3], null offen|buffer_atomic_add_u32 v0, v1, s[0:3], null offen";
    for bits in [0b11_00_10_01, 0b00_11_01_10] {
        let source = format!("s_set_vgpr_msb {bits}\n{}", code.replace('|', "\n"));
        let Some(folder) = folder(&[("k.s", &source)]) else { return };
        assemble(&folder, "k.s", "gfx1250", "k.co");
        let printed = run(&folder, "llvm-objdump -d k.co");
        assert!(printed.matches("/*v").count() > 50, "{printed}");
        for line in printed.lines().filter(|line| line.starts_with('\t')) {
            let ours = Operands::decode_with_banks(line, Target::Gfx1250, VgprBanks::new(bits));
            let [ours, llvms] = [ours, Operands::decode(line, Target::Gfx1250)]
                .map(|it| it.map(|it| (it.late_write(), Vec::from_iter(it.uses()))));
            assert_eq!(ours, llvms, "{line}");
        }
    }
}
