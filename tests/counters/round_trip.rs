//! Exports and summaries of stores with awkward contents.

use proptest::prelude::*;
use sigring::counters::Filter;

use super::*;

fn store_of(rows: &[(&str, &str, f64)]) -> Store {
    let store = Store::temporary().unwrap();
    for (&(kernel, counter, value), id) in rows.iter().zip(0..) {
        let dispatch = Dispatch::new(id, store.kernel(kernel).unwrap());
        store.append(&dispatch, &[(store.counter(counter).unwrap(), value)]).unwrap();
    }
    store
}

#[test]
fn names_are_not_formulas_and_values_are_not_integers() {
    let csv = exported(&store_of(&[("=1+1", "@\"A\"", 3.0)]));
    assert!(csv.lines().nth(1).unwrap().starts_with(r#"0,"'=1+1","'@""A""",3.0,"#), "{csv}");
}

#[test]
fn a_summary_is_exact_sorted_and_filtered() {
    let store = store_of(&[
        ("b", "X[10]", 1e16),
        ("b", "X[10]", 1.0),
        ("b", "X[10]", -1e16),
        ("b", "X[10]", f64::NAN),
        ("b", "X[10]", 1.0),
        ("b", "X[2]", 1.0),
        ("A", "Y", 1.0),
    ]);
    let summary = counters::summarize(&store, &Filter::default()).unwrap();
    let x = &summary.kernels[1].counters[1];
    assert_eq!((x.count, x.non_finite, x.sum, x.mean, x.min, x.max), (4, 1, 2.0, 0.5, -1e16, 1e16));

    let passing = |filter| {
        let kernels = counters::summarize(&store, &filter).unwrap().kernels;
        let names =
            kernels.iter().flat_map(|k| k.counters.iter().map(|c| k.name.clone() + &c.name));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(passing(Filter::default()), "AY bX[2] bX[10]");
    assert_eq!(passing(Filter::default().kernel("a")), "AY");
    assert_eq!(passing(Filter::default().counter("y").counter("[2")), "AY bX[2]");
    assert_eq!(passing(Filter::default().kernel("B").counter("y")), "");
}

proptest! {
    #![proptest_config(crate::support::seeded(256))]

    #[test]
    fn any_store_imports_back_from_its_export(rows in prop::collection::vec(
        ("[-=+@'\",;# \t\r\n\0\u{feff}aé]{0,5}", "[-='\", \rA]{1,4}", prop::num::f64::ANY, any::<[u64; 2]>()),
        0..8,
    )) {
        let store = Store::temporary().unwrap();
        for (kernel, counter, value, [id, start]) in rows {
            let dispatch = Dispatch::new(id, store.kernel(&kernel).unwrap()).with(Detail::Start, start);
            store.append(&dispatch, &[(store.counter(&counter).unwrap(), value)]).unwrap();
        }
        prop_assert_eq!(values_in(exported(&store)), values(&store));
    }
}
