//! A PC-sampling profiler for Cortex-M. SysTick samples the interrupted address, and the main loop
//! prints each task's share of the time. It exits with a failure unless that is the known split.
#![no_std]
#![no_main]

mod exit;
mod sampler;
mod work;

use cortex_m::peripheral::{Peripherals, syst::SystClkSource};
use cortex_m_rt::entry;
use cortex_m_semihosting::{debug, hprintln};
use exit::exit;
use sampler::{CODE, ELSEWHERE, HOT_SPOTS, TIMELINE};
use work::TASKS;

const SAMPLES: u32 = 5000;
/// In clock cycles. Each round lengthens it by another amount, since any fixed period falls into
/// step with the tasks at some length of the handler.
const PERIOD: u32 = 900;

#[entry]
fn main() -> ! {
    let mut publisher = CODE.publisher().unwrap();
    for (id, task) in (0..).zip(&TASKS) {
        assert!(publisher.insert(task.code(id)).is_ok());
    }
    publisher.publish().unwrap();

    let mut timer = Peripherals::take().unwrap().SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(PERIOD - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();

    let mut timeline = TIMELINE.consumer().unwrap();
    let mut samples = [0u32; TASKS.len() + 1];
    let mut collect = || {
        while let Some(task) = timeline.pop() {
            samples[usize::from(task)] += 1;
        }
        samples.iter().sum::<u32>()
    };
    let mut extra = 0;
    while collect() < SAMPLES {
        extra = (extra + 83) % 217;
        timer.set_reload(PERIOD + extra);
        for task in &TASKS {
            task.run();
            collect();
        }
        // Republishing under the handler, as firmware that loads code would.
        publisher.publish().unwrap();
    }
    cortex_m::interrupt::disable();
    let total = collect();

    let in_tasks = total - samples[ELSEWHERE as usize];
    hprintln!("{} samples, {} of them in the tasks", total, in_tasks);
    for (task, count) in TASKS.iter().zip(samples) {
        let permille = count * 1000 / in_tasks;
        hprintln!("  {}: {}.{}%", task.name, permille / 10, permille % 10);
        assert!(permille.abs_diff(task.percent * 10) <= 10, "that is over a point off");
    }
    for entry in HOT_SPOTS.iter() {
        samples[entry.index as usize] -= entry.count as u32;
    }
    assert!(samples == [0; 4], "the tally and the ring disagree");
    assert!(HOT_SPOTS.dropped() + TIMELINE.dropped() == 0, "samples were dropped");
    exit(debug::EXIT_SUCCESS)
}
