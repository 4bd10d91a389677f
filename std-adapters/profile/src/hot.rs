//! The hottest functions and source lines.

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use crate::{
    FrameKind, Inlined, Profile, file_name,
    interner::Interner,
    model::{Frame, Function, StackTotal, add_to},
};

/// A function's part of the selected value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionTime<'a> {
    /// Its name.
    pub name: &'a str,
    /// The file name of its executable or library, or empty if that is unknown.
    pub module: &'a str,
    /// Where its code comes from.
    pub kind: FrameKind,
    /// Whether the compiler put it into its callers.
    pub inlined: Inlined,
    /// In its own code, without what is inlined into it.
    pub self_value: u64,
    /// With it anywhere on the stack. Recursion counts once.
    pub total_value: u64,
    /// `self_value` as a duration, or zero if it is no time.
    pub self_time: Duration,
    /// `total_value` as a duration, or zero if it is no time.
    pub total_time: Duration,
}

/// A source line's part of the selected value.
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
    pub self_value: u64,
    /// That value as a duration, or zero if it is no time.
    pub self_time: Duration,
}

impl Profile {
    /// Every function, by its self value and then its total, hottest first.
    pub fn functions(&self) -> Vec<FunctionTime<'_>> {
        self.functions_in(self.totals())
    }

    pub(crate) fn functions_in(
        &self,
        totals: impl Iterator<Item = StackTotal>,
    ) -> Vec<FunctionTime<'_>> {
        let (mut times, rows) = self.function_rows();
        let mut last_counted_in = vec![None; times.len()];
        for total in totals {
            for (depth, frame) in self.frames(total.call).enumerate() {
                let row = rows[frame.function as usize];
                let inlined = Inlined::of(frame);
                let is_first = last_counted_in[row].is_none();
                times[row].inlined =
                    if is_first { inlined } else { times[row].inlined.and(inlined) };
                if depth == 0 {
                    add_to(&mut times[row].self_value, total.value);
                }
                if last_counted_in[row].replace(total.row) != Some(total.row) {
                    add_to(&mut times[row].total_value, total.value);
                }
            }
        }
        times.retain(|it| it.total_value > 0);
        for it in &mut times {
            it.self_time = self.value_type().time(it.self_value);
            it.total_time = self.value_type().time(it.total_value);
        }
        times.sort_by_key(|time| (Reverse((time.self_value, time.total_value)), time.name));
        times
    }

    /// Empty rows, and the row of each function. In a sum of profiles, one function can be in
    /// several copies of a module, or in none.
    fn function_rows(&self) -> (Vec<FunctionTime<'_>>, Vec<usize>) {
        let modules: Vec<_> = self.modules.iter().map(|module| file_name(&module.path)).collect();
        let in_modules =
            self.functions.iter().filter_map(|it| Some((&*it.name, modules[it.module? as usize])));
        let module_by_name: HashMap<_, _> = in_modules.collect();
        let (mut keys, mut times) = (Interner::default(), Vec::new());
        let rows = self.functions.iter().map(|function @ Function { name, module }| {
            let module = module
                .map(|id| modules[id as usize])
                .or_else(|| module_by_name.get(&**name).copied());
            let module = module.unwrap_or("");
            let row = keys.intern((&**name, module)) as usize;
            if row == times.len() {
                times.push(FunctionTime {
                    name,
                    module,
                    kind: self.kind(function),
                    inlined: Inlined::Never,
                    self_value: 0,
                    total_value: 0,
                    self_time: Duration::ZERO,
                    total_time: Duration::ZERO,
                });
            }
            row
        });
        let rows = rows.collect();
        (times, rows)
    }

    /// Every source line that was running when a sample was taken, hottest first. Code without debug
    /// data has none.
    pub fn lines(&self) -> Vec<LineTime<'_>> {
        let mut by_frame = HashMap::<Frame, u64>::new();
        for total in self.totals() {
            if let Some(innermost) = self.frames(total.call).next() {
                add_to(by_frame.entry(*innermost).or_default(), total.value);
            }
        }
        let mut by_line = HashMap::<_, u64>::new();
        for (frame, value) in by_frame {
            if let Some(line) = frame.line {
                add_to(by_line.entry((line, self.name(frame.function))).or_default(), value);
            }
        }
        let mut times: Vec<_> = (by_line.into_iter())
            .map(|(((file, line), function), self_value)| LineTime {
                file: self.string(file),
                line,
                function,
                self_value,
                self_time: self.value_type().time(self_value),
            })
            .collect();
        times.sort_by_key(|time| (Reverse(time.self_value), time.file, time.line, time.function));
        times
    }
}
