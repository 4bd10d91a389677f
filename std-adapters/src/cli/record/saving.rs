//! What the command does with each profile as it comes.

use std::{fs, io};

use indicatif::{ProgressBar, ProgressStyle};
use sigring::{
    profile::{Output, OutputError, Profile},
    sampler::Update,
};

use super::report;
use crate::terminal;

pub struct Saver<'a> {
    outputs: &'a [Output],
    /// How many intervals stay on the disk.
    keep: Option<u64>,
    /// It draws only on a terminal.
    naming: Option<ProgressBar>,
    pub has_failed: bool,
}

impl<'a> Saver<'a> {
    pub fn new(outputs: &'a [Output], keep: Option<u64>) -> Self {
        Self { outputs, keep, naming: None, has_failed: false }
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
        let numbered = |number| Vec::from_iter(self.outputs.iter().map(|it| it.interval(number)));
        let expired = self.keep.and_then(|keep| number.checked_sub(keep)).filter(|old| *old > 0);
        let (saved, expired) =
            (Output::save_all(&numbered(number), profile), expired.map(numbered));
        for (index, outcome) in saved.into_iter().enumerate() {
            match (outcome, &expired) {
                (Err(error), _) => self.fail(error),
                // Somebody may have moved it away already.
                (Ok(()), Some(expired)) => drop(fs::remove_file(expired[index].path())),
                (Ok(()), None) => {}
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
