//! What the command does with each profile as it comes.

use std::io;

use indicatif::{ProgressBar, ProgressStyle};
use sigring::{
    profile::{Output, OutputError, Profile},
    sampler::{IntervalFiles, Update},
};

use super::report;
use crate::terminal;

pub struct Saver<'a> {
    outputs: &'a [Output],
    /// Those of each output.
    intervals: Vec<IntervalFiles>,
    /// It draws only on a terminal.
    naming: Option<ProgressBar>,
    pub has_failed: bool,
}

impl<'a> Saver<'a> {
    pub fn new(outputs: &'a [Output], keep: Option<u64>) -> Self {
        let intervals = outputs.iter().map(|it| IntervalFiles::new(it.clone(), keep)).collect();
        Self { outputs, intervals, naming: None, has_failed: false }
    }

    pub fn take(&mut self, update: Update<'_>) {
        if let Update::Naming { named, all, .. } = update {
            let bar = self.naming.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("naming {wide_bar} {pos}/{len} addresses");
                ProgressBar::new(all).with_style(style.expect("a valid template"))
            });
            return bar.set_position(named);
        }
        self.naming.take().inspect(ProgressBar::finish_and_clear);
        match update {
            Update::Interval { number, profile, .. } => self.save_interval(number, profile),
            Update::Whole(profile) => self.save_whole(profile),
            _ => {}
        }
    }

    fn save_interval(&mut self, number: u64, profile: &Profile) {
        let numbered = Vec::from_iter(self.outputs.iter().map(|it| it.interval(number)));
        for (index, outcome) in Output::save_all(&numbered, profile).into_iter().enumerate() {
            match outcome.map(|()| self.intervals[index].saved(number)) {
                Ok(others) if others.is_empty() => {}
                Ok(others) => terminal::diagnose(format_args!(
                    "older files that are named like this run's intervals stay: {}, up to {}",
                    others.len(),
                    others[others.len() - 1].display()
                )),
                Err(error) => self.fail(error),
            }
        }
    }

    fn save_whole(&mut self, profile: &Profile) {
        let saved = Output::save_all(self.outputs, profile);
        // With standard error closed there is nobody left to tell.
        let _ = report::write(profile, &mut io::stderr().lock());
        if saved.is_empty() {
            terminal::diagnose("for a flame graph, add -o FILE.svg");
        }
        for (output, outcome) in self.outputs.iter().zip(saved) {
            self.has_failed |= !terminal::tell_saved(output.path(), outcome);
        }
    }

    fn fail(&mut self, error: OutputError) {
        terminal::diagnose(format_args!("{:#}", anyhow::Error::from(error)));
        self.has_failed = true;
    }
}
