//! Any bytes as a pprof or folded profile. What is accepted adds up, can be drawn, narrowed and
//! compared, and comes back from both formats.
#![no_main]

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
    let total = profile.total();
    assert_eq!(profile.functions().iter().map(|it| it.self_value).sum::<u64>(), total);
    assert_eq!(profile.threads().iter().map(|it| it.value).sum::<u64>(), total);
    assert_eq!(profile.stacks().map(|it| it.value).sum::<u64>(), total);
    written(&profile, Format::FlameGraph);

    let again = Reader::new().read(&*written(&profile, Format::Pprof)).unwrap().finish();
    // The file selects a type by its name, which two may share.
    if again.value_type() == profile.value_type() && is_unique(&profile) {
        let diff = Diff::new(&profile, &again);
        assert!(diff.functions().iter().all(|it| it.old_value == it.new_value && !it.significant));
        diff.write_flame_graph(std::io::sink()).unwrap();
    }

    // Rounding to microseconds can carry a time that is at the limit past it.
    if total < 1 << 62 && profile.value_type().is_time() {
        let folded = written(&profile, Format::Folded);
        let rounded = Reader::new().read(&*folded).unwrap().finish().total();
        assert!(rounded.abs_diff(total) <= 500 * profile.stacks().count() as u64);
    }
    let own = profile.calls("a").self_value;
    assert!(own <= profile.only_function("a").total());

    let total = again.total();
    let folded = again.fold_inlined().fold_recursion();
    assert_eq!(folded.call_tree(0).iter().map(|it| it.self_value).sum::<u64>(), total);
    let hidden = folded.hide(|name| name.contains('a'));
    assert!(hidden.functions().iter().all(|it| !it.name.contains('a')));
    written(&hidden, Format::Pprof);
});

fn is_unique(profile: &Profile) -> bool {
    profile.value_types().filter(|it| it.name == profile.value_type().name).count() == 1
}
