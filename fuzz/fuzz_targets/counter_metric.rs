//! Any lines as metrics, and after a line of dashes any text as their definitions. What is accepted
//! has a finite value or none, the same in brackets, and a plan no shorter than its bound.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use sigring::{
    counters::{Definitions, Device, Filter, metrics, plan, read_csv},
    store::Store,
};

const CSV: &str = "Index,KernelName,BeginNs,EndNs,H[0],H[1],M_sum,SQ_WAVES,SQ_INSTS_VALU,SQ_LEVEL,\
                   SQ_ACCUM_PREV_HIRES\n0,a,1,9,1,2,3,4,5,6,7\n1,a,,,8,,0,nan,1,2,3\n2,b,1,1,0,0,0,0,0,0,0\n";

static STORE: LazyLock<Store> = LazyLock::new(|| {
    let store = Store::temporary().unwrap();
    read_csv(&store, CSV.as_bytes(), 0).unwrap();
    store
});
static USUAL: LazyLock<Definitions> = LazyLock::new(|| {
    Definitions::read(&include_bytes!("../../examples/definitions.yaml")[..], "gfx942").unwrap()
});

fuzz_target!(|text: &str| {
    let (requests, definitions) = match text.split_once("\n---\n") {
        None => (text, USUAL.clone()),
        Some((requests, yaml)) => match Definitions::read(yaml.as_bytes(), "gfx942") {
            Ok(definitions) => (requests, definitions),
            Err(error) => return assert!(!error.to_string().is_empty()),
        },
    };
    let requests: Vec<_> = requests.lines().map(String::from).collect();
    if let Ok(plan) = plan(&requests, &definitions) {
        assert!(plan.passes.len() >= plan.lower_bound && plan.lower_bound >= 1);
    }

    let answer = |requests: &[String]| {
        metrics(&STORE, requests, &definitions, &Device::default(), &Filter::default())
    };
    let Ok(found) = answer(&requests) else { return };
    for metric in found.kernels.iter().flat_map(|kernel| &kernel.metrics) {
        assert!(metric.value.is_none_or(|value| value.is_finite() && metric.missing.is_empty()));
    }
    let bracketed = requests.iter().map(|request| match request.split_once('=') {
        Some((name, expression)) => format!("{name}=({expression})"),
        None => request.clone(),
    });
    match answer(&bracketed.collect::<Vec<_>>()) {
        Ok(again) => assert_eq!(again, found),
        Err(error) => assert!(error.to_string().contains(" over "), "{error}"),
    }
});
