//! A thread's name, which can change at any time and costs a read of `/proc`.

use std::mem;

use super::task::Task;

/// A thread that runs is asked for its name again after this.
const BETWEEN_READS: u64 = 100_000_000;

pub struct ThreadName {
    /// Padded with zeros.
    pub bytes: [u8; 16],
    pub read_at: u64,
    has_run_since: bool,
}

impl ThreadName {
    pub fn new(bytes: [u8; 16], read_at: u64) -> Self {
        Self { bytes, read_at, has_run_since: false }
    }

    pub fn set(&mut self, bytes: [u8; 16], time: u64) {
        (self.bytes, self.read_at) = (bytes, time);
    }

    /// Reads it again if that is due. Another thread may name one that rests, most likely at a low `age`.
    pub fn renew(&mut self, task: &Task, now: u64, age: u64, has_run: bool) {
        let is_due = now.saturating_sub(self.read_at) > (age / 2).min(BETWEEN_READS);
        self.has_run_since |= has_run;
        if is_due && (mem::take(&mut self.has_run_since) || age < 10 * BETWEEN_READS) {
            self.set(task.name().unwrap_or(self.bytes), now);
        }
    }
}
