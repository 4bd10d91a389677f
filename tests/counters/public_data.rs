//! Real profilers' files, against a plain reading of each.

use std::{fs, process::Command};

use super::*;

/// Each file, its columns for the dispatch id, kernel name and start time, and its count of values.
const FILES: [(&str, [&str; 3], usize); 8] = [
    ("v3_2024-08_15col", V3, 1),
    ("v3_2024-10_18col", V3, 7),
    ("v3_2025_19col", V3, 241),
    ("v3_2025_19col_exponent", V3, 142),
    ("v1_wide_derived", ["Index", "KernelName", "BeginNs"], 5020),
    ("compute_wide_mi200_joined", COMPUTE, 36),
    ("compute_wide_mi300x_crlf", COMPUTE, 7995),
    ("compute_long_mi300x_rocpd", COMPUTE, 6027),
];
const V3: [&str; 3] = ["Dispatch_Id", "Kernel_Name", "Start_Timestamp"];
const COMPUTE: [&str; 3] = ["Dispatch_ID", "Kernel_Name", "Start_Timestamp"];

/// In these files, every counter's name starts with its block's, or is a size.
fn is_counter(column: &str) -> bool {
    let starts = ["SQ", "TA_", "TC", "TD_", "CP", "SPI_", "GRBM_", "FETCH_", "WRITE_"];
    starts.iter().any(|start| column.starts_with(start))
}

#[test]
fn every_value_and_timestamp_is_exact_and_survives_an_export() {
    let Some(folder) = support::test_data("counters") else { return };
    for (name, columns, count) in FILES {
        let bytes = fs::read(folder.join(name).with_extension("csv")).unwrap();
        let mut reader = csv::Reader::from_reader(bytes.as_slice());
        let header = reader.headers().unwrap().clone();
        let mut expected = Vec::new();
        for row in reader.records().map(Result::unwrap) {
            let cell = |name| Some(&row[header.iter().position(|column| column == name)?]);
            let [id, kernel, start] = columns.map(cell);
            // Those of one file are rounded to `8.1097E+14`.
            let start = start.filter(|time| !time.contains('E'));
            let start =
                start.map(|t| t.parse().unwrap_or_else(|_| t.parse::<f64>().unwrap() as u64));
            let pairs = match cell("Counter_Name").zip(cell("Counter_Value")) {
                Some(pair) => vec![pair],
                None => header.iter().zip(&row).filter(|pair| is_counter(pair.0)).collect(),
            };
            expected.extend(pairs.into_iter().map(|(counter, value)| {
                let (id, bits) =
                    (id.unwrap().parse().unwrap(), value.parse::<f64>().unwrap().to_bits());
                (start, id, kernel.unwrap().to_owned(), counter.to_owned(), bits)
            }));
        }

        let (store, _) = read(&bytes).unwrap();
        let found = values(&store);
        assert_eq!((found.len(), expected.len()), (count, count), "{name}");
        for (value, expected) in found.iter().cloned().zip(expected) {
            let found = (value.start(), value.dispatch.id, value.kernel, value.counter, value.bits);
            assert_eq!(found, expected, "{name}");
        }
        assert!(values_in(exported(&store)) == found, "{name}");
    }
}

#[test]
fn a_workload_folder_is_one_run_with_five_accumulators() {
    let Some(workload) = support::test_data("counters/workload_mi300x") else { return };
    let folder = Folder::with(&[]);
    let report = support::succeed(folder.command("import -o s").arg(workload));
    assert_eq!(report.lines().count(), 33 + 1, "{report}");
    let kernels = folder.json("kernels s")["kernels"].clone();
    assert_eq!((kernels.as_array().unwrap().len(), &kernels[0]["dispatches"]), (1, &3.into()));
    let summary = folder.json("summary s -c ACCUM");
    let accumulators = summary["kernels"][0]["counters"].as_array().unwrap();
    let sums = [5346520.0, 0.0, 874274192.0, 102116504.0, 434234796.0];
    assert!(accumulators.iter().map(|counter| &counter["sum"]).eq(&sums), "{summary}");
}

/// The sum and the instances may be of different passes, which count a little differently.
#[test]
fn sums_over_instances_are_those_of_amds_own_columns() {
    let Some(data) = support::test_data("counters") else { return };
    let folder = Folder::with(&[]);
    support::succeed(folder.command("import -o s").arg(data.join("compute_long_mi300x_rocpd.csv")));
    for counter in [
        "TCC_HIT",
        "TCC_MISS",
        "TCC_REQ",
        "TCC_READ",
        "TCC_WRITE",
        "TCC_EA0_RDREQ",
        "TCC_EA0_WRREQ",
    ] {
        let found = folder.json(&format!("metrics s ratio=reduce(1*{counter},sum)/{counter}_sum"));
        let ratio = found["kernels"][0]["metrics"]["ratio"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.01, "{counter}: {ratio}");
    }
}

#[test]
fn metrics_and_plans_agree_with_a_separate_reading_of_rocms_definitions() {
    let Some(data) = support::test_data("counters") else { return };
    let has_yaml = |python: &&str| {
        Command::new(python)
            .args(["-c", "import yaml"])
            .output()
            .is_ok_and(|it| it.status.success())
    };
    let Some(python) = ["python3", "/usr/bin/python3"].into_iter().find(has_yaml) else {
        return support::skip("python3-yaml is not installed");
    };
    let folder = Folder::with(&[("reference.py", include_str!("reference.py"))]);
    let mut reference = Command::new(python);
    reference.arg(folder.path("reference.py")).arg(env!("CARGO_BIN_EXE_sigring"));
    print!("{}", support::succeed(reference.arg(data).arg(folder.path(""))));
}
