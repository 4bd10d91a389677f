//! Any bytes as a file of rocprofv3: JSON or CSV, with counters or PC samples. What is accepted can
//! be queried, and loses no sample.
#![no_main]

use std::fs;

use libfuzzer_sys::fuzz_target;
use sigring::{
    counters::{self, Filter, Import, Inputs, Outcome},
    pc_samples,
    store::Store,
};

fuzz_target!(|bytes: &[u8]| {
    if let Ok(profile) = pc_samples::read(bytes) {
        let by_kernel = profile.labels().into_iter().filter(|label| label.key == "kernel");
        assert_eq!(by_kernel.map(|label| label.total).sum::<u64>(), profile.total());
    }

    let folder = tempfile::tempdir().unwrap();
    let (file, path) = (folder.path().join("input"), folder.path().join("store"));
    fs::write(&file, bytes).unwrap();
    let Ok(inputs) = Inputs::find([&file]) else { return };
    let added = Import::begin(&path).unwrap().add_all(inputs, |_, _| ());
    let Ok((import, outcomes)) = added else { return };
    let [(_, Outcome::Added { counts, .. })] = &outcomes[..] else { return };
    import.commit().unwrap();
    let store = Store::open_read_only(&path).unwrap();
    assert_eq!(store.condition().values, counts.values);
    let kernels = counters::kernels(&store, &Filter::default()).unwrap().kernels;
    assert!(kernels.iter().map(|kernel| kernel.dispatches).sum::<u64>() <= counts.records);
});
