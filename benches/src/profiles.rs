//! Large profiles to read.

use std::time::Duration;

use sigring::profile::{Format, ProfileBuilder};

const FUNCTIONS: usize = 20_000;
/// What each stack takes.
pub const STACK_TIME: Duration = Duration::from_millis(1);

/// A file with this many distinct stacks, of 16 to 40 frames. As in a real program, they share
/// their outer frames, and a function calls only a few others.
pub fn distinct_stacks(count: u64, format: Format) -> Vec<u8> {
    let names: Vec<_> = (0..FUNCTIONS).map(|n| format!("app::part{}::step{n}", n % 97)).collect();
    let (mut builder, mut random) = (ProfileBuilder::new(), fastrand::Rng::with_seed(1));
    for stack in 0..count {
        let mut frames = vec![0];
        for depth in 1..random.usize(16..=40) {
            // The stack's number picks its way through twelve of the levels.
            let choice = match depth {
                ..4 => 0,
                4..16 => (stack >> (2 * (depth - 4))) as usize % 4,
                _ => random.usize(..4),
            };
            frames.push((frames[depth - 1] * 4 + choice + 1) % FUNCTIONS);
        }
        builder.add_names("app", frames.iter().rev().map(|frame| &names[*frame]), 1, STACK_TIME);
    }
    let (profile, mut file) = (builder.finish(), Vec::new());
    assert_eq!(profile.stacks().count() as u64, count);
    profile.write(format, &mut file).expect("memory takes every write");
    file
}
