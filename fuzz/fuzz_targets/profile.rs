//! Any bytes as a pprof or folded profile. What is accepted adds up, can be drawn, narrowed and
//! compared, and comes back from both formats.
#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use sigring::profile::{Diff, Format, Profile, Reader};

fn written(profile: &Profile, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.write(format, &mut bytes).unwrap();
    bytes
}

fuzz_target!(|bytes: &[u8]| {
    let profile = match Reader::new().read(bytes) {
        Ok(reader) => reader.finish(),
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let time = profile.coverage().sampled_time;
    assert_eq!(profile.functions().iter().map(|it| it.self_time).sum::<Duration>(), time);
    assert_eq!(profile.threads().iter().map(|it| it.time).sum::<Duration>(), time);
    assert_eq!(profile.stacks().map(|it| it.time).sum::<Duration>(), time);
    written(&profile, Format::FlameGraph);

    let again = Reader::new().read(&*written(&profile, Format::Pprof)).unwrap().finish();
    let diff = Diff::new(&profile, &again);
    assert!(diff.functions().iter().all(|it| it.old == it.new && !it.significant));
    diff.write_flame_graph(std::io::sink()).unwrap();

    // Rounding to microseconds can carry a time that is at the limit past it.
    if time.as_secs() < 1 << 32 {
        let folded = written(&profile, Format::Folded);
        let rounded = Reader::new().read(&*folded).unwrap().finish().coverage().sampled_time;
        assert!(rounded.abs_diff(time).as_nanos() <= 500 * profile.stacks().count() as u128);
    }
    let calls = again.calls("a");
    assert!(calls.self_time <= profile.only_function("a").coverage().sampled_time);
});
