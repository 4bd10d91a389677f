//! The hottest functions and source lines.

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use super::{Frame, Function, Profile, file_name, interner::Interner};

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
        let (mut times, rows) = self.function_rows();
        let mut last_counted_in = vec![None; times.len()];
        for (stack, total) in self.totals.iter().enumerate() {
            let time = total.time();
            for (depth, frame) in self.frames(total).enumerate() {
                let row = rows[frame.function as usize];
                if depth == 0 {
                    times[row].self_time += time;
                }
                if last_counted_in[row].replace(stack) != Some(stack) {
                    times[row].total_time += time;
                }
            }
        }
        let mut on_a_stack = last_counted_in.iter().map(Option::is_some);
        times.retain(|_| on_a_stack.next() == Some(true));
        times.sort_by_key(|time| (Reverse((time.self_time, time.total_time)), time.name));
        times
    }

    /// Empty rows, and the row of each function. In a sum of profiles, one function can be in
    /// several copies of a module, or in none.
    fn function_rows(&self) -> (Vec<FunctionTime<'_>>, Vec<usize>) {
        let modules: Vec<_> = self.modules.iter().map(|module| file_name(&module.path)).collect();
        let placed =
            self.functions.iter().filter_map(|it| Some((&*it.name, modules[it.module? as usize])));
        let homes: HashMap<_, _> = placed.collect();
        let mut keys = Interner::default();
        let rows = self.functions.iter().map(|Function { name, module }| {
            let module =
                module.map(|id| modules[id as usize]).or_else(|| homes.get(&**name).copied());
            keys.intern((&**name, module.unwrap_or(""))) as usize
        });
        let rows = rows.collect();
        let empty = |(name, module)| FunctionTime {
            name,
            module,
            self_time: Duration::ZERO,
            total_time: Duration::ZERO,
        };
        (keys.values.into_iter().map(empty).collect(), rows)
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
        let mut by_line = HashMap::<_, Duration>::new();
        for (frame, time) in by_frame {
            if let Some(line) = frame.line {
                *by_line.entry((line, self.name(frame.function))).or_default() += time;
            }
        }
        let mut times: Vec<_> = (by_line.into_iter())
            .map(|(((file, line), function), self_time)| LineTime {
                file: &self.files[file as usize],
                line,
                function,
                self_time,
            })
            .collect();
        times.sort_by_key(|time| (Reverse(time.self_time), time.file, time.line, time.function));
        times
    }
}
