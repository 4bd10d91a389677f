//! The hottest functions and source lines.

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use super::{Frame, Profile, file_name};

/// The time spent in a function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionTime<'a> {
    /// Its name.
    pub name: &'a str,
    /// The file name of its executable or library, or empty if that is unknown.
    pub module: &'a str,
    /// In its own code, without what is inlined into it.
    pub self_time: Duration,
    /// With it anywhere on the stack. Recursion counts once.
    pub total_time: Duration,
}

/// The time spent on a source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LineTime<'a> {
    /// The source file, as the debug data names it.
    pub file: &'a str,
    /// From 1.
    pub line: u32,
    /// The function that the line is in.
    pub function: &'a str,
    /// On the line itself, without its calls.
    pub self_time: Duration,
}

impl Profile {
    /// Every function, by self time and then total time, hottest first.
    pub fn functions(&self) -> Vec<FunctionTime<'_>> {
        let mut times: Vec<_> = (self.functions.iter())
            .map(|function| FunctionTime {
                name: &function.name,
                module: function.module.map_or("", |id| file_name(&self.modules[id as usize].path)),
                self_time: Duration::ZERO,
                total_time: Duration::ZERO,
            })
            .collect();
        let mut last_counted_in = vec![None; times.len()];
        for (stack, total) in self.totals.iter().enumerate() {
            for (depth, frame) in self.frames(total).enumerate() {
                let function = frame.function as usize;
                if depth == 0 {
                    times[function].self_time += total.time();
                }
                if last_counted_in[function].replace(stack) != Some(stack) {
                    times[function].total_time += total.time();
                }
            }
        }
        times.sort_by_key(|time| (Reverse((time.self_time, time.total_time)), time.name));
        times
    }

    /// Every source line that was running when a sample was taken, hottest first. Code without debug
    /// data has none.
    pub fn lines(&self) -> Vec<LineTime<'_>> {
        let mut by_frame = HashMap::<Frame, Duration>::new();
        for total in &self.totals {
            if let Some(innermost) = self.frames(total).next() {
                *by_frame.entry(*innermost).or_default() += total.time();
            }
        }
        let mut times: Vec<_> = (by_frame.into_iter())
            .filter_map(|(frame, self_time)| {
                let (file, line) = frame.line?;
                let function = &self.functions[frame.function as usize].name;
                Some(LineTime { file: &self.files[file as usize], line, function, self_time })
            })
            .collect();
        times.sort_by_key(|time| (Reverse(time.self_time), time.file, time.line));
        times
    }
}
