//! How the stacks end, and what to do about those that are cut.

use hashbrown::HashMap;
use sigring_probe::shm::record::MAX_FRAMES;
use sigring_profile::Coverage;

use crate::collector::event::{Ending, Frame, Sample};

/// The share of the time in cut stacks that needs no warning.
const TOLERANCE: f64 = 0.05;
const PLACES_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum CutSite {
    Limit,
    /// In code that has no rules.
    Module(u32),
    /// In code whose rules do not hold.
    BadRule(u32),
    Jit,
    Unknown,
}

#[derive(Default)]
pub struct Truncation {
    by_frame_pointer: u64,
    too_deep: u64,
    without_rule: u64,
    nanos: u64,
    cut_nanos: HashMap<CutSite, u64>,
}

impl Truncation {
    pub fn add(&mut self, sample: &Sample<'_>, samples: u64) {
        self.nanos += samples * sample.nanos;
        let outermost = sample.frames.iter().rfind(|it| !matches!(it, Frame::Python { .. }));
        let (count, place) = match (sample.ending, outermost) {
            (Ending::Whole, _) => return,
            (Ending::WholeByFramePointer, _) => return self.by_frame_pointer += samples,
            (Ending::TooDeep, _) => (&mut self.too_deep, CutSite::Limit),
            (Ending::BadRule, Some(Frame::Module { module, .. })) => {
                (&mut self.without_rule, CutSite::BadRule(*module))
            }
            (_, Some(Frame::Module { module, .. })) => {
                (&mut self.without_rule, CutSite::Module(*module))
            }
            (_, Some(Frame::Jit { .. })) => (&mut self.without_rule, CutSite::Jit),
            _ => (&mut self.without_rule, CutSite::Unknown),
        };
        *count += samples;
        *self.cut_nanos.entry(place).or_default() += samples * sample.nanos;
    }

    pub fn account(&self, coverage: &mut Coverage, name_of: impl Fn(u32) -> String) {
        coverage.by_frame_pointer = self.by_frame_pointer;
        coverage.too_deep = self.too_deep;
        coverage.without_unwind_data = self.without_rule;
        coverage.remarks.extend(self.remark("time", name_of));
    }

    /// `what` is the time that the samples stand for.
    pub fn remark(&self, what: &str, name_of: impl Fn(u32) -> String) -> Option<String> {
        let share = |nanos: u64| nanos as f64 / self.nanos.max(1) as f64;
        let cut = share(self.cut_nanos.values().sum());
        if cut <= TOLERANCE {
            return None;
        }
        let mut places: Vec<_> =
            self.cut_nanos.iter().map(|(place, nanos)| (*nanos, *place)).collect();
        places.sort_unstable_by(|a, b| b.cmp(a));
        places.retain(|(nanos, _)| share(*nanos) >= cut / 20.0);
        let mut remedies = Vec::new();
        let named = places.iter().take(PLACES_NAMED).map(|(nanos, place)| {
            let (end, remedy) = match place {
                CutSite::Limit => (format!("at the limit of {MAX_FRAMES} frames"), "The innermost frames of a deep stack are kept"),
                CutSite::Module(module) => (
                    format!("in {}", name_of(*module)),
                    "Build a module with -fasynchronous-unwind-tables or -fno-omit-frame-pointer, and give its assembly .cfi directives",
                ),
                CutSite::BadRule(module) => (
                    format!("at a rule in {} that leads to no caller", name_of(*module)),
                    "Such rules come from hand-written assembly, an interpreter or a coroutine's first frame, and no compiler option changes them",
                ),
                CutSite::Jit => (
                    "in generated code".into(),
                    "Have the runtime keep frame pointers, as java does with -XX:+PreserveFramePointer",
                ),
                CutSite::Unknown => ("in no known mapping".into(), "Code that is loaded later is found only if /proc is mounted"),
            };
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
            format!("{:.1}% {end}", 100.0 * share(*nanos))
        });
        let named = named.collect::<Vec<_>>().join(", ");
        Some(format!(
            "{:.1}% of the {what} is in cut stacks. They end: {named}. {}",
            100.0 * cut,
            remedies.join(". ")
        ))
    }
}
