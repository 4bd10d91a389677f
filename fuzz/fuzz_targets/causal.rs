//! Calls on a delay account against a list of debts, and on progress points against a list of
//! names. Then the same calls on both in shared memory that holds anything.
#![no_main]

use std::{array, mem};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::{
    delay::{DelayAccount, Experiment, LocalDelay},
    progress::{Kind, ProgressPoints},
};
use sigring_fuzz::Number;

const THREADS: usize = 4;

#[derive(Arbitrary, Debug)]
enum Step {
    Begin(Option<(u16, u8)>),
    Join,
    Earn(Number),
    Forgive(Number),
    /// Several names, which differ in a last byte.
    Visit(u8, Vec<u8>, u8),
}

#[derive(Default)]
struct Model {
    experiment: Option<Experiment>,
    total: u64,
    debts: [u64; THREADS],
    points: Vec<(Option<Kind>, Vec<u8>, u64)>,
    dropped: u64,
}

impl Model {
    fn earn(&mut self, thread: usize, nanos: u64) {
        let paid = nanos.min(self.debts[thread]);
        let beyond = (nanos - paid).min(u64::MAX - self.total);
        self.total += beyond;
        self.debts = self.debts.map(|debt| debt + beyond);
        self.debts[thread] -= paid + beyond;
    }

    fn visit(&mut self, kind: Kind, name: Vec<u8>) {
        match self.points.iter().position(|it| it.0 == Some(kind) && it.1 == name) {
            Some(place) => self.points[place].2 += 1,
            None if self.points.len() == ProgressPoints::CAPACITY => self.dropped += 1,
            None => self.points.push((Some(kind), name, 1)),
        }
    }
}

/// With `is_intact`, the answers have to be the model's.
fn run(steps: &[(u8, Step)], account: &DelayAccount, points: &ProgressPoints, is_intact: bool) {
    let (mut model, mut locals) = (Model::default(), [LocalDelay::default(); THREADS]);
    for (thread, step) in steps {
        let (thread, before) = (usize::from(*thread) % THREADS, account.total());
        match step {
            Step::Begin(experiment) => {
                model.experiment =
                    experiment.map(|(target, speedup)| Experiment { target, speedup });
                model.debts.fill(0);
                account.begin(model.experiment);
            }
            Step::Join => (locals[thread], model.debts[thread]) = (account.join(), 0),
            Step::Earn(nanos) => {
                account.earn(&mut locals[thread], nanos.get());
                model.earn(thread, nanos.get());
            }
            Step::Forgive(nanos) => {
                account.forgive(&mut locals[thread], nanos.get());
                model.debts[thread] = model.debts[thread].saturating_sub(nanos.get());
            }
            Step::Visit(kind, stem, names) => {
                let kind = Kind::from_number(u32::from(kind % 3 + 1)).unwrap();
                for name in (0..names % 32).map(|last| [&stem[..], &[last]].concat()) {
                    points.point(kind, &name).inspect(|point| point.visit());
                    model.visit(kind, name);
                }
            }
        }
        // On copies, so that a thread's own delay can fall behind an experiment.
        let debts = locals.map(|mut local| account.owed(&mut local));
        let found = (account.experiment(), account.total(), debts);
        assert!(before <= account.total());
        assert!(!is_intact || found == (model.experiment, model.total, model.debts));
    }
    let found = points.iter().map(|it| (it.kind(), Vec::from_iter(it.name()), it.visits()));
    let found = (Vec::from_iter(found), points.dropped());
    model.points.iter_mut().for_each(|point| point.1.truncate(ProgressPoints::NAME_BYTES));
    assert!(found.0.iter().all(|point| point.1.len() <= ProgressPoints::NAME_BYTES));
    assert!(!is_intact || found == (model.points, model.dropped));
}

fuzz_target!(|input: (Vec<u8>, Vec<(u8, Step)>)| {
    let (garbage, steps) = input;
    run(&steps, &DelayAccount::new(), &ProgressPoints::new(), true);
    if !garbage.is_empty() {
        type Shared = (DelayAccount, ProgressPoints);
        let bytes: [u8; size_of::<Shared>()] = array::from_fn(|at| garbage[at % garbage.len()]);
        // SAFETY: both are valid at any value.
        let (account, points): Shared = unsafe { mem::transmute(bytes) };
        run(&steps, &account, &points, false);
    }
});
