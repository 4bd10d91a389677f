//! A large real program, this one, against llvm-symbolizer.

use std::{env, fs::File, process::Command};

use crate::{fixture, support, symbols};

#[test]
fn inlined_calls_and_lines_are_those_of_llvm_symbolizer() {
    let Some(referee) = support::llvm("llvm-symbolizer") else { return };
    let program = env::current_exe().unwrap();
    let (start, code) = symbols::section(&File::open(&program).unwrap(), ".text").unwrap();
    let addresses: Vec<_> = (start..start + code.len() as u64).step_by(code.len() / 2000).collect();
    let answers = support::succeed(
        Command::new(referee)
            .args(["--output-style=JSON", "--functions=none", "--no-debuginfod", "-e"])
            .arg(&program)
            .args(addresses.iter().map(u64::to_string)),
    );
    let answers: Vec<serde_json::Value> = serde_json::from_str(&answers).unwrap();
    assert_eq!(answers.len(), addresses.len());

    let (mut symbols, mut inlined) = (fixture::open(&program), 0);
    for (address, answer) in addresses.into_iter().zip(answers) {
        let theirs = answer["Symbol"].as_array().unwrap().iter().rev().map(|frame| {
            let place = (frame["FileName"].as_str()?.into(), frame["Line"].as_u64()? as u32);
            Some(place).filter(|(_, line)| *line != 0)
        });
        let ours: Vec<_> = symbols.find(address).into_iter().map(|it| it.line).collect();
        assert_eq!(ours, theirs.collect::<Vec<_>>(), "at {address:#x}");
        inlined += ours.len() - 1;
    }
    assert!(inlined > 500, "only {inlined} inlined calls were compared");
}
