//! The options that keep, drop and fold frames. Their names and their order of effect are pprof's.

use regex_lite::Regex;
use sigring::profile::Profile;

#[derive(clap::Args)]
#[command(
    next_help_heading = "Filters, whose REGEX is tried on each frame's function, source file and module"
)]
pub struct Filters {
    /// Keep the stacks in which a frame matches
    #[arg(long, value_name = "REGEX")]
    focus: Option<Regex>,
    /// Drop the stacks in which a frame matches
    #[arg(long, value_name = "REGEX")]
    ignore: Option<Regex>,
    /// Remove the frames that match, and count them as their callers
    #[arg(long, value_name = "REGEX")]
    hide: Option<Regex>,
    /// Remove the frames that do not match
    #[arg(long, value_name = "REGEX")]
    show: Option<Regex>,
    /// Start each stack at its outermost frame that matches
    #[arg(long, value_name = "REGEX")]
    show_from: Option<Regex>,
    /// Count inlined functions as the function that they were put into
    #[arg(long, visible_alias = "noinlines")]
    fold_inlined: bool,
    /// Show a function once in a stack, without the calls through which it reached itself
    #[arg(long)]
    fold_recursion: bool,
}

type Filter = fn(Profile, &dyn Fn(&str) -> bool) -> Profile;

impl Filters {
    /// Also names the option after which nothing was left.
    pub fn apply(&self, mut profile: Profile) -> (Profile, Option<String>) {
        let filters: [(&str, &Option<Regex>, Filter); 5] = [
            ("focus", &self.focus, |profile, pattern| profile.focus(pattern)),
            ("ignore", &self.ignore, |profile, pattern| profile.ignore(pattern)),
            ("hide", &self.hide, |profile, pattern| profile.hide(pattern)),
            ("show", &self.show, |profile, pattern| profile.show(pattern)),
            ("show-from", &self.show_from, |profile, pattern| profile.show_from(pattern)),
        ];
        for (option, regex, filter) in filters {
            let Some(regex) = regex.as_ref().filter(|_| !profile.is_empty()) else { continue };
            profile = filter(profile, &|text| regex.is_match(text));
            if profile.is_empty() {
                return (profile, Some(format!("--{option} `{regex}` leaves no stack")));
            }
        }
        if self.fold_inlined {
            profile = profile.fold_inlined();
        }
        if self.fold_recursion {
            profile = profile.fold_recursion();
        }
        (profile, None)
    }
}
