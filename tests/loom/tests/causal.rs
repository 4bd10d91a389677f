//! Loom models of the delay account, and of progress points, which have two places here.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::{
    delay::{DelayAccount, Experiment},
    progress::{Kind, Point, ProgressPoints},
};
use sigring_loom::explore;

#[test]
fn a_raise_that_loses_a_race_is_made_by_the_next_call() {
    explore(10, || {
        let account = Rc::new(DelayAccount::new());
        let threads = [10, 30].map(|nanos| {
            let mut local = account.join();
            spawn(&account, move |account| {
                account.earn(&mut local, nanos);
                local
            })
        });
        let seen = [account.total(), account.total()];
        let [mut behind, mut ahead] = threads.map(|thread| thread.join().unwrap());
        assert!(seen.is_sorted() && seen[1] <= account.total() && account.total() >= 10);
        assert_eq!((account.owed(&mut ahead), account.owed(&mut behind)), (0, 20));
        assert_eq!(account.total(), 30);
    });
}

#[test]
fn a_new_experiment_cancels_a_debt_whole_or_not_yet_and_makes_no_delay() {
    const EXPERIMENT: Option<Experiment> = Some(Experiment { target: 7, speedup: 50 });
    explore(10, || {
        let account = Rc::new(DelayAccount::new());
        let (mut runner, mut other) = (account.join(), account.join());
        let runner = spawn(&account, move |account| account.earn(&mut runner, 10));
        let profiler = spawn(&account, |account| account.begin(EXPERIMENT));
        account.forgive(&mut other, 4);
        assert!([0, 6, 10].contains(&account.owed(&mut other)));
        assert!([None, EXPERIMENT].contains(&account.experiment()));
        [runner, profiler].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((account.total(), account.experiment()), (10, EXPERIMENT));
    });
}

fn visit(points: &ProgressPoints, name: &[u8]) -> bool {
    let Some(point) = points.point(Kind::Begin, name) else { return false };
    assert!(point.kind() == Some(Kind::Begin) && point.name().eq(name.iter().copied()));
    point.visit();
    true
}

#[test]
fn callers_that_race_for_one_name_share_one_whole_point() {
    explore(5, || {
        let points = Rc::new(ProgressPoints::new());
        let rival = spawn(&points, |points| visit(points, b"job"));
        assert!(visit(&points, b"job") & rival.join().unwrap());
        assert!(points.iter().map(Point::visits).eq([2]));
    });
}

#[test]
fn a_reader_sees_a_whole_name_or_none() {
    explore(3, || {
        let points = Rc::new(ProgressPoints::new());
        let reader = spawn(&points, |points| points.iter().flat_map(Point::name).collect());
        visit(&points, b"job");
        let name: Vec<_> = reader.join().unwrap();
        assert!(name.is_empty() || name == b"job");
    });
}

#[test]
fn the_last_place_goes_to_one_name_and_the_other_is_counted() {
    explore(3, || {
        let points = Rc::new(ProgressPoints::new());
        visit(&points, b"first");
        let rival = spawn(&points, |points| visit(points, b"left"));
        assert_ne!(visit(&points, b"right"), rival.join().unwrap());
        assert!(points.iter().map(Point::visits).eq([1, 1]) && points.dropped() == 1);
    });
}
