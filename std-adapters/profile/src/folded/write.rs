//! Writing folded stacks.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use super::{
    declaration, escaped,
    origin::{Evidence, Weights},
};
use crate::{
    Profile, ValueType,
    model::{MAX_THREAD_NAME, add_to},
};

/// Sorted, with each stack once.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let functions: Vec<_> = profile.functions.iter().map(|it| escaped(&it.name, false)).collect();
    let mut lines = BTreeMap::<String, u64>::new();
    for total in profile.totals() {
        let thread = escaped(&profile.threads[total.thread as usize].name, true);
        let mut names: Vec<_> =
            profile.frames(total.call).map(|it| &*functions[it.function as usize]).collect();
        names.push(&thread);
        names.reverse();
        add_to(lines.entry(names.join(";")).or_default(), total.value);
    }
    let mut evidence = Evidence::default();
    for (stack, weight) in &mut lines {
        if profile.value_type().is_time() {
            *weight = weight.saturating_add(500) / 1000;
        }
        evidence.add(stack, *weight);
    }
    // A usual recording needs no declaration, and so has no line that could surprise a script.
    let first_thread = lines.keys().next().and_then(|stack| stack.find(';'));
    let is_evident = *profile.value_type() == ValueType::cpu()
        && evidence.weights() == Weights::Microseconds
        && first_thread.is_some_and(|len| len <= MAX_THREAD_NAME);
    if !is_evident && !lines.is_empty() {
        writeln!(out, "{}", declaration::line(profile.value_type()))?;
    }
    lines.iter().try_for_each(|(stack, weight)| writeln!(out, "{stack} {weight}"))
}
