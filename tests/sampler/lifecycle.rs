//! Starting, stopping, and which threads are covered.

use std::{fs, sync::Barrier, thread};

use sigring::sampler::{Error, Options, Sampler};

use crate::{burn, on_each_clock, seconds_in};

#[inline(never)]
fn fifty() {
    burn(750);
    std::hint::black_box(50);
}

#[inline(never)]
fn thirty() {
    burn(450);
    std::hint::black_box(30);
}

#[inline(never)]
fn twenty() {
    burn(300);
    std::hint::black_box(20);
}

#[test]
fn earlier_and_later_threads_read_their_split_and_total() {
    on_each_clock(|options| {
        let started = Barrier::new(2);
        let sampler = thread::scope(|scope| {
            scope.spawn(|| {
                started.wait();
                fifty();
            });
            let sampler = Sampler::start_with(options).unwrap();
            started.wait();
            thread::Builder::new().name("later".into()).spawn_scoped(scope, thirty).unwrap();
            twenty();
            sampler
        });
        let profile = sampler.stop().unwrap();
        let coverage = profile.coverage();
        for (function, expected) in [("fifty", 0.5), ("thirty", 0.3), ("twenty", 0.2)] {
            let share = seconds_in(&profile, function) / coverage.sampled_time.as_secs_f64();
            assert!((share - expected).abs() < 0.03, "{function}: {share}, {coverage:?}");
        }
        let covered = coverage.sampled_time.div_duration_f64(coverage.covered_time());
        assert!((covered - 1.0).abs() < 0.05, "{coverage:?}");
        assert!(profile.stacks().any(|stack| stack.thread == "later"));
    });
}

#[test]
fn each_sample_is_in_one_interval_or_in_the_rest() {
    on_each_clock(|options| {
        let mut sampler = Sampler::start_with(options).unwrap();
        twenty();
        let first = sampler.take_interval().unwrap();
        thirty();
        let rest = sampler.stop().unwrap();
        assert_eq!((seconds_in(&first, "thirty"), seconds_in(&rest, "twenty")), (0.0, 0.0));
        for (profile, function, seconds) in [(first, "twenty", 0.3), (rest, "thirty", 0.45)] {
            let coverage = profile.coverage();
            assert!((seconds_in(&profile, function) / seconds - 1.0).abs() < 0.15, "{coverage:?}");
            assert!(
                (coverage.covered_time().as_secs_f64() / seconds - 1.0).abs() < 0.15,
                "{coverage:?}"
            );
        }
    });
}

/// Descriptors, timers, perf events and threads.
fn resources() -> [usize; 4] {
    let lines = |file, word| fs::read_to_string(file).unwrap().matches(word).count();
    let collectors = fs::read_dir("/proc/self/task").unwrap().filter(|task| {
        fs::read(task.as_ref().unwrap().path().join("comm")).is_ok_and(|name| name == b"sigring\n")
    });
    let collectors = collectors.count();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    [
        descriptors,
        lines("/proc/self/timers", "ID:"),
        lines("/proc/self/maps", "perf_event"),
        collectors,
    ]
}

/// A joined thread stays in `/proc` for a moment.
fn settled_resources() -> [usize; 4] {
    thread::sleep(std::time::Duration::from_millis(50));
    resources()
}

#[test]
fn it_starts_and_stops_many_times_and_leaks_nothing() {
    on_each_clock(|options| {
        let before = settled_resources();
        let (mut seconds, mut burned) = (0.0, 0.0);
        for round in 0..40 {
            let sampler = Sampler::start_with(options.hz(10_000)).unwrap();
            let in_thread = thread::spawn(|| burn(1)).join().unwrap();
            if round % 10 == 0 {
                burned += in_thread + burn(30);
                seconds += seconds_in(&sampler.stop().unwrap(), "burn");
            }
        }
        assert!((0.5..1.3).contains(&(seconds / burned)), "{seconds} s for bursts of {burned} s");
        assert_eq!(settled_resources(), before);
    });
}

#[test]
fn a_second_start_is_an_error_that_leaves_the_first_running() {
    on_each_clock(|options| {
        let first = Sampler::start_with(options).unwrap();
        for _ in 0..2 {
            assert!(matches!(Sampler::start(), Err(Error::AlreadyRunning)));
        }
        burn(60);
        assert!(seconds_in(&first.stop().unwrap(), "burn") > 0.02);
    });
}

#[test]
fn a_bad_rate_is_an_error_and_the_next_start_works() {
    on_each_clock(|options| {
        for hz in [0, Options::MAX_HZ + 1] {
            assert!(
                matches!(Sampler::start_with(options.hz(hz)), Err(Error::BadRate(bad)) if bad == hz)
            );
        }
        assert_eq!(Sampler::start_with(options.hz(1)).unwrap().stop().unwrap().coverage().hz, 1);
    });
}

#[test]
fn a_forked_child_has_no_sampler_and_can_start_its_own() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        // SAFETY: the child only samples itself and exits, and glibc keeps malloc usable there.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let is_refused = matches!(sampler.stop(), Err(Error::Forked));
            let own = Sampler::start_with(options).and_then(|sampler| {
                burn(60);
                sampler.stop()
            });
            let works = is_refused && own.is_ok_and(|profile| profile.coverage().samples > 0);
            // SAFETY: this ends the child without running the harness in it.
            unsafe { libc::_exit(i32::from(!works)) };
        }
        let mut status = -1;
        // SAFETY: `status` is writable.
        unsafe { libc::waitpid(child, &raw mut status, 0) };
        assert_eq!(status, 0);
        assert!(sampler.stop().unwrap().coverage().sampled_time.as_millis() < 30);
    });
}

#[test]
fn an_idle_sampler_seldom_wakes_and_still_finds_a_new_thread() {
    let wake_ups = || {
        let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut statuses = tasks.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
        let status = statuses.find(|it| it.starts_with("Name:\tsigring\n")).unwrap();
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u32>().unwrap()
    };
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        let before = wake_ups();
        thread::sleep(std::time::Duration::from_millis(600));
        let woken = wake_ups() - before;
        // Polling every 2 ms would give 300.
        assert!(woken < 100, "{woken} wake-ups");
        thread::spawn(|| burn(350)).join().unwrap();
        assert!(seconds_in(&sampler.stop().unwrap(), "burn") > 0.05);
    });
}
