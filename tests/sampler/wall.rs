//! Waiting time in this process.

use std::{
    hint::black_box,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use sigring::sampler::{Labels, Sampler};

use crate::{burn, on_each_clock, seconds_in};

#[inline(never)]
fn wait_for_message(inbox: &mpsc::Receiver<()>) {
    black_box(inbox.recv().is_ok());
}

#[inline(never)]
fn nap() -> f64 {
    let start = Instant::now();
    thread::sleep(Duration::from_millis(300));
    start.elapsed().as_secs_f64()
}

#[test]
fn waits_have_their_stacks_and_labels_also_from_before_the_start() {
    on_each_clock(|options| {
        let (outbox, inbox) = mpsc::channel();
        let labels = Labels::new([("queue", "jobs")]);
        let waiter = thread::spawn(move || labels.scope(|| wait_for_message(&inbox)));
        thread::sleep(Duration::from_millis(300));
        let mut sampler = Sampler::start_with(options.wall(true)).unwrap();
        let (slept, _) = (nap(), burn(50));
        let first = sampler.take_interval().unwrap();
        nap();
        let second = sampler.stop().unwrap();
        drop(outbox);
        waiter.join().unwrap();

        assert!((0.7..1.2).contains(&(seconds_in(&first, "nap") / slept)));
        assert!(seconds_in(&first, "burn") > 0.02);
        assert!(first.threads().iter().all(|it| !it.name.starts_with("sigring")));
        for profile in [first, second] {
            let wall = profile.wall_time().unwrap().as_secs_f64();
            let profile = profile.only_label("queue", |it| it == "jobs");
            let share = seconds_in(&profile, "wait_for_message") / wall;
            assert!((0.85..1.15).contains(&share), "{share}");
            let waiting = profile.waiting().unwrap();
            assert!(waiting.places[0].functions[0].ends_with("wait_for_message"), "{waiting:?}");
        }
    });
}
