//! `metrics` and `plan`, with made-up definitions.

use std::{collections::BTreeSet, fs};

use proptest::prelude::*;
use serde_json::json;
use sigring::counters::{Definitions, Device, Filter, MetricValue};

use super::*;

/// Each word is `NAME=EXPRESSION`, or a hardware counter whose name starts with its block's.
fn yaml(words: &str) -> String {
    let counters = words.split_whitespace().enumerate().map(|(event, word)| {
        let (name, rest) = match word.split_once('=') {
            Some((name, expression)) => (name, format!("expression: '{expression}'")),
            None => (word, format!("block: {}, event: {event}", word.split('_').next().unwrap())),
        };
        format!("  - {{name: {name}, definitions: [{{architectures: [gfx942], {rest}}}]}}\n")
    });
    format!("rocprofiler-sdk:\n  counters:\n{}", counters.collect::<String>())
}

fn definitions(words: &str) -> Definitions {
    Definitions::read(yaml(words).as_bytes(), "gfx942").unwrap()
}

const WORDS: &str = "TCC_HIT TCC_MISS TA_BUSY GRBM_ON SQ_LEVEL SQ_OPS \
    TCC_MISS_sum=reduce(TCC_MISS,sum) TA_BUSY_max=reduce(TA_BUSY,max) CU_NUM=simd_count/simd_per_cu \
    Hit=100*reduce(TCC_HIT,sum)/(reduce(TCC_HIT,sum)+TCC_MISS_sum) \
    Latency=reduce(accumulate(SQ_LEVEL,HIGH_RES),sum)/SQ_OPS Busy=SQ_OPS/CU_NUM/reduce(GRBM_ON,max) \
    Ping=Pong Pong=1+Ping Future=what(1)";

/// The first metric of the first kernel, from a wide file without its first two columns.
fn answer(table: &str, requests: &[&str]) -> Result<MetricValue, String> {
    let rows = table.split(' ').enumerate().map(|(line, row)| match line {
        0 => format!("Index,KernelName,{row}\n"),
        _ => format!("{line},k,{row}\n"),
    });
    let (store, _) = read(rows.collect::<String>()).unwrap();
    let found = counters::metrics(
        &store,
        requests,
        &definitions(WORDS),
        &Device::default(),
        &Filter::default(),
    );
    found
        .map(|mut found| found.kernels.remove(0).metrics.remove(0))
        .map_err(|error| error.to_string())
}

#[test]
fn expressions_have_their_values() {
    let channels = "TCC_HIT[0],TCC_HIT[1],TCC_MISS_sum 1,5,2 9,1,22";
    for (table, request, expected) in [
        ("A 2", "x= 1 - A - 3*-A/4 + (1e1+.5)", 11.0),
        ("A 2", "x=pmax(A,1)+pmin(A,1)*pavg(A,6)", 6.0),
        ("A,BeginNs,EndNs 6,1,3 6,1,5", "x=A/duration_ns", 2.0),
        (channels, "Hit", 40.0),
        (&channels.to_lowercase(), "Hit", 40.0),
        (channels, "TCC_HIT", 8.0),
        (channels, "TCC_HIT[1]", 3.0),
        (channels, "x=reduce(TCC_HIT,max)", 7.0),
        (channels, "x=reduce(TCC_HIT,min)", 1.0),
        (channels, "x=reduce(TCC_HIT,avr)", 4.0),
        (channels, "x=reduce(TCC_HIT*TCC_HIT+1,sum)", 36.0),
        // Repeated columns are instances, and the profiler's sum beats some of the instances.
        ("TA_BUSY,TA_BUSY 3,4", "TA_BUSY_max", 4.0),
        ("TCC_MISS[0],TCC_MISS_sum 1,50", "TCC_MISS_sum", 50.0),
        // The profiler's own value stands in for what cannot be worked out exactly.
        ("Hit 10 20", "Hit", 15.0),
        ("TA_BUSY,TA_BUSY_max 100,9", "TA_BUSY_max", 9.0),
        ("SQ_OPS,SQ_LEVEL,SQ_ACCUM_PREV_HIRES 4,1,48", "Latency", 12.0),
        ("A,B 6,2", "x=reduce(3*A/2-B,sum)", 7.0),
        // ROCm leaves this one undefined for gfx942.
        (channels, "L2CacheHit", 40.0),
        ("TCC_HIT_sum,TCC_MISS_sum 3,1", "L2CacheHit", 75.0),
        // One pass has both counters, and then none has.
        ("A,B 6,2 ,1000 nan,1000", "x=A/B", 3.0),
        ("A,B 6, 10, ,2", "x=A/B", 4.0),
        ("A,B 6,2 10, ,2", "x=A/B", 4.0),
    ] {
        assert_eq!(
            answer(table, &[request]).unwrap().value,
            Some(expected),
            "{request} of {table}"
        );
    }
    assert_eq!(answer("A 2", &["y=x*x", "x=A+1"]).unwrap().value, Some(9.0));
}

#[test]
fn a_metric_without_a_value_says_why() {
    for (table, request, missing) in [
        ("A,B 1,0", "x=1/(A/B)", &[][..]),
        ("A,B 1,0", "x=pmax(1,A/B)", &[]),
        ("A 1", "Hit", &["TCC_HIT", "TCC_MISS_sum"]),
        ("SQ_OPS,SQ_LEVEL 1,1", "Latency", &["SQ_LEVEL_ACCUM"]),
        ("SQ_OPS,GRBM_ON 1,1", "Busy", &["simd_count", "simd_per_cu", "num_xcc"]),
        ("TA_BUSY_sum 1", "TA_BUSY_max", &["each instance of TA_BUSY"]),
        ("TA_BUSY 5200", "TA_BUSY_max", &["each instance of TA_BUSY"]),
        ("TA_BUSY 5200", "x=reduce(TA_BUSY,min)", &["each instance of TA_BUSY"]),
        ("TA_BUSY 5200", "x=reduce(2*TA_BUSY,avr)", &["each instance of TA_BUSY"]),
        ("A,B 6,2", "x=reduce(A/B,sum)", &["each instance of A and B"]),
        ("A 6", "x=reduce(A+1,sum)", &["each instance of A"]),
    ] {
        let found = answer(table, &[request]).unwrap();
        assert!(found.value.is_none() && found.missing == missing, "{found:?}");
    }
}

#[test]
fn bad_expressions_are_refused_with_their_place() {
    let chain: Vec<_> = (0..200).map(|n| format!("m{n}=m{}", n + 1)).collect();
    let chain: Vec<_> = chain.iter().map(String::as_str).collect();
    for (requests, message) in [
        (&["x=A+*2"][..], "\"x\": expected a name, a number or \"(\" at character 3"),
        (&["x=(A"], "expected \")\" at character 3, and found the end"),
        (&["x=A 2"], "expected an operator"),
        (&["x=reduce(A,median)"], "expected sum or max"),
        (&["x=1", "x=2"], "two expressions"),
        (&["Future"], "\"what\" is no function"),
        (&["Ping"], "cycle: Ping uses Pong uses Ping"),
        (&["x=x"], "cycle"),
        (&["x=2*tcc_hits"], "unknown name \"tcc_hits\"; nearest: TCC_HIT"),
        (&[&format!("x={}1", "(".repeat(5000))], "nested over 100 deep"),
        (&[&format!("x={}1", "-".repeat(5000))], "nested over 100 deep"),
        (&chain, "definitions are nested over 100 deep"),
    ] {
        let refusal = answer("A 1", requests).unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn long_and_doubling_expressions_cost_no_more_than_their_text() {
    assert_eq!(answer("A 1", &[&format!("x=A{}", "+A".repeat(29_999))]).unwrap().value, Some(3e4));
    let doubling: Vec<_> = (0..80).map(|n| format!("m{n}=m{0}+m{0}", n + 1)).collect();
    let requests: Vec<_> = doubling.iter().map(String::as_str).chain(["m80=A"]).collect();
    assert_eq!(answer("A 1", &requests).unwrap().value, Some(2f64.powi(80)));
}

#[test]
fn both_layouts_of_definitions_are_read_and_others_refused() {
    let early = "SQ_A:\n  architectures:\n    gfx90a/gfx942:\n      block: SQ\n      event: 4\n  description: a\n";
    let read = |yaml: &str, target| {
        Definitions::read(yaml.as_bytes(), target).map_err(|it| it.to_string())
    };
    let plan = counters::plan(&["SQ_A"], &read(early, "GFX90A:xnack-").unwrap()).unwrap();
    assert_eq!(plan.to_string(), "pmc: SQ_A\n");
    let both = format!("{early}{}", early.replace("SQ_A", "SQ_B").replace("/gfx942", ""));
    let refusal = counters::plan(&["SQ_B"], &read(&both, "gfx942").unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("not defined for gfx942, only for gfx90a"));
    let bomb = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    for (yaml, message) in [
        (early.into(), "its targets: gfx90a, gfx942"),
        ("a: [\nb".into(), "line 1, column 4"),
        ("[".repeat(100_000), "not a file of counter definitions"),
        ("a0: &a0 x\n".to_owned() + &bomb.collect::<String>(), "not a file of counter definitions"),
    ] {
        let refusal = read(&yaml, "gfx1").unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn the_command_finds_definitions_and_constants() {
    let folder = Folder::with(&[
        ("rocm/share/rocprofiler-sdk/counter_defs.yaml", &yaml(WORDS)),
        ("o/1_agent_info.csv", importing::AGENTS),
        ("o/1.csv", "Index,KernelName,gpu-id,SQ_OPS,GRBM_ON\n0,k,2,6080,80\n1,zero,2,0,0\n"),
    ]);
    folder.run("import o -o s");
    let run = |arguments: &str| {
        let mut command = folder.command(&format!("metrics s {arguments}"));
        let output = command
            .env("ROCM_PATH", "rocm")
            .env_remove("ROCPROFILER_METRICS_PATH")
            .output()
            .unwrap();
        (
            String::from_utf8_lossy(&output.stdout).into_owned(),
            support::stderr(&output),
            output.status.code(),
        )
    };
    let (printed, notes, code) = run("Busy Hit --json");
    let expected = json!({"name": "k", "metrics": {"Busy": 2.0, "Hit": null}, "missing": {"Hit": ["TCC_HIT", "TCC_MISS_sum"]}});
    assert_eq!(
        (&printed.parse::<serde_json::Value>().unwrap()["kernels"][0], code),
        (&expected, Some(0))
    );
    assert!(
        notes.contains("sum over 8 XCDs")
            && notes.contains("Hit lacks TCC_HIT, TCC_MISS_sum in 2 kernels")
    );
    assert!(
        run("Busy --set CU_NUM=2 --set num_xcc=1")
            .0
            .contains("k              38\nzero    undefined")
    );
    assert_eq!((run("Hit").2, run("Busy --set CU_NUM").2), (Some(1), Some(2)));

    fs::write(
        folder.path("sysinfo.csv"),
        "gpu_arch,cu_per_gpu,simd_per_cu,se_per_gpu\ngfx90a,104,4,8\n",
    )
    .unwrap();
    folder.run("import sysinfo.csv -o t");
    let device = Device::of(&Store::open_read_only(folder.path("t")).unwrap());
    assert_eq!(
        ["simd_count", "array_count", "simd_arrays_per_engine"].map(|it| device.constants[it]),
        [416.0, 8.0, 1.0]
    );
    // Two GPUs in one store leave open what they disagree on.
    folder.run("import sysinfo.csv -o s");
    assert!(
        run("Busy").1.contains("--target")
            && run("Busy --target gfx942").1.contains("lacks num_xcc, simd_count in")
    );
}

fn plan(words: &str, requests: &str) -> Result<counters::Plan, String> {
    let requests: Vec<_> = requests.split(' ').collect();
    counters::plan(&requests, &definitions(words)).map_err(|error| error.to_string())
}

#[test]
fn a_plan_keeps_metrics_whole_where_that_is_free() {
    let words = "TA_A TA_B TA_C TA_D AB=TA_A/TA_B AC=TA_A/TA_C BD=TA_B/TA_D CD=TA_C/TA_D";
    let shown =
        |requests| plan(words, requests).map(|plan| (plan.to_string(), plan.split)).unwrap();
    assert_eq!(shown("AC BD"), ("pmc: TA_A TA_C AC\npmc: TA_B TA_D BD\n".into(), vec![]));
    assert_eq!(shown("AB AC"), ("pmc: TA_A TA_B AB\npmc: TA_A TA_C AC\n".into(), vec![]));
    assert_eq!(
        shown("AB AC CD"),
        ("pmc: TA_A TA_B AB\npmc: TA_C TA_D CD\n".into(), vec!["AC".into()])
    );
    assert_eq!(shown("TA_A[0] TA_A[1],TA_B").0, "pmc: TA_A TA_B\n");
}

#[test]
fn an_accumulator_takes_two_registers_and_stays_with_its_metric() {
    let words = format!("{WORDS} SQ_A SQ_B SQ_C SQ_D SQ_E SQ_F SQ_B_LEVEL GL2C_X");
    let passes = |requests| plan(&words, requests).unwrap().to_string();
    assert_eq!(passes("Latency SQ_A SQ_B SQ_C SQ_D SQ_E").lines().count(), 1);
    assert_eq!(
        passes("Latency SQ_A SQ_B SQ_C SQ_D SQ_E SQ_F"),
        "pmc: Latency SQ_A SQ_B SQ_C SQ_D SQ_E\npmc: SQ_F\n"
    );
    assert_eq!(
        passes("SQ_LEVEL SQ_ACCUM_PREV_HIRES SQ_A SQ_B_LEVEL SQ_ACCUM_PREV_HIRES"),
        "pmc: SQ_A SQ_LEVEL SQ_ACCUM_PREV_HIRES\npmc: SQ_B_LEVEL SQ_ACCUM_PREV_HIRES\n"
    );
    assert_eq!(passes("SQ_LEVEL_ACCUM SQ_LEVEL_ACCUM_LOW_RES").lines().count(), 2);
    for (request, message) in [
        ("x=accumulate(TA_BUSY,HIGH_RES)", "only SQ accumulates"),
        ("GL2C_X", "limit of block GL2C"),
        ("Latnecy", "nearest: Latency"),
    ] {
        assert!(plan(&words, request).unwrap_err().contains(message), "{request}");
    }
}

#[test]
fn two_forms_of_one_counter_never_share_a_pass() {
    let words = format!(
        "{WORDS} Level=reduce(SQ_LEVEL,sum) Coarse=accumulate(SQ_LEVEL,LOW_RES) \
         Also=accumulate(SQ_LEVEL,HIGH_RES)/2 Both=accumulate(SQ_LEVEL,HIGH_RES)/SQ_LEVEL"
    );
    for (requests, expected) in [
        ("Latency SQ_LEVEL", "pmc: Latency\npmc: SQ_LEVEL\n"),
        ("Latency Level Coarse Also", "pmc: Latency Also\npmc: Level\npmc: Coarse\n"),
        ("Latency SQ_LEVEL_ACCUM", "pmc: SQ_LEVEL SQ_ACCUM_PREV_HIRES\npmc: Latency\n"),
    ] {
        let found = plan(&words, requests).unwrap();
        let sorted = |text: &str| text.lines().map(String::from).collect::<BTreeSet<_>>();
        assert_eq!(sorted(&found.to_string()), sorted(expected));
        assert_eq!(found.lower_bound, found.passes.len());
    }
    assert!(plan(&words, "Both").unwrap_err().contains("two forms of one"));
}

#[test]
fn a_plan_for_a_radeon_has_its_blocks() {
    let words = "GL2C_HIT GL2C_MISS GL2C_A GL2C_B GL2C_C SQ_A";
    for target in ["gfx1030", "gfx1151", "gfx1201"] {
        let yaml = yaml(words).replace("gfx942", target);
        let definitions = Definitions::read(yaml.as_bytes(), target).unwrap();
        let plan = counters::plan(&["L2CacheHit GL2C_A GL2C_B GL2C_C SQ_A"], &definitions).unwrap();
        assert_eq!(plan.to_string(), "pmc: GL2C_HIT GL2C_MISS GL2C_A GL2C_B SQ_A\npmc: GL2C_C\n");
    }
}

proptest! {
    #![proptest_config(crate::support::seeded(64))]

    /// Passes of eight registers are filled to the brim with metrics, which are then shuffled.
    #[test]
    fn a_plan_finds_a_perfect_fit(
        sizes in prop::collection::vec(prop::sample::select(vec![&[3, 3, 2][..], &[5, 3], &[4, 2, 2], &[6, 2], &[4, 3, 1]]), 1..7)
            .prop_flat_map(|passes| Just(passes.concat()).prop_shuffle()),
    ) {
        let (mut words, mut requests) = (String::new(), Vec::new());
        for (metric, &size) in sizes.iter().enumerate() {
            let counters: Vec<_> = (0..size).map(|counter| format!("SQ_{metric}_{counter}")).collect();
            words += &format!("{} M{metric}={} ", counters.join(" "), counters.join("+"));
            requests.push(format!("M{metric}"));
        }
        let plan = plan(&words, &requests.join(" ")).unwrap();
        let fewest = sizes.iter().sum::<usize>() / 8;
        prop_assert_eq!((plan.passes.len(), plan.lower_bound, plan.split.len()), (fewest, fewest, 0));
    }
}
