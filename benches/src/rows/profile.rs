//! How reading a profile and ranking its functions scales. `reading` races it against pprof.

use sigring::profile::{Format, Reader};

use crate::{Case, Lap, Row, profiles};

const TENTH: &str = "a tenth of the input";

pub fn cases() -> Vec<Case> {
    let case = |name, format| {
        let row = move || Row::ours(read(100_000, format)).peer(TENTH, read(10_000, format));
        Case::new(format!("profile/100k stacks of {name}"), move || row().goal(0.6, &[TENTH]))
    };
    vec![case("pprof", Format::Pprof), case("folded text", Format::Folded)]
}

fn read(stacks: u64, format: Format) -> impl FnMut() -> Lap {
    let file = profiles::distinct_stacks(stacks, format);
    move || {
        Lap::checked(stacks, stacks * profiles::STACK_TIME.as_nanos() as u64, || {
            let profile = Reader::new().read(&*file).unwrap().finish();
            profile.functions().iter().map(|it| it.self_time.as_nanos() as u64).sum()
        })
    }
}
