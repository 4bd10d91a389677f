//! What `mutate` adds to its copy of the core, so that one build holds every weakened ordering.

use core::sync::atomic::{AtomicBool, Ordering};
use std::{env, eprintln, format, sync::LazyLock};

/// The ordering that was `written` at `site`, unless `MUTANT` is `SITE ORDERING`. It also tells
/// when it first reaches a site.
pub(crate) fn ordering(site: usize, written: Ordering) -> Ordering {
    static REACHED: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];
    static MUTANT: LazyLock<Option<(usize, Ordering)>> = LazyLock::new(|| {
        let mutant = env::var("MUTANT").ok()?;
        let (site, name) = mutant.split_once(' ')?;
        let weaker = [Ordering::Relaxed, Ordering::Acquire, Ordering::Release, Ordering::AcqRel];
        Some((site.parse().ok()?, weaker.into_iter().find(|weak| format!("{weak:?}") == name)?))
    });
    if !REACHED[site].swap(true, Ordering::Relaxed) {
        eprintln!("reached {site}");
    }
    MUTANT.filter(|&(chosen, _)| chosen == site).map_or(written, |(_, weak)| weak)
}
