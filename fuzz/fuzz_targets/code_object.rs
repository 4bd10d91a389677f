//! Any bytes as a library, a bundle or a code object, as far as they go without LLVM's tools.
#![no_main]

use std::{env, io::Write};

use libfuzzer_sys::fuzz_target;
use sigring::waits::{Options, analyze_file};

fuzz_target!(
    // SAFETY: no other thread runs yet.
    init: unsafe { env::set_var("PATH", "") },
    |bytes: &[u8]| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        if let Err(error) = analyze_file(file.path(), &Options::default(), |_, _| ()) {
            assert!(error.to_string().starts_with(&*file.path().to_string_lossy()));
        }
    }
);
