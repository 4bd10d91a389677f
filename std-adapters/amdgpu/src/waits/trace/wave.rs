//! One wave, checked against the code and run through the tracker.

use super::{
    code::{Code, Stall},
    format::{self, Executed, WaveFile},
    time,
};
use crate::{
    waitcnt::{Retired, Tracker},
    waits::{Error, WaveTime, file},
};

/// Operations kept per counter. The hardware has at most 63 in flight.
pub(super) const CAPACITY: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub row: u32,
    pub stall: u32,
}

pub(super) struct Wave {
    pub steps: Vec<Step>,
    pub cycles: u64,
    /// All but its waits.
    pub time: WaveTime,
    /// Whether rocprofv3 could not match all that the wave executed to the code.
    pub is_partial: bool,
}

impl Wave {
    /// Reads the whole wave before any of it counts, so that a bad one leaves no mark.
    pub fn parse(json: &str, code: &Code) -> Result<Self, Error> {
        file::check_size(json.len())?;
        let WaveFile { num_insts, num_stitched, wave } = format::parse(json)?;
        if wave.end < wave.begin {
            return Err(Error::Format(format!("ends at {}, before {}", wave.end, wave.begin)));
        }
        let locate = |mut executed: Executed| {
            let (_, _, stall, duration, line) = &mut executed;
            let row = code.row(*line);
            let row = row.ok_or_else(|| {
                Error::Format(format!("executes line {line}, which is not in code.json"))
            })?;
            // All of the time that these take is stall.
            if code.is_old && matches!(code.stalls[row as usize], Stall::Wait | Stall::Barrier) {
                *stall = (*duration).clamp(0, u32::MAX.into()) as u32;
            }
            Ok((executed, row))
        };
        let executed = wave.instructions.unwrap_or_default().into_iter().map(locate);
        let executed = executed.collect::<Result<Vec<_>, Error>>()?;
        Ok(Self {
            time: time::split(&executed, wave.begin, wave.end, code),
            steps: executed
                .into_iter()
                .map(|((_, _, stall, _, _), row)| Step { row, stall })
                .collect(),
            cycles: wave.end.abs_diff(wave.begin),
            is_partial: num_stitched.zip(num_insts).is_some_and(|(stitched, all)| stitched < all),
        })
    }

    /// Calls `on_wait` for each executed wait, with operations named by row. Returns how many the
    /// tracker dropped.
    pub fn replay(&self, code: &Code, mut on_wait: impl FnMut(Step, &[Retired])) -> u64 {
        let mut tracker = Tracker::<CAPACITY>::new();
        let mut retired = Vec::new();
        for &step in &self.steps {
            let instruction = &code.instructions[step.row as usize];
            tracker.step(instruction, step.row, |operation| retired.push(operation));
            if instruction.is_wait() {
                on_wait(step, &retired);
                retired.clear();
            }
        }
        tracker.dropped()
    }
}
