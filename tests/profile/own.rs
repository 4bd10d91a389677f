//! A profile from the core's stack table, with this process's own addresses.

use std::{hint::black_box, time::Duration};

use sigring::{profile::ProfileBuilder, stack::StackTable};

#[inline(never)]
fn leaf() -> u32 {
    black_box(line!())
}

#[test]
fn a_stack_table_gets_names_lines_and_its_losses() {
    let table = StackTable::<64>::new();
    let (own, in_libc) = (leaf as fn() -> u32 as usize as u64, libc::qsort as *const () as u64);
    table.add_weighted(&[own, in_libc + 1, 16], 3).unwrap();
    assert!(table.add_weighted(&[own; 100], 2).is_none());

    let mut builder = ProfileBuilder::new();
    builder.add_table("worker", &table, Duration::from_millis(10));
    let profile = builder.finish();
    let stacks: Vec<_> =
        profile.stacks().map(|it| (it.thread, it.frames, it.time.as_millis())).collect();
    let (thread, frames, millis) = &stacks[0];
    assert_eq!((stacks.len(), *thread, *millis), (1, "worker", 30));
    assert_eq!(frames[..3], ["[unknown]", "qsort", "profile::own::leaf"]);
    assert!(profile.functions().iter().any(|it| it.name == "qsort" && it.module == "libc.so.6"));
    assert!(!profile.lines().is_empty() || !cfg!(debug_assertions));
    let coverage = profile.coverage();
    assert_eq!((coverage.samples, coverage.hz, coverage.lost), (3, 100, 2));
    assert_eq!(coverage.gaps(), ["a stack table was full, and refused a count of 2"]);
}
