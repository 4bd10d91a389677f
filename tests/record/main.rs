//! `sigring record` on real programs: on both clocks, and as an unprivileged user too.
#![cfg(sampler)]

mod accuracy;
mod delivery;
mod fixture;
mod hard_to_reach;
mod harmless;
mod labels;
mod linking;
mod manual;
mod manual_scripts;
mod names;
mod outputs;
mod preload;
mod python;
mod readme;
mod recorder;
mod refusals;
mod run;
mod sandboxes;
mod schedule;
mod stacks;
mod surroundings;
mod wall;
mod whole_stacks;

use sigring_test_support as support;
