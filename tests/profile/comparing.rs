//! `Diff`, on runs that a seeded generator samples, and `sigring diff`.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use sigring::profile::{Diff, Format, Profile, ProfileBuilder};

use crate::{DECLARED, ours, read, support, text};

/// Each of a program's functions is sampled by chance, about every `period`.
struct Runs(u64);

impl Runs {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    /// Function `n` of 300 takes `1 / (n + 1)` seconds, times what `slowdown` says.
    fn run(&mut self, period: f64, slowdown: impl Fn(usize) -> f64) -> Profile {
        let mut builder = ProfileBuilder::new();
        for n in 0..300 {
            let mut left = slowdown(n) / (n + 1) as f64;
            let mut samples = 0;
            while {
                left += period * self.uniform().ln();
                left > 0.0
            } {
                samples += 1;
            }
            let time = Duration::from_secs_f64(period) * samples;
            builder.add_names("app", [&format!("f{n}"), "main"], samples.into(), time);
        }
        builder.finish()
    }
}

fn significant(old: &Profile, new: &Profile) -> Vec<String> {
    Diff::new(old, new)
        .functions()
        .iter()
        .filter(|it| it.significant)
        .map(|it| it.name.clone())
        .collect()
}

#[test]
fn two_runs_of_one_program_rarely_differ() {
    let mut runs = Runs(1);
    // The two periods, how much slower the second run is, and whether the counts are lost.
    for (periods, drift, is_folded) in [
        ([0.001, 0.001], 1.0, false),
        ([0.001, 0.001], 1.2, false),
        ([0.01, 0.001], 1.0, false),
        ([0.004, 0.004], 1.0, true),
    ] {
        let alarms = (0..40).filter(|_| {
            let mut pair = [runs.run(periods[0], |_| 1.0), runs.run(periods[1], |_| drift)];
            if is_folded {
                pair = pair.map(|profile| read(text(&profile, Format::Folded)));
            }
            !significant(&pair[0], &pair[1]).is_empty()
        });
        assert!(alarms.count() <= 2, "{periods:?} {drift}");
    }
}

#[test]
fn a_function_that_takes_half_as_long_again_is_first_and_marked() {
    let mut runs = Runs(2);
    for _ in 0..20 {
        let (old, new) =
            (runs.run(0.001, |_| 1.0), runs.run(0.001, |n| if n == 1 { 1.5 } else { 1.0 }));
        assert_eq!(Diff::new(&old, &new).functions()[0].name, "f1");
        assert!(significant(&old, &new).contains(&"f1".into()));
    }
}

#[test]
fn a_change_of_everything_is_marked_and_a_few_samples_are_not() {
    assert_eq!(significant(&ours("t;f 1000000\nt;g 1000"), &ours("t;f 1500000\nt;g 1000")), ["f"]);
    assert_eq!(
        significant(&ours("t;f 900000\nt;g 800000"), &ours("t;f 450000\nt;g 400000")),
        ["f", "g"]
    );
    assert_eq!(significant(&ours("t;f 900000\nt;g 1000"), &ours("t;f 900000\nt;g 5000")), [""; 0]);
    // One sample can stand for a long system call.
    assert_eq!(
        significant(&ours("t;f 900000\nt;g 1000"), &ours("t;f 900000\nt;g 1000\nt;munmap 30000")),
        [""; 0]
    );
    let on_the_timer = |f: u32| ours(format!("t;f {f}\nt;g 400000\nt;h 4000\nt;i 4000"));
    assert_eq!(significant(&on_the_timer(600_000), &on_the_timer(900_000)), ["f"]);
    assert_eq!(significant(&on_the_timer(60_000), &on_the_timer(120_000)), [""; 0]);
    assert_eq!(significant(&ours(""), &ours("t;f 900000\nt;g 1000")), ["f"]);
}

#[test]
fn the_command_prints_json_and_a_table_whatever_the_hashes_and_ids() {
    let folder = tempfile::tempdir().unwrap();
    let run = |id: u32, micros: u32| {
        format!(
            "{DECLARED}app-{id};main;app::f::h{id:016x} {micros}\napp-{id};main;0x7f00{id:08x} 400000\napp-{id};main 1000\n"
        )
    };
    fs::write(folder.path().join("old"), run(17, 600_000)).unwrap();
    fs::write(folder.path().join("new"), run(4242, 900_000)).unwrap();
    let diff = || {
        let mut command = support::sigring();
        command.current_dir(&folder).args(["diff", "old", "new"]);
        command
    };
    let printed: Value = serde_json::from_str(&support::succeed(diff().arg("--json"))).unwrap();
    let expected = json!([
        {"name": "app::f", "old": 0.6, "new": 0.9, "significant": true},
        {"name": "[unknown]", "old": 0.4, "new": 0.4, "significant": false},
        {"name": "main", "old": 0.001, "new": 0.001, "significant": false},
    ]);
    assert_eq!(printed["functions"], expected);

    let table = support::succeed(diff().args(["-o", "d.svg"]));
    assert!(
        table.contains("+0.300    +50% *  app::f\n") && table.contains("noise between runs"),
        "{table}"
    );
    assert!(
        fs::read_to_string(folder.path().join("d.svg"))
            .unwrap()
            .contains("app::f [0.600 s → 0.900 s]")
    );
    assert_eq!(diff().args(["-o", "d.folded"]).output().unwrap().status.code(), Some(2));
}
