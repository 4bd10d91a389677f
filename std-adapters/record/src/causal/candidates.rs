//! Picking targets from the samples.
//!
//! Making `main` faster always helps, and tells nobody anything. So a function is passed over if it
//! is on nearly every stack, or if nearly all its time lies in callees that are its own.

use std::cmp::Reverse;

use hashbrown::HashMap;
use sigring_profile::function_name::without_clone;

use super::target::SourceFrame;

/// Shares of all the CPU time.
const MIN_SHARE: f64 = 0.02;
const MAX_SHARE: f64 = 0.9;
/// A function's share that makes it a mere caller of others, or another's own callee.
const DOMINANT_SHARE: f64 = 0.8;
/// What is inlined from these is a part of its caller, to the reader.
const LIBRARY_FOLDERS: [&str; 5] =
    ["/rustc/", "/usr/include/", "/usr/lib/", "/.cargo/registry/", "/.rustup/"];

/// Functions from the root, each once.
type Stack<'a> = (Vec<&'a str>, f64);

/// The functions worth an experiment, the busiest first.
pub fn pick<'a>(stacks: &[(Vec<SourceFrame<'a>>, u64)]) -> Vec<&'a str> {
    let mut stacks: Vec<Stack<'a>> =
        stacks.iter().map(|(frames, nanos)| (functions(frames), *nanos as f64)).collect();
    let all: f64 = stacks.iter().map(|(_, time)| time).sum();
    let mut totals = HashMap::<&str, f64>::new();
    for (functions, time) in &stacks {
        functions.iter().for_each(|function| *totals.entry(function).or_default() += time);
    }
    totals.retain(|_, total| *total >= MIN_SHARE * all && *total > 0.0);
    let mut below = HashMap::<(&str, &str), f64>::new();
    for (functions, time) in &mut stacks {
        functions.retain(|function| totals.contains_key(function));
        for (depth, caller) in functions.iter().enumerate() {
            functions[depth + 1..]
                .iter()
                .for_each(|callee| *below.entry((caller, callee)).or_default() += *time);
        }
    }
    let is_narrow = |function: &str| totals[function] < MAX_SHARE * all;
    let mut delegated = HashMap::<&str, f64>::new();
    for (functions, time) in &stacks {
        for (depth, caller) in functions.iter().enumerate() {
            let is_own = |callee: &&str| {
                below[&(*caller, *callee)] >= DOMINANT_SHARE * totals[callee]
                    && (is_narrow(callee) || !is_narrow(caller))
            };
            if functions[depth + 1..].iter().any(is_own) {
                *delegated.entry(caller).or_default() += time;
            }
        }
    }
    let does_work = |function: &&str| {
        delegated.get(function).is_none_or(|time| *time < DOMINANT_SHARE * totals[function])
    };
    let mut picked: Vec<&str> = totals.keys().copied().filter(does_work).collect();
    // One that is everywhere stays if the others leave most of the time unexplained.
    let explained = stacks
        .iter()
        .filter(|(functions, _)| functions.iter().any(|it| picked.contains(it) && is_narrow(it)));
    if explained.map(|(_, time)| time).sum::<f64>() >= all / 2.0 {
        picked.retain(|function| is_narrow(function));
    }
    picked.sort_by_key(|function| (Reverse(totals[function] as u64), *function));
    picked
}

fn functions<'a>(frames: &[SourceFrame<'a>]) -> Vec<&'a str> {
    let is_librarys = |frame: &&SourceFrame<'_>| {
        frame.is_inlined
            && frame.line.is_none_or(|(file, _)| LIBRARY_FOLDERS.iter().any(|it| file.contains(it)))
    };
    let mut functions = Vec::new();
    for function in
        frames.iter().filter(|frame| !is_librarys(frame)).map(|frame| without_clone(frame.function))
    {
        if !functions.contains(&function) {
            functions.push(function);
        }
    }
    functions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(stacks: &[(&'static str, u64)]) -> Vec<&'static str> {
        let frame = |function| SourceFrame { function, line: None, is_inlined: false };
        pick(&Vec::from_iter(
            stacks.iter().map(|(stack, time)| (stack.split(';').map(frame).collect(), *time)),
        ))
    }

    #[test]
    fn callers_of_their_own_callees_and_a_callee_of_all_are_passed_over() {
        let stacks = [
            ("start;left;a;spin", 40),
            ("start;left;b;spin", 20),
            ("start;right;c;spin", 39),
            ("start;tiny", 1),
        ];
        assert_eq!(picked(&stacks), ["a", "c", "b"]);
    }

    #[test]
    fn a_caller_with_work_of_its_own_and_a_shared_callee_stay() {
        assert_eq!(
            picked(&[("main;a", 30), ("main;a;copy", 20), ("main;b;copy", 25), ("main;c", 25)]),
            ["a", "copy", "b", "c"]
        );
    }

    #[test]
    fn a_program_with_one_hot_function_has_that() {
        assert_eq!(picked(&[("main;run;hot", 97), ("main;run;other", 3)]), ["hot", "other"]);
        assert_eq!(picked(&[]), [""; 0]);
    }
}
