//! The lines that Coz's viewer reads: a type, and then `key=value` fields between tabs.

use std::io::{self, Write};

use super::{Measure, Report, Target, trial::Trial};

/// The viewer cuts a field at `=`, and puts a name into its page as it is.
fn field(text: &str) -> String {
    let plain = |c: char| match c {
        '<' => '‹',
        '>' => '›',
        '=' => '꞊',
        '&' => '＆',
        '"' => '″',
        _ if c.is_control() => ' ',
        _ => c,
    };
    text.chars().map(plain).collect()
}

fn selected(target: &Target) -> String {
    field(&match &target.line {
        Some(line) if !line.ends_with(&target.name) => format!("{} at {line}", target.name),
        _ => target.name.clone(),
    })
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "startup\ttime=0")?;
    for block in report.trials.chunk_by(|a, b| a.block == b.block) {
        for target in &report.targets {
            let is_its = |trial: &&Trial| {
                // The viewer would work out a gain that is withheld.
                trial
                    .experiment
                    .is_some_and(|it| it.target == target.id && target.at(it.speedup).is_some())
            };
            // The viewer keeps a baseline for each target.
            if block.iter().any(|trial| is_its(&trial)) {
                let mut trials =
                    block.iter().filter(|trial| trial.experiment.is_none() || is_its(trial));
                trials.try_for_each(|trial| write_trial(&report.measure, target, trial, out))?;
            }
        }
    }
    let nanos: f64 = report.trials.iter().map(|trial| trial.measurement.nanos).sum();
    writeln!(out, "runtime\ttime={nanos:.0}")
}

fn write_trial(
    measure: &Measure,
    target: &Target,
    trial: &Trial,
    out: &mut dyn Write,
) -> io::Result<()> {
    let speedup = f64::from(trial.experiment.map_or(0, |it| it.speedup)) / 100.0;
    let (nanos, visits) = (trial.measurement.nanos.max(1.0), trial.measurement.visits);
    writeln!(
        out,
        "experiment\tselected={}\tspeedup={speedup:.2}\tduration={nanos:.0}\tselected-samples=0",
        selected(target)
    )?;
    match (measure, trial.measurement.waited) {
        (Measure::Latency(name), Some(waited)) => writeln!(
            out,
            "latency-point\tname={}\tarrivals={visits}\tdepartures={visits}\tdifference={:.4}",
            field(name),
            waited / nanos
        ),
        (Measure::Throughput(name), _) => {
            writeln!(out, "throughput-point\tname={}\tdelta={visits}", field(name))
        }
        _ => writeln!(out, "throughput-point\tname=end-to-end\tdelta={visits}"),
    }
}
