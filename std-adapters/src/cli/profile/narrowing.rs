//! The options that keep a part of a profile.

use std::collections::BTreeMap;

use anyhow::ensure;
use sigring::profile::Profile;

/// How many names an error offers in place of one that matches nothing.
const SUGGESTIONS: usize = 5;

#[derive(clap::Args)]
#[command(next_help_heading = "Narrowing")]
pub struct Narrowing {
    /// Keep the threads with this name or id, or else with this in their name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Keep the samples with this label; repeat it for more values of a key, or to require more keys
    #[arg(long = "label", value_name = "KEY[=VALUE]")]
    labels: Vec<String>,
    /// Keep the stacks that hold this function, or else any with this in its name, and show its callers and callees
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
}

impl Narrowing {
    /// Fails if an option leaves nothing.
    pub fn apply(&self, mut profile: Profile) -> anyhow::Result<Profile> {
        if let Some(thread) = &self.thread {
            let threads = profile.threads();
            let names =
                threads.iter().filter(|it| !it.name.is_empty()).map(|it| it.name.to_owned());
            let offer = offer("the busiest are", names);
            profile = profile.only_thread(thread);
            ensure!(!profile.is_empty(), "no thread matches `{thread}`; {offer}");
        }
        let mut values_by_key = BTreeMap::<_, Vec<_>>::new();
        for label in &self.labels {
            let (key, value) =
                label.split_once('=').map_or((&**label, None), |it| (it.0, Some(it.1)));
            values_by_key.entry(key).or_default().push(value);
        }
        for (key, values) in values_by_key {
            let mut labels = profile.labels();
            labels.sort_by_key(|it| (it.key != key, std::cmp::Reverse(it.total)));
            let offer =
                offer("there is", labels.iter().map(|it| format!("{}={}", it.key, it.value)));
            profile =
                profile.only_label(key, |it| values.contains(&None) || values.contains(&Some(it)));
            ensure!(!profile.is_empty(), "no sample has such a label `{key}`; {offer}");
        }
        if let Some(function) = &self.function {
            profile = profile.only_function(function);
            ensure!(profile.total() > 0, "no stack holds a function that matches `{function}`");
        }
        Ok(profile)
    }
}

fn offer(start: &str, names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.take(SUGGESTIONS).map(|name| format!("`{name:.60}`")).collect();
    if names.is_empty() {
        "the profile names none".into()
    } else {
        format!("{start} {}", names.join(", "))
    }
}
