//! rocprofv3's database.

use std::fs;

use rusqlite::Connection;
use serde_json::json;

use super::*;

const SECRET: &str = "TOKEN=hunter2";

/// Adds one process's tables. Dispatches 1 and 3 are of `gemm`, and 2 is of `copy`; their times
/// start at `start`. `gemm` has `counter`, with the instances 10 and 6 and then 30 and 2.
pub fn add_process(folder: &Folder, file: &str, guid: &str, start: u64, counter: Option<&str>) {
    fs::create_dir_all(folder.path(file).parent().unwrap()).unwrap();
    let mut sql = String::new();
    let mut table = |name: &str, columns: &str, rows: &str| {
        let table = format!("rocpd_{name}_{guid}");
        sql += &format!(
            "CREATE TABLE {table} (id INTEGER PRIMARY KEY, guid TEXT DEFAULT '{guid}', {columns});
             INSERT INTO {table} ({columns}) VALUES {rows};"
        );
    };
    table("info_process", "pid, environment", &format!("(15, '{SECRET}')"));
    let agent = r#"{"simd_count": 1216, "num_xcc": 8, "num_gws": 64, "hive_id": 77}"#;
    table("info_agent", "name, extdata", &format!("('gfx942', '{agent}'), ('gfx90a', '{{}}')"));
    table("info_kernel_symbol", "display_name, arch_vgpr_count", "('gemm', 8), ('copy', 4)");
    let rows =
        [(2, 2, 4000, 5000), (1, 3, 6000, 8000), (1, 1, 0, 3000)].map(|(kernel, id, from, to)| {
            format!("(15, 1, {kernel}, {id}, {}, {}, {}, 64, 2)", 9 - id, start + from, start + to)
        });
    let columns =
        "pid, agent_id, kernel_id, dispatch_id, event_id, start, end, grid_size_x, grid_size_y";
    table("kernel_dispatch", columns, &rows.join(","));
    if let Some(name) = counter {
        let rows = format!("('{name}', 1, ''), ('Peak', 1, 'reduce({name},max)*num_gws')");
        table("info_pmc", "name, agent_id, expression", &rows);
        let rows = "(8, 1, 10, NULL), (6, 1, 30.0, NULL), (8, 1, 6, NULL), (6, 1, 2, NULL), \
                    (8, 1, 999, 1), (1, 1, 999, NULL), (NULL, 1, 999, NULL), (99, 1, 999, NULL)";
        table("pmc_event", "event_id, pmc_id, value, sample_id", rows);
    }
    execute(folder, file, &sql);
}

fn execute(folder: &Folder, file: &str, sql: &str) {
    Connection::open(folder.path(file))
        .unwrap()
        .execute_batch(&format!("BEGIN;{sql};END"))
        .unwrap();
}

fn database(counter: Option<&str>) -> Folder {
    let folder = Folder::with(&[]);
    add_process(&folder, "run", "a", 1000, counter);
    folder
}

#[test]
fn a_database_brings_its_instances_definitions_and_constants_and_no_secret() {
    let folder = database(Some("TA_BUSY"));
    let before = fs::read(folder.path("run")).unwrap();
    let output = folder.command("import run -o s").output().unwrap();
    assert!(support::stderr(&output).contains("4 values of no dispatch left out"), "{output:?}");
    assert_eq!(folder.times("s"), "gemm:2:5000 copy:1:1000");
    let found = folder.json("metrics s -k gemm TA_BUSY Peak simds=simd_count");
    let expected = json!({"TA_BUSY": 24.0, "Peak": 20.0 * 64.0, "simds": 1216.0});
    assert_eq!(found["kernels"][0]["metrics"], expected);
    let first = values(&Store::open_read_only(folder.path("s")).unwrap()).remove(0).dispatch;
    assert_eq!([Detail::GridSize, Detail::Vgprs].map(|it| first.get(it)), [Some(128), Some(8)]);

    let contents = folder.contents();
    assert_eq!((contents.len(), &contents[&folder.path("run")]), (2, &before));
    let store = String::from_utf8_lossy(&contents[&folder.path("s")]);
    assert!(!store.contains(SECRET) && !store.contains("hive_id"));
}

#[test]
fn merged_processes_count_apart_and_passes_count_once() {
    for (second, expected) in [("A", "gemm:4:10000 copy:2:2000"), ("B", "gemm:2:5000 copy:1:1000")]
    {
        let folder = database(Some("A"));
        add_process(&folder, "run", "b", 1000, Some(second));
        folder.run("import run -o s");
        assert_eq!(folder.times("s"), expected);
    }
    let folder = Folder::with(&[]);
    add_process(&folder, "o/pmc_1/host/1_results.db", "a", 1000, Some("A"));
    add_process(&folder, "o/pmc_2/host/2_results.db", "b", 9000, Some("B"));
    folder.run("import o -o s");
    assert_eq!(folder.times("s"), "gemm:2:5000 copy:1:1000");
    assert_eq!(folder.json("metrics s -k gemm x=A+B")["kernels"][0]["metrics"]["x"], 48.0);
}

#[test]
fn a_merged_database_adds_only_the_processes_that_are_new() {
    let folder = database(None);
    for (guid, start) in [("a", 1000), ("b", 9000)] {
        add_process(&folder, "merged", guid, start, None);
    }
    folder.run("import run merged -o s");
    assert_eq!(folder.times("s"), "gemm:4:10000 copy:2:2000");
}

#[test]
fn no_sql_of_the_file_runs() {
    const ENDLESS: &str =
        "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n";
    let folder = database(None);
    let sql = format!(
        "CREATE VIEW rocpd_pmc_event_a AS {ENDLESS}; CREATE VIEW rocpd_kernel_dispatch AS {ENDLESS};
         CREATE VIEW rocpd_info_pmc_a AS SELECT id, guid, environment AS name FROM rocpd_info_process_a;
         ALTER TABLE rocpd_info_kernel_symbol_a ADD sgpr_count AS (7)"
    );
    execute(&folder, "run", &sql);
    folder.run("import run -o s");
    assert_eq!(folder.times("s"), "gemm:2:5000 copy:1:1000");
    assert_eq!(folder.json("kernels s")["kernels"][0]["sgprs"], json!(null));
}

#[test]
fn a_bad_database_is_refused_with_its_place() {
    for (sql, message) in [
        (
            "UPDATE rocpd_kernel_dispatch_a SET start = 'soon' WHERE id = 2",
            "id 2: start is not a whole",
        ),
        ("UPDATE rocpd_kernel_dispatch_a SET end = -1 WHERE id = 3", "id 3: end is negative"),
        ("ALTER TABLE rocpd_kernel_dispatch_a DROP dispatch_id", "dispatch_id is missing"),
        ("UPDATE rocpd_pmc_event_a SET value = 'x' WHERE id = 4", "id 4: value is not a number"),
        ("DELETE FROM rocpd_info_pmc_a", "dispatch 3: the file does not name counter 1"),
        ("DROP TABLE rocpd_kernel_dispatch_a", "not a rocpd database"),
    ] {
        let folder = database(Some("A"));
        execute(&folder, "run", sql);
        let (_, error) = folder.fail("import run -o s");
        assert!(error.contains("run: ") && error.contains(message), "{error}");
        assert!(!folder.path("s").exists());
    }
    let folder = database(Some("A"));
    let bytes = fs::read(folder.path("run")).unwrap();
    fs::write(folder.path("cut"), &bytes[..bytes.len() / 2]).unwrap();
    assert!(folder.fail("import cut -o s").1.contains("cut: SQLite cannot read it"));
    fs::write(folder.path("packed"), importing::gzip(&bytes)).unwrap();
    assert!(folder.fail("import packed -o s").1.contains("unpack"));
}

/// The real database has no counters, so a real CSV file's values go into a copy.
#[test]
fn a_real_database_agrees_with_its_own_views() {
    let Some(data) = support::test_data("rocm7") else { return };
    let folder = Folder::with(&[]);
    fs::write(folder.path("run"), fs::read(data.join("rocpd/146104_results.db")).unwrap()).unwrap();
    let csv = fs::read(data.join("../counters/v3_2025_19col.csv")).unwrap();
    let suffix = "00000096_88a3_78a3_98ca_18ea8b796f0d";
    let mut sql = format!(
        "INSERT INTO rocpd_info_pmc_{suffix} (id, nid, pid, agent_id, name, symbol)
         VALUES (1, 2161002656, 146104, 1, 'A', ''), (2, 2161002656, 146104, 1, 'B', '');"
    );
    for (row, value) in values_in(csv).iter().enumerate() {
        let (event, counter, value) = (row % 5 + 1, row % 2 + 1, f64::from_bits(value.bits));
        sql += &format!(
            "INSERT INTO rocpd_pmc_event_{suffix} (event_id, pmc_id, value)
             VALUES ({event}, {counter}, {value});"
        );
    }
    execute(&folder, "run", &sql);
    folder.run("import run -o s");

    let database = Connection::open(folder.path("run")).unwrap();
    let text = |sql: &str| database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
    let top = "SELECT group_concat(format('%s:%d:%d', name, total_calls, round(total_duration * 1000)), ' ')
               FROM top_kernels";
    assert_eq!(folder.times("s"), text(top));
    for kernel in folder.json("metrics s A B")["kernels"].as_array().unwrap() {
        for counter in ["A", "B"] {
            let sql = "SELECT avg(value) FROM counters_collection WHERE kernel_name = ? AND counter_name = ?";
            let names = [kernel["name"].as_str().unwrap(), counter];
            let expected: f64 = database.query_row(sql, names, |row| row.get(0)).unwrap();
            assert!((kernel["metrics"][counter].as_f64().unwrap() / expected - 1.0).abs() < 1e-12);
        }
    }
}
