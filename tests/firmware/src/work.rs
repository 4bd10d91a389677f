//! What is profiled: three functions with the same loop, run 50, 30 and 20 parts in 100.

use core::hint::black_box;

use sigring_core::range::Range;

pub struct Task {
    pub name: &'static str,
    pub percent: u32,
    run: fn(u32),
    start: *const u8,
    end: *const u8,
}

macro_rules! task {
    ($name:ident, $percent:literal, $start:ident..$end:ident) => {{
        #[inline(never)]
        #[unsafe(link_section = concat!(".profiled.", stringify!($name)))]
        fn $name(rounds: u32) {
            for round in 0..rounds {
                black_box(round);
            }
        }
        unsafe extern "C" {
            static $start: u8;
            static $end: u8;
        }
        let (start, end) = (&raw const $start, &raw const $end);
        Task { name: stringify!($name), percent: $percent, run: $name, start, end }
    }};
}

pub const TASKS: [Task; 3] = [
    task!(filter, 50, filter_start..filter_end),
    task!(control, 30, control_start..control_end),
    task!(report, 20, report_start..report_end),
];

impl Task {
    pub fn run(&self) {
        (self.run)(black_box(self.percent * 101));
    }

    pub fn code(&self, id: u64) -> Range {
        Range {
            start: self.start.addr() as u64,
            size: (self.end.addr() - self.start.addr()) as u64,
            id,
        }
    }
}
