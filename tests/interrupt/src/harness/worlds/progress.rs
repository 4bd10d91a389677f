//! Progress points. An abandoned call costs its own place, which the next call for it completes.

use std::cell::Cell;

use sigring_core::progress::{Kind, Point, ProgressPoints};

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const NAMES: [&[u8]; 2] = [b"in two words", b"job"];

#[derive(Default)]
pub struct Points {
    points: Box<ProgressPoints>,
    /// How many places other names took first.
    taken: usize,
    visits: [Cell<u64>; 2],
    refused: Cell<u64>,
}

fn is_called(point: &Point, name: &[u8]) -> bool {
    point.name().eq(name.iter().copied())
}

impl Points {
    fn new(taken: usize) -> Self {
        let world = Self { taken, ..Self::default() };
        (0..taken as u8).for_each(|name| _ = world.points.point(Kind::End, &[name]));
        world
    }

    fn visit<const NAME: usize>(&self, _: Caller) {
        match stepped(|| self.points.point(Kind::Begin, NAMES[NAME]).inspect(|it| it.visit())) {
            Some(point) => {
                assert!(point.kind() == Some(Kind::Begin) && is_called(point, NAMES[NAME]));
                self.visits[NAME].update(|visits| visits + 1);
            }
            None => self.refused.update(|refused| refused + 1),
        }
    }

    fn read(&self, _: Caller) {
        let is_whole = |point: &Point| {
            point.kind().is_none() || NAMES.iter().any(|name| is_called(point, name))
        };
        assert!(stepped(|| self.points.iter().nth(self.taken).is_none_or(is_whole)), "a torn name");
    }
}

impl World for Points {
    const NAME: &str = "Progress points";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(0)),
        State::new("one place left", || Self::new(ProgressPoints::CAPACITY - 1)),
        State::large("full", || Self::new(ProgressPoints::CAPACITY)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("point, visit", Self::visit::<0>),
        Operation::handler_safe("point, visit, by another name", Self::visit::<1>),
        Operation::handler_safe("iter, kind, name", Self::read),
    ];

    fn check(&'static self, abandoned: bool) {
        self.read(Caller::Check);
        self.visit::<0>(Caller::Check);
        self.visit::<1>(Caller::Check);
        let made = Vec::from_iter(self.points.iter().skip(self.taken));
        assert_eq!(made.len(), NAMES.len().min(ProgressPoints::CAPACITY - self.taken));
        assert!(made.iter().all(|point| point.kind().is_some()), "a point stays half made");

        let surplus = |found: u64, entered: u64| found.checked_sub(entered).expect("a lost count");
        let mut unexplained = surplus(self.points.dropped(), self.refused.get());
        for (name, visits) in NAMES.iter().zip(&self.visits) {
            let point = made.iter().find(|point| is_called(point, name));
            unexplained += surplus(point.map_or(0, |point| point.visits()), visits.get());
        }
        assert!(unexplained <= abandoned.into());
    }
}
