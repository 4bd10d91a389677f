//! Each sample with its time, and when threads and processes began and ended. Times are nanoseconds
//! since the profile's start.

/// Samples and changes together. The viewer holds a whole file as one string, which a browser
/// limits to about 512 MB.
const MAX_ENTRIES: usize = 4_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub thread: u32,
    pub call: u32,
    pub at: u64,
    pub nanos: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// By its id in the profile.
    Thread(u32),
    /// By its pid.
    Process(u32),
}

/// A start or an end.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub subject: Subject,
    pub is_start: bool,
    pub at: u64,
}

// The manual states this cost.
const _: () = assert!(size_of::<Sample>() == 24 && size_of::<Change>() == 24);

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    pub samples: Vec<Sample>,
    pub changes: Vec<Change>,
    /// The time of the first entry that found no room.
    pub full_at: Option<u64>,
}

impl Timeline {
    pub fn add_sample(&mut self, sample: Sample) {
        if self.has_room(sample.at) {
            self.samples.push(sample);
        }
    }

    pub fn add_change(&mut self, change: Change) {
        if self.has_room(change.at) {
            self.changes.push(change);
        }
    }

    pub fn remark(&self) -> Option<String> {
        self.full_at.map(|at| {
            format!(
                "the timeline ends after {:.1} s, at its limit of {MAX_ENTRIES} entries. The other outputs \
                 hold the whole run. Sample a window, intervals or a lower rate",
                at as f64 / 1e9
            )
        })
    }

    fn has_room(&mut self, at: u64) -> bool {
        if self.samples.len() + self.changes.len() >= MAX_ENTRIES {
            self.full_at.get_or_insert(at);
        }
        self.full_at.is_none()
    }
}
