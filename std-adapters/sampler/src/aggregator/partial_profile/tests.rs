//! What a profile keeps once it has reached its limits.

use sigring_profile::{Clock, Coverage, Profile};

use super::*;
use crate::collector::event::Ending;

/// Each sample is a thread's number, and the lines of its frames from the innermost.
fn profile(samples: impl IntoIterator<Item = (u8, Vec<u32>)>) -> Profile {
    let mut partial = PartialProfile::new(Limits { threads: 4, calls: 6, label_values: 4 }, false);
    let started = SystemTime::now();
    let process = &Process { pid: 1, local_pid: 1, name: [0; 16], started, inherited_map: None };
    let python = (0..100).map(|id| (id, [format!("f{id}").into(), "".into()])).collect();
    let names = Names { python, ..Names::default() };
    for (thread, functions) in samples {
        let frames = functions.iter().map(|id| Frame::Python { function: Some(*id), line: 0 });
        let (frames, tid) = (&Vec::from_iter(frames), thread.into());
        let (thread_name, ending) = ([b'0' + thread; 16], Ending::Whole);
        let sample =
            Sample { process, tid, thread_name, time: 0, nanos: 1, frames, ending, labels: &[] };
        partial.add(&sample, 1, &names);
    }
    partial.builder.finish(Coverage::new(Clock::Unknown, 0))
}

#[test]
fn a_stack_that_came_before_the_tree_was_full_keeps_its_callers() {
    let stacks = [vec![2, 1], vec![3, 1], vec![7, 6, 5, 4], vec![8, 1], vec![2, 1], vec![3, 1]];
    let profile = profile(stacks.map(|stack| (1, stack)));
    let total =
        |name| profile.functions().iter().find(|it| it.name == name).map(|it| it.total_value);
    assert_eq!(
        ["f1", "f2", "f3", "f8", OTHER_STACKS].map(total),
        [Some(4), Some(2), Some(2), None, Some(1)]
    );
}

#[test]
fn threads_with_names_of_their_own_are_bounded_too() {
    let profile = profile((1..=50).map(|thread| (thread, vec![1])));
    let threads = profile.threads();
    assert_eq!((threads.len(), threads[0].name), (9, "[other threads]"));
}
