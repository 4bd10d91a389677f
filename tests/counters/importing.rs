//! Folders, gzip, and adding to a store in place.

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, symlink},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::*;

pub const AGENTS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Simd_Count,Simd_Per_Cu,Num_Xcc,Name\n\
    0,0,CPU,0,0,1,Some CPU\n1,1,GPU,4,2,1,gfx1036\n2,2,GPU,1216,4,8,gfx942\n";

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Each counter of the first kernel, with its count and sum.
fn sums(folder: &Folder) -> String {
    let summary = folder.json("summary s");
    let counters = summary["kernels"][0]["counters"].as_array().unwrap().iter();
    let shown = counters.map(|it| {
        format!("{} {}:{}", it["name"].as_str().unwrap(), it["count"], it["sum"].as_f64().unwrap())
    });
    shown.collect::<Vec<_>>().join(", ")
}

fn wide(counters: &str, rows: &[&str]) -> String {
    let rows = rows.iter().enumerate().map(|(id, row)| format!("{id},k,{row}\n"));
    format!("Dispatch_ID,Kernel_Name,{counters}\n{}", rows.collect::<String>())
}

/// As rocprofv3 writes it, with dispatches of 10 ns.
fn process(id: u32, counter: &str, dispatches: u32) -> String {
    let rows =
        (1..=dispatches).map(|n| format!("{n},{id},Agent 2,k,{counter},1,{id},{}\n", id + 10));
    let header = "Dispatch_Id,Process_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n";
    header.to_owned() + &rows.collect::<String>()
}

#[test]
fn a_join_and_its_passes_give_each_value_once() {
    let long = "Dispatch_ID,Kernel_Name,Counter_Name,Counter_Value\n0,k,A,1\n0,k,B,2\n0,k,A,3\n";
    for (joined, passes, expected) in [
        (wide("A,B", &["1,2"]), [wide("A", &["1"]), wide("B", &["2"])], "A 1:1, B 1:2"),
        // A pass that the join lacks, and a counter that was measured again.
        (wide("A,B", &["1,2"]), [wide("A", &["1"]), wide("B,C", &["5,3"])], "A 1:1, B 2:7, C 1:3"),
        // The join lost a dispatch.
        (wide("A,B", &["1,2"]), [wide("A", &["1", "4"]), wide("B", &["2"])], "A 2:5, B 1:2"),
        (wide("A,A_1", &["1,3"]), [wide("A", &["1"]), wide("A", &["3"])], "A 1:1, A_1 1:3"),
        (long.into(), [wide("A,B", &["1,2"]), wide("A", &["3"])], "A 2:4, B 1:2"),
    ] {
        let files = [("w/pmc_perf_0.csv", &*passes[0]), ("w/results_pmc_perf_1.csv", &passes[1])];
        for imports in [
            &["w"][..],
            &["w", "w"],
            &["w/pmc_perf_0.csv w/results_pmc_perf_1.csv ./w/pmc_perf.csv"],
        ] {
            let folder = Folder::with(&[files[0], files[1], ("w/pmc_perf.csv", &joined)]);
            imports.iter().for_each(|paths| _ = folder.run(&format!("import {paths} -o s")));
            assert_eq!(sums(&folder), expected, "{imports:?}");
        }
    }
}

#[test]
fn a_join_that_comes_later_adds_nothing_or_is_warned_of() {
    let folder = Folder::with(&[("w/pmc_perf_0.csv", &wide("A", &["1"]))]);
    folder.run("import w -o s");
    fs::write(folder.path("w/pmc_perf.csv"), wide("A,B", &["1,2"])).unwrap();
    folder.run("import w -o s");
    assert_eq!(sums(&folder), "A 1:1, B 1:2");
    assert_eq!(folder.json("kernels s")["kernels"][0]["dispatches"], 1);

    folder.run("import w/pmc_perf.csv -o t");
    let output = folder.command("import w/pmc_perf_0.csv -o t").output().unwrap();
    assert!(support::stderr(&output).contains("values count twice"));
}

#[test]
fn a_rocprofv3_folder_has_a_run_for_each_process_and_a_line_for_each_file() {
    let folder = Folder::with(&[
        ("o/pmc_1/host/99_counter_collection.csv", &process(99, "A", 3)),
        ("o/pmc_1/host/100_counter_collection.csv", &process(100, "A", 5)),
        ("o/pmc_2/host/200_counter_collection.csv", &process(200, "B", 5)),
        ("o/pmc_2/host/201_counter_collection.csv", &process(201, "B", 3)),
        ("o/pmc_2/copy.csv", &process(99, "A", 3)),
        ("o/pmc_1/host/99_agent_info.csv", AGENTS),
        ("o/99_kernel_trace.csv", "Kind,Dispatch_Id,Kernel_Name,Duration\nKERNEL_DISPATCH,1,k,5\n"),
        ("o/99_stats.csv", "Name,Calls\nk,1\n"),
        ("o/99_results.db", ""),
    ]);
    symlink("..", folder.path("o/pmc_1/up")).unwrap();
    symlink("absent", folder.path("o/broken.csv")).unwrap();
    let report = folder.run("import o -o s");
    for line in [
        "copy.csv: skipped, it has the same bytes as 99_counter_collection.csv",
        "99_agent_info.csv: the GPU's target and constants",
        "99_kernel_trace.csv: skipped, it lists dispatches and has no counters",
        "99_stats.csv: skipped, it has no header",
        "99_results.db: skipped, it is not a CSV file",
        "up: skipped, it links to a folder above it",
        "broken.csv: skipped, it links to nothing",
    ] {
        assert!(report.contains(line), "{line}\n{report}");
    }
    let kernel = &folder.json("kernels s")["kernels"][0];
    assert_eq!(json!([kernel["dispatches"], kernel["time_ns"]]), json!([8, 80]));
    let device = counters::Device::of(&Store::open_read_only(folder.path("s")).unwrap());
    assert_eq!(
        (device.target.as_deref(), device.constants["simd_count"]),
        (Some("gfx942"), 1216.0)
    );

    let before = fs::read(folder.path("s")).unwrap();
    folder.run("import o -o s");
    fs::write(folder.path("o/bad.csv"), wide("A", &["1", "oops"])).unwrap();
    assert!(folder.fail("import o -o s").1.contains("o/bad.csv: line 3"));
    assert!(fs::read(folder.path("s")).unwrap() == before);
    fs::create_dir(folder.path("empty")).unwrap();
    assert!(folder.fail("import empty -o s").1.contains("empty: the folder has no counter CSV"));
}

#[test]
fn a_file_that_has_grown_is_refused() {
    let folder = Folder::with(&[]);
    let write = |name: &str, instances: usize| {
        let header = "Index,KernelName,BeginNs,EndNs,Counter_Name,Counter_Value\n";
        fs::write(folder.path(name), header.to_owned() + &"1,k,1,11,A,1\n".repeat(instances))
            .unwrap();
    };
    for instances in [0, 2, 2] {
        write("a.csv", instances);
        folder.run("import a.csv -o s");
    }
    write("a.csv", 4);
    assert!(folder.fail("import a.csv -o s").1.contains("a.csv: it has grown since it was"));
    assert_eq!([sums(&folder), folder.times("s")], ["A 1:2", "k:1:10"]);

    fs::create_dir(folder.path("early")).unwrap();
    write("early/a.csv", 2);
    assert!(folder.fail("import early/a.csv a.csv -o t").1.contains("it has grown"));
}

#[test]
fn files_of_one_name_in_one_import_are_runs_of_their_own() {
    let folder = Folder::with(&[
        ("q/r1/c.csv", "Index,KernelName,A\n1,k,1\n2,k,2\n"),
        ("q/r1b/c.csv", "Index,KernelName,A\n1,j,7\n"),
        ("q/r2/c.csv", "Index,KernelName,A\n1,k,1\n2,k,2\n3,k,3\n"),
    ]);
    for _ in 0..2 {
        folder.run("import q/r1/c.csv q/r2/c.csv -o s");
        folder.run("import q -o t");
        assert_eq!([folder.times("s"), folder.times("t")], ["k:5:null", "k:5:null j:1:null"]);
    }
}

#[test]
fn gzip_is_read_whole_or_refused() {
    let csv = wide("A", &["1", "2"]);
    let (start, end) = csv.split_at(30);
    assert_eq!(values_in([gzip(start), gzip(end)].concat()), values_in(&csv));

    let (folder, packed) = (Folder::with(&[("w/a.csv", &csv)]), gzip(&csv));
    fs::write(folder.path("w/a.csv.gz"), &packed).unwrap();
    fs::write(folder.path("cut.csv.gz"), &packed[..packed.len() - 4]).unwrap();
    assert!(folder.run("import w -o s").contains("a.csv.gz: skipped"));
    assert!(folder.run("import w/a.csv w/a.csv.gz -o t").contains("a.csv.gz: skipped"));
    assert!(
        folder.fail("import cut.csv.gz -o s").1.contains("cut.csv.gz: the gzip data is damaged")
    );
    assert_eq!(sums(&folder), "A 2:3");
}

#[test]
fn an_accumulator_is_named_after_what_it_accumulates() {
    const RAW: &str = "SQ_ACCUM_PREV_HIRES";
    for (file, counters, expected) in [
        ("a.csv", "SQ_INST_LEVEL_LDS,@,SQ_LEVEL_WAVES", "SQ_INST_LEVEL_LDS_ACCUM"),
        ("a.csv", "SQC_TC_STALL,@,SQ_LEVEL_WAVES", "SQ_LEVEL_WAVES_ACCUM"),
        ("SQ_LEVEL_WAVES.csv", "SQC_X_LEVEL,@,SQ_LEVEL_WAVES", "SQ_LEVEL_WAVES_ACCUM"),
        ("results_pmc_perf_SQ_IFETCH_LEVEL_ACCUM.csv", "SQ_WAVES,@,B", "SQ_IFETCH_LEVEL_ACCUM"),
        ("a.csv", "SQ_LEVEL_WAVES,@_3,B", "SQ_LEVEL_WAVES_ACCUM"),
        ("a.csv", "A,@,B", RAW),
    ] {
        let counters = counters.replace('@', RAW);
        let rows =
            counters.split(',').zip([1, 7, 1]).map(|(name, value)| format!("0,k,{name},{value}\n"));
        let long =
            "Index,KernelName,Counter_Name,Counter_Value\n".to_owned() + &rows.collect::<String>();
        for csv in [wide(&counters, &["1,7,1"]), long] {
            let folder = Folder::with(&[(file, &csv)]);
            folder.run(&format!("import {file} -o s"));
            assert!(folder.run("export s").contains(&format!("\"{expected}\",7.0")), "{csv}");
        }
    }
}

#[test]
fn an_earlier_stores_accumulators_and_kernels_are_sorted_out_when_read() {
    let folder = Folder::with(&[]);
    let store = Store::create(folder.path("s")).unwrap();
    for (kernel, level) in
        [("k.kd", "SQ_A_LEVEL"), ("k [clone .kd]", "SQ_B_LEVEL"), ("k (.kd)", "SQ_B_LEVEL")]
    {
        let values = [level, "SQ_ACCUM_PREV_HIRES"].map(|name| (store.counter(name).unwrap(), 3.0));
        store.append(&Dispatch::new(0, store.kernel(kernel).unwrap()), &values).unwrap();
    }
    drop(store);
    assert_eq!(
        sums(&folder),
        "SQ_A_LEVEL 1:3, SQ_A_LEVEL_ACCUM 1:3, SQ_B_LEVEL 2:6, SQ_B_LEVEL_ACCUM 2:6"
    );
    assert_eq!(folder.json("summary s -k k.kd")["kernels"][0]["name"], "k");
}

#[test]
fn a_trace_without_timestamps_is_refused_whatever_columns_it_gains() {
    for columns in [
        "Duration",
        "duration (us)",
        "Kernel_Time_ns,Graph_Node_Id",
        "Kind,Stream_Priority",
        "Grid_Size_X,Occupancy",
    ] {
        let refusal = read(wide(columns, &[])).unwrap_err().to_string();
        assert!(refusal.contains("kernel trace"), "{columns}");
    }
    let found = values_in(wide("Grid_Size_X,Duration,WaveDuration,Wavefronts", &["1,2,3,4"]));
    assert!(found.iter().map(|value| &value.counter).eq(["WaveDuration", "Wavefronts"]));
}

#[test]
fn an_import_appends_in_place_and_counts_only_once_it_is_whole() {
    let folder = Folder::imported(&wide("A", &["1"]));
    let (path, more) = (folder.path("s"), wide("A", &["2", "3"]));
    fs::write(folder.path("b.csv"), more).unwrap();
    let (before, inode) = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().ino());
    fs::write(&path, [&before[..], &[0; 999]].concat()).unwrap();
    folder.run("import b.csv -o s");
    let after = fs::read(&path).unwrap();
    assert_eq!(
        (fs::metadata(&path).unwrap().ino(), &after[64..before.len()]),
        (inode, &before[64..])
    );
    assert_eq!(sums(&folder), "A 3:6");

    // What a kill leaves at each point of the commit, made from `docs/store-format.md`.
    let mut header = before[..64].to_vec();
    header[11] = 0x80;
    let checksum = crc32fast::hash(&header[..60]);
    header[60..].copy_from_slice(&checksum.to_le_bytes());
    for len in before.len()..=after.len() {
        fs::write(&path, [&header[..], &after[64..len]].concat()).unwrap();
        let store = Store::open_read_only(&path).unwrap();
        assert_eq!(
            (values(&store).len(), store.notes().len(), store.condition().is_damaged()),
            (1, 1, false)
        );
    }
    fs::copy(&path, folder.path("t")).unwrap();
    drop(Store::open(folder.path("t")).unwrap());
    assert_eq!(fs::read(folder.path("t")).unwrap(), before);
    folder.run("import b.csv -o s");
    assert_eq!(fs::read(&path).unwrap(), after);
}

#[test]
fn a_commit_that_runs_out_of_room_leaves_the_store_as_it_was() {
    let folder = Folder::imported(&wide("A", &["1"; 200]));
    fs::write(folder.path("b.csv"), wide("A", &["2"; 100])).unwrap();
    let before = fs::read(folder.path("s")).unwrap();
    // The limit is in KiB, above both the store and the addition, and below their sum.
    let limited = |trap| {
        let script = format!("{trap} ulimit -c 0 -f 12; exec \"$0\" counters import b.csv -o s");
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", &script, env!("CARGO_BIN_EXE_sigring")]).current_dir(folder.path(""));
        bash.output().unwrap()
    };
    assert!(support::stderr(&limited("trap '' XFSZ;")).contains("no room left"));
    assert_eq!(fs::read(folder.path("s")).unwrap(), before);
    assert_eq!(limited("").status.code(), None);
    assert!(folder.run("check s").contains("ok, 200 values in 200 records\n  2"));
}
