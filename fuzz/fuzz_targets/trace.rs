//! Any three lines as a trace's `filenames.json`, `code.json` and wave. Each stalled cycle or PC
//! sample is charged exactly once.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sigring::waits::{Error, Trace};

fn check(filenames: &str, code: &str, wave: &str) -> Result<(), Error> {
    let trace = Trace::parse(filenames, code, None)?;
    let report = trace.analyze(|_| Ok(wave.to_owned()))?;
    if let Some(samples) = &report.samples {
        assert!(report.stall() <= samples.total);
    } else {
        let mut stall = 0;
        trace.replay(wave, |wait| stall += u64::from(wait.stall)).unwrap();
        assert_eq!(report.stall(), stall * report.waves);
    }

    let blamed: u64 = report.blame.iter().map(|blame| blame.stall).sum();
    assert_eq!(blamed + report.unattributed_stall, report.stall());
    assert_eq!(report.sources.iter().map(|source| source.stall).sum::<u64>(), blamed);
    Ok(())
}

fuzz_target!(|text: &str| {
    let mut files = text.splitn(3, '\n');
    let [filenames, code, wave] = [(); 3].map(|()| files.next().unwrap_or_default());
    if let Err(error) = check(filenames, code, wave) {
        assert!(!error.to_string().is_empty());
    }
});
