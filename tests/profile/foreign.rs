//! Other tools' files: what their weights and first names are, and the formats that are not read.

use std::time::Duration;

use sigring::profile::{Format, Profile, Reader, Unit};

use crate::{read, read_with_unit, refusal, text};

fn total_of(profile: &Profile, function: &str) -> u64 {
    profile.functions().iter().find(|it| it.name == function).map_or(0, |it| it.total_value)
}

#[test]
fn weights_are_times_only_when_the_unit_is_known() {
    let unknown = [
        // Counts, as of py-spy.
        "<module> (a.py:9);run (a.py:3) 97\n<module> (a.py:9);load (a.py:5) 1\n",
        "app;_start;main;parse 3\napp;_start;main 1\n",
        // perf: nanoseconds at 499 Hz, a few at 4 kHz, and cycles.
        "app;_start;main;work 400801600\napp;_start;main;lex 2004008\napp;_start;main 2004008\n",
        "app;_start;main;work 5000000\napp;_start;main 250000\n",
        "app;_start;main;work 1242485120\napp;_start;main;lex 6212425\n",
        // Bytes.
        "main;load;malloc 39424000\nmain;malloc 65536\n",
    ];
    for stacks in unknown {
        let profile = read(stacks);
        assert_eq!(profile.value_type().unit, Unit::Unknown, "{stacks}");
        assert_eq!(profile.coverage().sampled_time, Duration::ZERO);
        assert!(profile.coverage().gaps()[0].contains("--unit"));
        let again = read(text(&profile, Format::Folded));
        assert_eq!((again.value_type(), again.total()), (profile.value_type(), profile.total()));
    }
    let profile = read_with_unit(unknown[1], Duration::from_millis(10));
    assert_eq!((profile.coverage().samples, profile.coverage().sampled_time.as_millis()), (4, 40));
    assert_eq!(read("").coverage().gaps(), ["it holds no samples"]);
    assert_eq!(read("a;b 0.25\na;c 0.5\n").functions()[0].self_value, 500_000);
}

#[test]
fn the_released_versions_recordings_keep_their_threads_and_microseconds() {
    let recordings = [
        ("app;_start;__libc_start_main;main;spin 2998000\n", 2998),
        ("app;_start;main;f 2000000\napp;_start;main;g 1004000\n", 3004),
        (
            "app;app+0x1040;libc.so.6+0x27280;app+0x1129 90000000\napp;[truncated];memcpy 1003\n",
            90_001,
        ),
        ("app;__GI___clone3;start_thread;f 400\napp;runtime.goexit.abi0;main.f 700\n", 1),
    ];
    for (stacks, millis) in recordings {
        let profile = read(stacks);
        assert_eq!(profile.coverage().sampled_time.as_millis(), millis, "{stacks}");
        assert_eq!((profile.threads()[0].name, profile.coverage().gaps().len()), ("app", 0));
    }
    let built = read("worker;main;parse 30000\nworker;main;lex 10000\n");
    assert_eq!(
        (built.threads()[0].name, built.coverage().sampled_time.as_millis()),
        ("worker", 40)
    );
    assert!(built.coverage().gaps()[0].contains("--unit"));
}

#[test]
fn a_first_name_is_a_function_unless_it_is_surely_a_thread() {
    for (stacks, root) in [
        ("main;parse 30\nmain;render 60\nmain 10\n", "main"),
        ("main;parse 4000\nmain;render 6000\n", "main"),
        ("_start;main;f 7\n", "_start"),
        ("<module>;main;f 7\n", "<module>"),
        ("libc.so.6+0x10;app+0x20 7\n", "libc.so.6+0x10"),
    ] {
        let profile = read(stacks);
        assert_eq!(total_of(&profile, root), profile.total(), "{stacks}");
    }
    let perf = read("app;_start;main 7\nworker;clone;run 5\n");
    assert_eq!((total_of(&perf, "app"), perf.threads()[1].name), (0, "worker"));
    let py_spy = read("thread (7);f (a.py:1) 7\nthread (8);f (a.py:1) 5\n");
    assert_eq!(py_spy.only_thread("(8)").total(), 5);
}

#[test]
fn an_odd_line_does_not_cost_the_file() {
    let profile =
        read_with_unit("Run of Monday\na;b 90\n 3\na;stage 2 7\na;cut_o", Duration::from_millis(1));
    let millis = |name| total_of(&profile, name) / 1_000_000;
    assert_eq!([millis("b"), millis("[unknown]"), millis("stage 2")], [90, 3, 7]);
    let gaps = profile.coverage().gaps();
    assert_eq!(gaps[0], "skipped 2 lines with no weight, from line 1: `Run of Monday`");
    assert!(gaps[1].contains("1 line ending so, from line 4"), "{gaps:?}");
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let gperftools = [0_u64, 3, 0, 10_000, 0].map(u64::to_le_bytes).concat();
    let cases: [(&[u8], &str); 7] = [
        (&gperftools, "a CPU profile of gperftools"),
        (b"heap profile: 1: 16 [1: 16] @ heapprofile\n", "a heap profile"),
        (b"PERFILE2h\0\0\0", "perf's own data file"),
        (b"app 17 959.9: 250000 cpu-clock:\n\t  1149 f+0x7 (/app)\n", "`perf script`"),
        (b"{\n  \"nodes\": [{\"callFrame\": 1\n", "V8"),
        (br#"{"$schema":"https://www.speedscope.app/file-format-schema.json""#, "speedscope"),
        (b"<?xml version=\"1.0\"?>", "a flame graph"),
    ];
    for (bytes, expected) in cases {
        assert!(refusal(bytes).contains(expected), "{}", refusal(bytes));
    }
    for stacks in ["{main} (index.php:1);f 3\n", "<svg>;_start 3000\n", "go 1.26;_start 3000\n"] {
        assert!(Reader::new().read(stacks.as_bytes()).is_ok(), "{stacks}");
    }
}

#[test]
fn a_unit_for_another_tools_file_leaves_a_recording_beside_it_alone() {
    let (ours, theirs) = ("app;_start;main;parse 3000\n", "<module> (a.py:9);run (a.py:3) 2\n");
    let reader = || Reader::new().unit(Duration::from_millis(10));
    let millis = |reader: Reader| reader.finish().coverage().sampled_time.as_millis();
    let both = reader().except_recordings().read(ours.as_bytes()).unwrap();
    assert_eq!(millis(both.read(theirs.as_bytes()).unwrap()), 23);
    assert_eq!(millis(reader().read(ours.as_bytes()).unwrap()), 30_000);
}

#[test]
fn a_function_is_picked_by_its_own_name_in_python_and_go() {
    let names =
        ["parse (job.py)", "parse_args (job.py)", "main.main", "main.coldStart", "lex.cold"];
    let profile = read(names.map(|name| format!("{name} 1\n")).concat());
    for (text, name) in [("parse", names[0]), ("main", names[2]), ("lex", names[4])] {
        assert_eq!(profile.calls(text).functions, [name]);
    }
}
