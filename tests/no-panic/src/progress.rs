use sigring_core::progress::{Kind, Point, ProgressPoints};

use crate::keep;

pub fn link() {
    link! {
        | | ProgressPoints::new();
        |number: u32| Kind::from_number(number);
        |points: &ProgressPoints, kind: Kind, name: &[u8]| points.point(kind, name);
        |points: &ProgressPoints| (points.iter().for_each(keep), points.dropped());
        |point: &Point| (point.visit(), point.visits(), point.kind(), point.name().for_each(keep));
    }
}
