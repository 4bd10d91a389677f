//! Labels reach the samples of their own scope, thread and future, and no others.

use std::{
    future,
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

use sigring::{
    profile::Profile,
    sampler::{Labels, Sampler},
};

use crate::{burn, on_each_clock};

macro_rules! phases {
    ($($name:ident $millis:literal)*) => {$(
        #[inline(never)]
        fn $name() {
            std::hint::black_box(burn($millis));
        }
    )*};
}
// The lengths differ, so that the linker does not fold them into one.
phases!(first 50 second 51 third 52 fourth 53);

/// For a new thread, which the sampler may take 250 ms to find.
fn once_found<T>(work: impl FnOnce() -> T) -> T {
    thread::sleep(Duration::from_millis(300));
    work()
}

/// Each distinct set of labels in the samples of `function`.
fn labels_in(profile: &Profile, function: &str) -> Vec<String> {
    let stacks = profile.stacks().filter(|it| it.frames.iter().any(|it| it.ends_with(function)));
    let mut sets = Vec::from_iter(stacks.map(|stack| {
        let mut labels = Vec::from_iter(stack.labels.iter().map(|(k, v)| format!("{k}={v}")));
        labels.sort();
        labels.join(" ")
    }));
    sets.sort();
    sets.dedup();
    sets
}

fn expect(profile: &Profile, labels: [&str; 4]) {
    let found = ["::first", "::second", "::third", "::fourth"].map(|it| labels_in(profile, it));
    assert_eq!(found, labels.map(|it| [it]));
}

#[test]
fn scopes_nest_and_are_handed_to_threads() {
    on_each_clock(|options| {
        let outer = Labels::new([("path", "/a"), ("user", "7")]).enter();
        let sampler = Sampler::start_with(options).unwrap();
        Labels::new([("path", "/b")]).scope(|| {
            let current = Labels::current();
            thread::spawn(move || once_found(|| current.scope(first))).join().unwrap();
        });
        thread::spawn(|| once_found(second)).join().unwrap();
        third();
        drop(outer);
        fourth();
        expect(&sampler.stop().unwrap(), ["path=/b user=7", "", "path=/a user=7", ""]);
    });
}

#[test]
fn a_scope_that_an_outer_one_has_closed_cuts_no_later_one() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        let (outer, inner) = (Labels::new([("a", "1")]).enter(), Labels::new([("b", "2")]).enter());
        drop(outer);
        let later = Labels::new([("path", "/longer/than/the/first")]).enter();
        drop(inner);
        first();
        drop(later);
        second();
        third();
        fourth();
        expect(&sampler.stop().unwrap(), ["path=/longer/than/the/first", "", "", ""]);
    });
}

#[test]
fn a_future_has_its_labels_only_while_it_is_polled() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        let mut task = pin!(Labels::new([("task", "1")]).instrument(async {
            first();
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            future::poll_fn(|_| polls.next().unwrap()).await;
            third();
        }));
        let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        second();
        assert!(thread::scope(|scope| scope.spawn(|| once_found(poll)).join().unwrap().is_ready()));
        fourth();
        expect(&sampler.stop().unwrap(), ["task=1", "", "task=1", ""]);
    });
}

#[test]
fn too_many_labels_give_none_and_recursion_takes_no_room() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        let small = Labels::new([("0", "x")]);
        let large = Labels::new(["a", "b", "c", "d"].map(|key| (key, "x".repeat(255))));
        let scopes: Vec<_> = (0..1000).map(|_| small.enter()).collect();
        first();
        large.scope(|| small.scope(second));
        third();
        drop(scopes);
        fourth();
        let profile = sampler.stop().unwrap();
        expect(&profile, ["0=x", "", "0=x", ""]);
        assert!(profile.coverage().gaps().concat().contains("theirs took over 1024 bytes"));
    });
}

#[test]
fn entering_makes_no_system_call() {
    let labels = Labels::new([("path", "/a")]);
    let _alone = crate::support::alone();
    // SAFETY: the child only copies words, and then exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            // Any call but `read`, `write` and `exit` now kills it. Containers refuse this mode.
            let is_strict = libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) == 0;
            (0..1000).for_each(|_| labels.scope(|| ()));
            libc::syscall(libc::SYS_exit, i32::from(!is_strict));
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        if status == 1 << 8 {
            return crate::support::skip("seccomp's strict mode is refused");
        }
        assert_eq!(status, 0);
    }
}
